//! What the store cannot do, it says so: nothing is accepted and then ignored.

use onefold_harness::Request;

use crate::fixture::{Bucket, with_document};

#[tokio::test]
async fn unbuilt_operations_are_not_implemented() {
    let bucket = Bucket::with_old().await;
    for (key, resource, document) in [
        (
            "",
            "versioning",
            "<VersioningConfiguration><MfaDelete>Enabled</MfaDelete></VersioningConfiguration>",
        ),
        ("old", "restore", "<RestoreRequest/>"),
    ] {
        bucket
            .send(with_document(Request::put(key).query(resource, ""), document))
            .await
            .fails(501, "NotImplemented");
    }
    for request in [Request::get("old").query("torrent", ""), Request::get("").query("website", "")] {
        bucket.send(request).await.fails(501, "NotImplemented");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn unbuilt_headers_are_not_implemented_on_any_write() {
    let bucket = Bucket::with_old().await;
    bucket.put("source", "new").await;
    let cases: [&[(&str, &str)]; _] = [
        &[("x-amz-checksum-xxhash64", "AAAAAAAAAAA=")],
        &[("x-amz-storage-class", "GLACIER")],
        &[("x-amz-website-redirect-location", "/elsewhere")],
    ];
    for headers in cases {
        let copy = Request::put("old").copy_of(&bucket.path("source"));
        for request in [Request::put("old").body("new"), Request::post("old").query("uploads", ""), copy] {
            let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
            assert_eq!(bucket.send(request).await.code().as_deref(), Some("NotImplemented"), "{headers:?}");
        }
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn an_append_is_not_taken_for_an_overwrite() {
    let bucket = Bucket::with_old().await;
    let request = Request::put("old").header("x-amz-write-offset-bytes", 14).body("more");
    bucket.send(request).await.fails(501, "NotImplemented");
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_bucket_is_not_made_without_what_was_asked_for() {
    let bucket = Bucket::new().await;
    bucket.send(Request::delete("")).await.has_status(204);
    let request = Request::put("").header("x-amz-bucket-namespace", "account-regional");
    bucket.send(request).await.fails(501, "NotImplemented");
    bucket.send(Request::head("")).await.has_status(404);
}

#[tokio::test]
async fn a_version_id_never_means_the_current_object() {
    let bucket = Bucket::with_old().await;
    let copy = Request::put("copy").header("x-amz-copy-source", bucket.path("old?versionId=other"));
    for request in [
        Request::get("old").query("versionId", "other"),
        Request::delete("old").query("versionId", "other"),
        copy,
    ] {
        bucket.send(request).await.fails(400, "InvalidArgument");
    }
    let batch = "<Delete><Object><Key>old</Key><VersionId>other</VersionId></Object></Delete>";
    bucket.send(with_document(Request::post("").query("delete", ""), batch)).await;
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn headers_that_ask_for_the_defaults_are_accepted() {
    let bucket = Bucket::new().await;
    let request =
        Request::put("key").header("x-amz-acl", "private").header("x-amz-storage-class", "STANDARD");
    bucket.send(request.header("x-amz-user-agent", "a browser SDK").body("data")).await.ok();
    bucket.assert_holds("key", "data").await;
}
