//! DeleteObject and DeleteObjects.

use onefold_harness::{Checksum, Request, content_md5};

use crate::fixture::{Bucket, delete_objects, with_document};

const DELETE_OLD: &str = "<Delete><Object><Key>old</Key></Object></Delete>";

fn batch() -> Request {
    Request::post("").query("delete", "")
}

#[tokio::test]
async fn delete_removes_only_its_key_and_is_204_even_when_that_is_missing() {
    let bucket = Bucket::with_keys(&["a", "a/b", "ab"]).await;
    for _ in 0..2 {
        bucket.send(Request::delete("a")).await.has_status(204);
        bucket.assert_lacks("a").await;
    }
    assert_eq!(bucket.keys().await, ["a/b", "ab"]);
}

#[tokio::test]
async fn a_batch_reports_every_key_as_deleted_even_a_missing_one() {
    let bucket = Bucket::with_keys(&[" spaced ", "a&<b>", "kept", "spaced"]).await;
    let keys = [" spaced ", "a&<b>", "missing"];
    let result = bucket.send(delete_objects(&keys, "")).await.ok().xml();
    let mut deleted = result.texts("Deleted/Key");
    deleted.sort();
    assert_eq!(deleted, keys);
    assert_eq!(bucket.keys().await, ["kept", "spaced"]);
}

#[tokio::test]
async fn a_quiet_batch_reports_nothing() {
    let bucket = Bucket::with_old().await;
    let result = bucket.send(delete_objects(&["old"], "<Quiet>true</Quiet>")).await.ok().xml();
    assert!(result.children.is_empty(), "{result:?}");
    bucket.assert_lacks("old").await;
}

#[tokio::test]
async fn a_batch_may_carry_any_checksum_in_place_of_content_md5() {
    let bucket = Bucket::new().await;
    for checksum in Checksum::ALL {
        bucket.put("old", "data").await;
        let request = batch().header("x-amz-sdk-checksum-algorithm", checksum.name());
        bucket
            .send(request.header(&checksum.header(), checksum.of(DELETE_OLD.as_bytes())).body(DELETE_OLD))
            .await
            .ok();
        bucket.assert_lacks("old").await;
    }
}

#[tokio::test]
async fn a_batch_with_a_wrong_digest_deletes_nothing() {
    let bucket = Bucket::with_old().await;
    for (name, value) in
        [("content-md5", content_md5(b"other")), ("x-amz-checksum-crc32", Checksum::Crc32.of(b"other"))]
    {
        bucket.send(batch().header(name, value).body(DELETE_OLD)).await.fails(400, "BadDigest");
        bucket.assert_old_stands().await;
    }
}

#[tokio::test]
async fn a_batch_of_bad_xml_deletes_nothing() {
    let bucket = Bucket::with_old().await;
    let unfinished = DELETE_OLD.strip_suffix("</Delete>").unwrap();
    for document in ["not xml", "<Delete></Delete>", unfinished, &DELETE_OLD.replace("Delete>", "Other>")] {
        bucket.send(with_document(batch(), document)).await.fails(400, "MalformedXML");
        bucket.assert_old_stands().await;
    }
}
