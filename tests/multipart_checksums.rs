//! Checksums of parts, and of the object that they make.

use bytes::Bytes;
use onefold_harness::{Checksum, KIB, Payload, Request, Xml, content_md5, random_bytes};

use crate::fixture::{Bucket, MIN_PART, Upload, part_xml};

const ALGORITHM: &str = "x-amz-checksum-algorithm";
const TYPE: &str = "x-amz-checksum-type";

fn two_parts() -> [Bytes; 2] {
    [random_bytes(1, MIN_PART), random_bytes(2, 70 * KIB)]
}

/// Sends the first part's checksum as a header and the others' as trailers, and returns the XML for completing.
async fn put_parts(upload: &Upload<'_>, checksum: Checksum, parts: &[Bytes]) -> String {
    let mut listed = String::new();
    for (number, part) in (1..).zip(parts) {
        let (request, value) = (upload.part(number).body(part.clone()), checksum.of(part));
        let request = match number {
            1 => request.header(&checksum.header(), &value),
            _ => request.payload(Payload::UnsignedChunksWithTrailer(checksum)),
        };
        assert_eq!(upload.bucket.send(request).await.ok().header(&checksum.header()), value);
        listed += &part_xml(number, part, &Xml::element(&checksum.element(), &value));
    }
    listed
}

async fn assert_completes_with(
    upload: &Upload<'_>,
    parts: &[Bytes],
    checksum: Checksum,
    value: &str,
    kind: &str,
) {
    let listed = put_parts(upload, checksum, parts).await;
    assert_eq!(upload.complete(&listed).await.ok().xml().text(&checksum.element()), value);
    let head = upload.bucket.checksums(&upload.key).await;
    assert_eq!([head.header(&checksum.header()), head.header(TYPE)], [value, kind]);
}

#[tokio::test]
async fn crc64nvme_gives_a_full_object_checksum() {
    let (bucket, parts, crc) = (Bucket::new().await, two_parts(), Checksum::Crc64Nvme);
    let upload = bucket.start_upload_with("key", &[(ALGORITHM, crc.name())]).await;
    assert_completes_with(&upload, &parts, crc, &crc.of(&parts.concat()), "FULL_OBJECT").await;
}

#[tokio::test]
async fn the_32_bit_crcs_give_a_full_object_checksum_when_asked() {
    let (bucket, parts) = (Bucket::new().await, two_parts());
    for crc in [Checksum::Crc32, Checksum::Crc32c] {
        let upload = bucket.start_upload_with("key", &[(ALGORITHM, crc.name()), (TYPE, "FULL_OBJECT")]).await;
        assert_completes_with(&upload, &parts, crc, &crc.of(&parts.concat()), "FULL_OBJECT").await;
    }
}

#[tokio::test]
async fn other_checksums_are_composite() {
    let (bucket, parts) = (Bucket::new().await, two_parts());
    for checksum in [Checksum::Crc32, Checksum::Crc32c, Checksum::Sha1, Checksum::Sha256] {
        let upload = bucket.start_upload_with("key", &[(ALGORITHM, checksum.name())]).await;
        assert_completes_with(&upload, &parts, checksum, &checksum.composite_of(&parts), "COMPOSITE").await;
    }
}

#[tokio::test]
async fn a_type_that_the_algorithm_lacks_is_refused() {
    let bucket = Bucket::new().await;
    for (algorithm, kind) in [("SHA256", "FULL_OBJECT"), ("CRC64NVME", "COMPOSITE")] {
        let request =
            Request::post("key").query("uploads", "").header(ALGORITHM, algorithm).header(TYPE, kind);
        bucket.send(request).await.fails(400, "InvalidRequest");
    }
}

#[tokio::test]
async fn listed_parts_show_their_checksums() {
    let (bucket, crc) = (Bucket::new().await, Checksum::Crc32);
    let upload = bucket.start_upload_with("key", &[(ALGORITHM, crc.name())]).await;
    put_parts(&upload, crc, &["one".into(), "two".into()]).await;
    assert_eq!(upload.parts().await.texts("Part/ChecksumCRC32"), [crc.of(b"one"), crc.of(b"two")]);
}

#[tokio::test]
async fn a_copied_part_gets_the_uploads_checksum() {
    let (bucket, crc) = (Bucket::with_keys(&["source"]).await, Checksum::Crc32c);
    let upload = bucket.start_upload_with("key", &[(ALGORITHM, crc.name())]).await;
    let result = bucket.send(upload.part(1).copy_of(&bucket.path("source"))).await.ok().xml();
    assert_eq!(result.text(&crc.element()), crc.of(b"source"));
}

#[tokio::test]
async fn a_part_with_a_wrong_digest_leaves_the_earlier_one() {
    let (bucket, crc) = (Bucket::new().await, Checksum::Crc32);
    let upload = bucket.start_upload_with("key", &[(ALGORITHM, crc.name())]).await;
    let listed = put_parts(&upload, crc, &["good".into()]).await;
    let part = |claimed: &[u8]| upload.part(1).header(&crc.header(), crc.of(claimed)).body("bad");
    bucket.send(part(b"other")).await.fails(400, "BadDigest");
    bucket.send(part(b"bad").header("content-md5", content_md5(b"other"))).await.fails(400, "BadDigest");
    upload.complete(&listed).await.ok();
    bucket.assert_holds("key", "good").await;
}

#[tokio::test]
async fn a_completion_with_a_wrong_checksum_or_size_changes_nothing() {
    let (bucket, crc) = (Bucket::with_old().await, Checksum::Crc64Nvme);
    let upload = bucket.start_upload_with("old", &[(ALGORITHM, crc.name())]).await;
    let listed = put_parts(&upload, crc, &["data".into()]).await;
    let completion = |data: &[u8], size: usize| {
        let request = upload.completion(&listed).header(TYPE, "FULL_OBJECT");
        request.header(&crc.header(), crc.of(data)).header("x-amz-mp-object-size", size)
    };
    bucket.send(completion(b"other", 4)).await.fails(400, "BadDigest");
    bucket.send(completion(b"data", 5)).await.fails(400, "InvalidRequest");
    upload.complete(&listed.replace(&crc.of(b"data"), &crc.of(b"other"))).await.fails(400, "InvalidPart");
    bucket.assert_old_stands().await;

    bucket.send(completion(b"data", 4)).await.ok();
    bucket.assert_holds("old", "data").await;
}
