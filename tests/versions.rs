//! Versions, delete markers and the null version.

use onefold_harness::{Request, etag_of, random_bytes};

use crate::fixture::{Bucket, OLD, VERSION_ID, setup, with_document};

const MARKER: &str = "x-amz-delete-marker";

fn get(key: &str, id: &str) -> Request {
    Request::get(key).query("versionId", id)
}

fn delete(key: &str, id: &str) -> Request {
    Request::delete(key).query("versionId", id)
}

#[tokio::test]
async fn a_delete_marker_hides_the_versions_until_it_is_deleted() {
    let bucket = Bucket::versioned().await;
    let (first, second) =
        (bucket.put_version("dir/key", "1").await, bucket.put_version("dir/key", "2").await);
    let deleted = bucket.send(Request::delete("dir/key")).await.has_status(204);
    let marker = deleted.header(VERSION_ID);

    let hidden = bucket.send(Request::get("dir/key")).await.fails(404, "NoSuchKey");
    let named = bucket.send(get("dir/key", marker)).await.fails(405, "MethodNotAllowed");
    assert!(named.try_header("last-modified").is_some());
    assert!(bucket.list(&[("delimiter", "/")]).await.texts("CommonPrefixes/Prefix").is_empty());
    assert_eq!(bucket.send(get("dir/key", &first)).await.ok().has_body("1").header(VERSION_ID), first);

    let undeleted = bucket.send(delete("dir/key", marker)).await.has_status(204);
    for answer in [&deleted, &hidden, &named, &undeleted] {
        assert_eq!((answer.header(MARKER), answer.header(VERSION_ID)), ("true", marker));
    }
    assert_eq!(bucket.assert_holds("dir/key", "2").await.header(VERSION_ID), second);
    for _ in 0..2 {
        assert_eq!(bucket.send(delete("dir/key", &second)).await.has_status(204).try_header(MARKER), None);
    }
    bucket.send(get("dir/key", &second)).await.fails(404, "NoSuchVersion");
    bucket.assert_holds("dir/key", "1").await;
}

#[tokio::test]
async fn a_key_has_one_null_version_which_suspended_writes_replace() {
    let bucket = Bucket::with_old().await;
    assert_eq!(bucket.head("old").await.try_header(VERSION_ID), None);
    bucket.set_versioning("Enabled").await;
    assert_eq!(bucket.head("old").await.header(VERSION_ID), "null");
    let kept = bucket.put_version("old", "kept").await;
    bucket.send(get("old", "null")).await.ok().has_body(OLD);

    bucket.set_versioning("Suspended").await;
    assert_eq!(bucket.list(&[("versioning", "")]).await.text("Status"), "Suspended");
    bucket.put("old", "new").await;
    bucket.send(get("old", "null")).await.ok().has_body("new");
    assert_eq!(bucket.version_ids().await, ["null", &kept]);
    assert_eq!(bucket.send(Request::delete("old")).await.header(VERSION_ID), "null");
    bucket.send(get("old", "null")).await.fails(405, "MethodNotAllowed");
    bucket.send(delete("old", "null")).await.has_status(204);
    bucket.assert_holds("old", "kept").await;
}

#[tokio::test]
async fn versions_are_listed_newest_first_in_pages_of_any_size() {
    let bucket = Bucket::versioned().await;
    let mut expected = vec!["dir/".to_owned()];
    bucket.put("dir/a", "").await;
    for key in ["e", "f"] {
        let [old, new] = [bucket.put_version(key, "1").await, bucket.put_version(key, "2").await];
        let marker = bucket.send(Request::delete(key)).await;
        expected.push(format!("DeleteMarker {key} {} true", marker.header(VERSION_ID)));
        expected.extend([new, old].map(|id| format!("Version {key} {id} false")));
    }
    for size in ["1", "2", "5"] {
        let (mut listed, mut next) = (Vec::new(), [String::new(), String::new()]);
        loop {
            let markers = [("key-marker", &*next[0]), ("version-id-marker", &*next[1])];
            let page = bucket
                .list(
                    &[[("versions", ""), ("delimiter", "/")], markers, [("max-keys", size), ("prefix", "")]]
                        .concat(),
                )
                .await;
            listed.extend(page.texts("CommonPrefixes/Prefix").into_iter().map(String::from));
            let entries = page.children.iter().filter(|entry| entry.try_text("Key").is_some());
            listed.extend(
                entries.map(|it| {
                    [&it.name, it.text("Key"), it.text("VersionId"), it.text("IsLatest")].join(" ")
                }),
            );
            if page.text("IsTruncated") == "false" {
                break;
            }
            next =
                ["NextKeyMarker", "NextVersionIdMarker"].map(|name| page.try_text(name).unwrap_or("").into());
        }
        assert_eq!(listed, expected, "pages of {size}");
    }
}

#[tokio::test]
async fn copies_and_uploads_name_their_versions() {
    let bucket = Bucket::versioned().await;
    let old = bucket.put_version("key", "old").await;
    let marker = bucket.send(Request::delete("key")).await;
    let from = |request: Request, id: &str| {
        request.header("x-amz-copy-source", bucket.path(&format!("key?versionId={id}")))
    };
    bucket.send(Request::put("copy").copy_of(&bucket.path("key"))).await.fails(404, "NoSuchKey");
    bucket.send(from(Request::put("copy"), marker.header(VERSION_ID))).await.fails(400, "InvalidRequest");

    let restored = bucket.send(from(Request::put("key"), &old)).await.ok();
    assert_eq!(bucket.assert_holds("key", "old").await.header(VERSION_ID), restored.header(VERSION_ID));
    let upload = bucket.start_upload("key").await;
    let part = bucket.send(from(upload.part(1), &old)).await.ok();
    assert_eq!([&restored, &part].map(|it| it.header("x-amz-copy-source-version-id")), [&old; 2]);
    for _ in 0..2 {
        let completed = upload.complete(&crate::fixture::part_xml(1, b"old", "")).await.ok();
        let ids = [&completed, &restored, &marker].map(|it| it.header(VERSION_ID));
        assert_eq!(bucket.version_ids().await, [ids[0], ids[1], ids[2], &old]);
    }
}

#[tokio::test]
async fn conditions_are_on_the_current_version() {
    let bucket = Bucket::versioned().await;
    bucket.put("key", "1").await;
    bucket.put("key", "2").await;
    let delete_if = |tag: &str| bucket.send(Request::delete("key").header("if-match", tag));
    delete_if(&etag_of(b"1")).await.fails(412, "PreconditionFailed");
    delete_if(&etag_of(b"2")).await.has_status(204);
    delete_if("*").await.fails(412, "PreconditionFailed");
    bucket.send(Request::put("key").header("if-match", etag_of(b"2"))).await.fails(404, "NoSuchKey");
    bucket.send(Request::put("key").header("if-none-match", "*")).await.ok();
    bucket.send(Request::put("key").header("if-none-match", "*")).await.fails(412, "PreconditionFailed");
    assert_eq!(bucket.version_ids().await.len(), 4);
}

#[tokio::test]
async fn a_batch_makes_markers_and_removes_versions() {
    let bucket = Bucket::versioned().await;
    let id = bucket.put_version("a", "").await;
    let batch = |objects: String| {
        with_document(Request::post("").query("delete", ""), format!("<Delete>{objects}</Delete>"))
    };
    let named = |key: &str, id: &str| format!("<Object><Key>{key}</Key><VersionId>{id}</VersionId></Object>");
    let result = bucket
        .send(batch(named("a", &id) + &named("a", "bad") + "<Object><Key>b</Key></Object>"))
        .await
        .ok()
        .xml();
    assert_eq!(
        (result.texts("Deleted/VersionId"), result.text("Error/Code")),
        (vec![&*id], "InvalidArgument")
    );
    let marker = result.text("Deleted/DeleteMarkerVersionId");
    assert_eq!(bucket.version_ids().await, [marker]);
    bucket.send(Request::delete("")).await.fails(409, "BucketNotEmpty");
    assert_eq!(bucket.send(batch(named("b", marker))).await.ok().xml().text("Deleted/DeleteMarker"), "true");
    bucket.send(Request::delete("")).await.has_status(204);
}

#[tokio::test]
async fn noncurrent_versions_are_counted_and_outlive_collection_and_a_crash() {
    let mut store = setup().start();
    let mut bucket = Bucket::on(&store).await;
    bucket.set_versioning("Enabled").await;
    let (bodies, mut ids) = ([1, 2].map(|seed| random_bytes(seed, 1 << 20)), Vec::new());
    for body in &bodies {
        ids.push(bucket.put("key", body.clone()).await.header(VERSION_ID).to_owned());
    }
    bucket.send(Request::delete("key")).await.has_status(204);
    let usage = store.json(&["usage", &bucket.name]);
    assert_eq!((store.count("objects"), &usage["logical_bytes"]), (2, &(2 << 20).into()));
    bucket.send(delete("key", &ids[1])).await.has_status(204);
    // An amended entry keeps its blocks too.
    bucket.send(delete("key", &ids[0]).query("tagging", "")).await.has_status(204);
    assert!(store.json(&["gc"])["freed_bytes"].as_u64() > Some(0));
    store.restart();
    bucket.client = store.client();
    bucket.send(get("key", &ids[0])).await.ok().has_body(&bodies[0]);
    assert_eq!(store.json(&["verify"])["objects"], 1);
    assert!(!ids.contains(&bucket.put_version("key", "new").await));
}
