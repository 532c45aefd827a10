//! GetObjectAttributes.

use onefold_harness::{Checksum, Request, etag_of, random_bytes};

use crate::fixture::{Bucket, MIN_PART, VERSION_ID};

fn attributes(wanted: &str) -> Request {
    Request::get("key").query("attributes", "").header("x-amz-object-attributes", wanted)
}

#[tokio::test]
async fn it_tells_what_was_asked_of_the_version_that_was_named() {
    let bucket = Bucket::versioned().await;
    let crc = Checksum::Crc32.of(b"old");
    let made = bucket.send(Request::put("key").header("x-amz-checksum-crc32", &crc).body("old")).await.ok();
    bucket.put("key", "newer").await;
    let request = attributes("ETag, Checksum,ObjectParts").query("versionId", made.header(VERSION_ID));
    let answer = bucket.send(request).await.ok();
    assert_eq!(answer.header(VERSION_ID), made.header(VERSION_ID));
    let xml = answer.xml();
    assert_eq!(
        (xml.text("ETag"), xml.text("Checksum/ChecksumCRC32")),
        (etag_of(b"old").trim_matches('"'), &*crc)
    );
    assert_eq!(xml.children.len(), 2);
    assert_eq!(bucket.send(attributes("ObjectSize")).await.ok().xml().text("ObjectSize"), "5");
    for wanted in ["", "ETag,Colour"] {
        bucket.send(attributes(wanted)).await.fails(400, "InvalidArgument");
    }
}

#[tokio::test]
async fn parts_come_in_pages() {
    let bucket = Bucket::new().await;
    bucket.put_in_parts("key", &[random_bytes(1, MIN_PART), "end".into()]).await;
    let size = MIN_PART.to_string();
    for (after, sizes, truncated) in [(0, &[&*size][..], "true"), (1, &["3"], "false"), (9, &[], "false")] {
        let request = attributes("ObjectParts").header("x-amz-max-parts", 1);
        let xml = bucket.send(request.header("x-amz-part-number-marker", after)).await.ok().xml();
        assert_eq!(xml.texts("ObjectParts/Part/Size"), sizes);
        assert_eq!(
            [xml.text("ObjectParts/PartsCount"), xml.text("ObjectParts/IsTruncated")],
            ["2", truncated]
        );
    }
}
