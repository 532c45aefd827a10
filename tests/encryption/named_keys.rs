//! The life of a named key.

use onefold_harness::{Client, Keys, MIB, Request, Response, Store, content_md5, random_bytes};

use super::{Sse, by_default};
use crate::fixture::{Bucket, setup};

#[track_caller]
pub fn refused(store: &Store, args: &[&str], why: &str) {
    let exit = store.nodectl(args);
    assert!(!exit.status.success() && exit.stderr.contains(why), "{exit}");
}

#[tokio::test]
async fn an_unknown_key_is_made_unless_the_operator_says_otherwise() {
    let store = setup().start();
    let bucket = Bucket::on(&store).await;
    Sse::Kms("first").put(&bucket, "key", "body").await;
    assert_eq!(store.json(&["kms", "list"])["keys"][0]["name"], "first");

    store.json(&["kms", "unknown", "refuse"]);
    bucket.send(Sse::Kms("second").writing(Request::put("key"))).await.fails(400, "KMS.NotFoundException");
    bucket.send(by_default("aws:kms", Some("second"))).await.fails(400, "KMS.NotFoundException");
    store.json(&["kms", "create", "second"]);
    Sse::Kms("second").put(&bucket, "key", "body").await;
    refused(&store, &["kms", "create", "second"], "already has");
    refused(&store, &["kms", "create", "third", "--account", "nobody"], "no account");

    let other = store.json(&["account", "create", "other"]);
    let [access, secret] = ["access_key", "secret_key"].map(|field| other[field].as_str().unwrap().into());
    let other = Client::new(store.s3(), Keys { access, secret });
    other.send(Request::put("/others")).await.ok();
    let put = Sse::Kms("second").writing(Request::put("/others/key"));
    other.send(put.clone()).await.fails(400, "KMS.NotFoundException");
    store.json(&["kms", "create", "second", "--account", "other"]);
    other.send(put).await.ok();
}

#[tokio::test]
async fn a_disabled_key_comes_back_and_a_destroyed_one_does_not() {
    let (store, sse, folder) = (setup().start(), Sse::Kms("key"), tempfile::tempdir().unwrap());
    let (bucket, export) = (Bucket::on(&store).await, folder.path().join("export").display().to_string());
    sse.put(&bucket, "key", "body").await;
    store.json(&["secrets", "export", &export]);
    refused(&store, &["kms", "destroy", "key"], "disable");

    // With its `100 Continue` the upload has been given the key.
    let slow = Request::put("slow").body(random_bytes(1, MIB)).header("expect", "100-continue");
    let (mut wire, body) = bucket.begin(sse.writing(slow)).await;
    wire.response().await.has_status(100);
    store.json(&["kms", "disable", "key"]);
    wire.send(&body).await;
    wire.response().await.fails(400, "KMS.DisabledException");
    bucket.send(Request::get("key")).await.fails(400, "KMS.DisabledException");
    store.json(&["kms", "enable", "key"]);
    sse.assert_holds(&bucket, "key", "body").await;

    store.json(&["kms", "disable", "key"]);
    assert_eq!(store.json(&["kms", "destroy", "key"])["keys"][0]["state"], "destroyed");
    store.json(&["secrets", "import", &export]);
    refused(&store, &["kms", "enable", "key"], "destroyed");
    for request in [Request::get("key"), sse.writing(Request::put("new"))] {
        bucket.send(request).await.fails(400, "KMS.KMSInvalidStateException");
    }
    assert_eq!(store.json(&["secrets", "export"])["named_keys"][0]["material"], serde_json::json!([]));
    assert_eq!(bucket.keys().await, ["key"]);
    bucket.send(Request::delete("key")).await.has_status(204);
}

#[tokio::test]
async fn a_key_that_a_locked_version_needs_cannot_be_destroyed() {
    let store = setup().start();
    let client = store.client();
    client.send(Request::put("/locked").header("x-amz-bucket-object-lock-enabled", "true")).await.ok();
    let put = |key| {
        let request = Request::put("/locked/key").body("body");
        Sse::Kms(key).writing(request.header("content-md5", content_md5(b"body")))
    };
    let locked = put("needed").header("x-amz-object-lock-mode", "COMPLIANCE");
    let locked =
        client.send(locked.header("x-amz-object-lock-retain-until-date", "2099-01-01T00:00:00Z")).await.ok();
    let unlocked = client.send(put("spare")).await.ok();
    let version =
        |request: Request, put: &Response| request.query("versionId", put.header("x-amz-version-id"));
    for key in ["needed", "spare"] {
        store.json(&["kms", "disable", key]);
        refused(&store, &["kms", "destroy", key], "locked/key");
    }
    client.send(version(Request::delete("/locked/key"), &unlocked)).await.has_status(204);
    store.json(&["kms", "destroy", "spare"]);
    store.json(&["kms", "enable", "needed"]);
    client.send(version(Request::get("/locked/key"), &locked)).await.ok().has_body("body");
}
