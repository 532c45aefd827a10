//! Content-MD5 and the `x-amz-checksum-*` family on whole objects.

use onefold_harness::{Checksum, Flaw, KIB, Payload, Request, content_md5, random_bytes};

use crate::fixture::Bucket;

/// One size that is kept with the metadata, and one that spans blocks.
const SIZES: [usize; 2] = [9, 300 * KIB];

#[tokio::test]
async fn every_checksum_is_kept_whether_header_or_trailer() {
    let bucket = Bucket::new().await;
    for (checksum, size) in
        Checksum::ALL.into_iter().flat_map(|checksum| [0, 9, 300 * KIB].map(|n| (checksum, n)))
    {
        let data = random_bytes(1, size);
        let (name, value) = (checksum.header(), checksum.of(&data));
        let put = Request::put("key").body(data.clone());
        for request in [
            put.clone().header(&name, &value),
            put.clone().payload(Payload::UnsignedChunksWithTrailer(checksum)),
            put.payload(Payload::SignedChunksWithTrailer(checksum)),
        ] {
            assert_eq!(bucket.send(request).await.ok().header(&name), value);
            let get = bucket.send(Request::get("key").header("x-amz-checksum-mode", "ENABLED")).await;
            for answer in [get.has_body(&data), bucket.checksums("key").await] {
                assert_eq!(
                    [answer.header(&name), answer.header("x-amz-checksum-type")],
                    [&value, "FULL_OBJECT"]
                );
            }
        }
    }
}

#[tokio::test]
async fn a_checksum_is_sent_only_in_checksum_mode_and_never_with_a_range() {
    let (bucket, crc) = (Bucket::new().await, Checksum::Crc32);
    bucket.send(Request::put("key").header(&crc.header(), crc.of(b"data")).body("data")).await.ok();
    assert_eq!(bucket.assert_holds("key", "data").await.try_header(&crc.header()), None);

    let ranged = Request::get("key").header("x-amz-checksum-mode", "ENABLED").header("range", "bytes=1-2");
    assert_eq!(bucket.send(ranged).await.has_body("at").try_header(&crc.header()), None);
}

#[tokio::test]
async fn a_wrong_checksum_is_a_bad_digest_and_the_old_object_stands() {
    let bucket = Bucket::with_old().await;
    for (checksum, size) in Checksum::ALL.into_iter().flat_map(|checksum| SIZES.map(|size| (checksum, size)))
    {
        let put = Request::put("old").body(random_bytes(2, size));
        for request in [
            put.clone().header(&checksum.header(), checksum.of(b"other")),
            put.clone()
                .payload(Payload::UnsignedChunksWithTrailer(checksum))
                .flaw(Flaw::WrongTrailerChecksum),
            put.payload(Payload::SignedChunksWithTrailer(checksum)).flaw(Flaw::WrongTrailerChecksum),
        ] {
            bucket.send(request).await.fails(400, "BadDigest");
            bucket.assert_old_stands().await;
        }
    }
}

#[tokio::test]
async fn content_md5_is_checked_in_every_payload_form() {
    let bucket = Bucket::with_old().await;
    for (payload, size) in Payload::ALL.into_iter().flat_map(|payload| SIZES.map(|size| (payload, size))) {
        let data = random_bytes(3, size);
        let put =
            |key, claimed| Request::put(key).payload(payload).header("content-md5", content_md5(claimed));
        bucket.send(put("new", &data).body(data.clone())).await.ok();
        bucket.send(put("old", b"other").body(data.clone())).await.fails(400, "BadDigest");
        bucket.assert_old_stands().await;
    }
}

#[tokio::test]
async fn a_content_md5_that_is_no_md5_is_an_invalid_digest() {
    let bucket = Bucket::with_old().await;
    for value in ["not base64!", "c2hvcnQ="] {
        bucket
            .send(Request::put("old").header("content-md5", value).body("new"))
            .await
            .fails(400, "InvalidDigest");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn malformed_or_conflicting_checksum_headers_are_refused() {
    let bucket = Bucket::with_old().await;
    let (put, crc, sha) = (Request::put("old").body("new"), Checksum::Crc32, Checksum::Sha1);
    for request in [
        put.clone().header(&crc.header(), "not base64!"),
        put.clone().header(&crc.header(), sha.of(b"new")),
        put.header(&crc.header(), crc.of(b"new")).header(&sha.header(), sha.of(b"new")),
    ] {
        bucket.send(request).await.fails(400, "InvalidRequest");
    }
    bucket.assert_old_stands().await;
}
