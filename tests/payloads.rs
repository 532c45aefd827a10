//! The five payload forms, whole and spoiled.

use onefold_harness::{Checksum, Flaw, KIB, MIB, Payload, Request, etag_of, random_bytes, sha256_hex};

use crate::fixture::Bucket;

const SIGNED_TRAILER: Payload = Payload::SignedChunksWithTrailer(Checksum::Crc32);
const UNSIGNED_TRAILER: Payload = Payload::UnsignedChunksWithTrailer(Checksum::Crc32);
const CHUNKED: [Payload; 3] = [Payload::SignedChunks, SIGNED_TRAILER, UNSIGNED_TRAILER];
const SIZE: usize = 200 * KIB;

/// Four chunks over the old object.
fn overwrite(payload: Payload) -> Request {
    Request::put("old").payload(payload).body(random_bytes(1, SIZE))
}

#[tokio::test]
async fn every_payload_form_stores_the_same_object_or_part() {
    let bucket = Bucket::new().await;
    for payload in Payload::ALL {
        for size in [0, 1, 64 * KIB, MIB + 1] {
            let data = random_bytes(2, size);
            let answer = bucket.send(Request::put("key").payload(payload).body(data.clone())).await.ok();
            assert_eq!(answer.header("etag"), etag_of(&data), "{payload:?}");
            bucket.assert_holds("key", data).await;
        }
    }
    let upload = bucket.start_upload("key").await;
    for payload in [Payload::Signed, Payload::SignedChunks] {
        let data = random_bytes(3, SIZE);
        let answer = bucket.send(upload.part(1).payload(payload).body(data.clone())).await.ok();
        assert_eq!(answer.header("etag"), etag_of(&data), "{payload:?}");
    }
}

#[tokio::test]
async fn aws_chunks_may_come_inside_http_chunks() {
    let bucket = Bucket::new().await;
    let data = random_bytes(4, 3 * MIB);
    let request = Request::put("key").payload(UNSIGNED_TRAILER).chunk_size(MIB).body(data.clone());
    let request = request.unsigned_header("transfer-encoding", "chunked");
    bucket.send(request).await.ok();
    bucket.assert_holds("key", data).await;
}

#[tokio::test]
async fn aws_chunks_may_arrive_a_few_bytes_at_a_time() {
    let bucket = Bucket::new().await;
    let data = random_bytes(5, 9 * KIB);
    for payload in CHUNKED {
        let request = Request::put("key").payload(payload).chunk_size(8 * KIB).body(data.clone());
        let mut signed = bucket.sign(request.unsigned_header("transfer-encoding", "chunked"));
        // Each piece is an HTTP chunk, which the server reads apart from the next.
        signed.body = signed.body[0].chunks(7).map(|piece| piece.to_vec().into()).collect();
        bucket.client.send_signed(signed).await.ok();
        bucket.assert_holds("key", &data).await;
    }
}

#[tokio::test]
async fn aws_chunked_is_not_kept_as_a_content_encoding() {
    let bucket = Bucket::new().await;
    for (sent, kept) in
        [("aws-chunked", None), ("aws-chunked,gzip", Some("gzip")), ("gzip, aws-chunked", Some("gzip"))]
    {
        bucket.send(overwrite(Payload::SignedChunks).header("content-encoding", sent)).await.ok();
        assert_eq!(bucket.head("old").await.try_header("content-encoding"), kept);
    }
}

#[tokio::test]
async fn a_body_that_is_not_the_signed_one_is_refused() {
    let bucket = Bucket::with_old().await;
    for size in [0, 9, SIZE] {
        let request = Request::put("old").header("x-amz-content-sha256", sha256_hex(b"other"));
        bucket
            .send_by_hand(request.body(random_bytes(6, size)))
            .await
            .fails(400, "XAmzContentSHA256Mismatch");
        bucket.assert_old_stands().await;
    }
}

#[tokio::test]
async fn a_wrong_chunk_or_trailer_signature_is_refused() {
    let bucket = Bucket::with_old().await;
    for request in [
        overwrite(Payload::SignedChunks).flaw(Flaw::WrongChunkSignature),
        overwrite(SIGNED_TRAILER).flaw(Flaw::WrongChunkSignature),
        overwrite(SIGNED_TRAILER).flaw(Flaw::WrongTrailerSignature),
    ] {
        bucket.send_by_hand(request).await.fails(403, "SignatureDoesNotMatch");
        bucket.assert_old_stands().await;
    }
}

#[tokio::test]
async fn a_body_cut_at_a_chunk_boundary_is_incomplete() {
    let bucket = Bucket::with_old().await;
    for payload in CHUNKED {
        for chunks in [0, 2] {
            bucket
                .send_by_hand(overwrite(payload).flaw(Flaw::EndsAfterChunks(chunks)))
                .await
                .fails(400, "IncompleteBody");
            bucket.assert_old_stands().await;
        }
    }
}

#[tokio::test]
async fn a_wrong_decoded_length_is_refused() {
    let bucket = Bucket::with_old().await;
    for payload in CHUNKED {
        let declaring = |length: usize| overwrite(payload).header("x-amz-decoded-content-length", length);
        bucket.send_by_hand(declaring(SIZE + 1)).await.fails(400, "IncompleteBody");
        for length in [0, 64 * KIB, SIZE - 1] {
            let answer = bucket.send_by_hand(declaring(length)).await;
            answer.fails_with_one_of(&[(400, "IncompleteBody"), (400, "InvalidRequest")]);
        }
        bucket.assert_old_stands().await;
    }
}

#[tokio::test]
async fn a_declared_trailer_must_come() {
    let bucket = Bucket::with_old().await;
    for payload in [SIGNED_TRAILER, UNSIGNED_TRAILER] {
        for request in [
            overwrite(payload).flaw(Flaw::MissingTrailer),
            overwrite(payload).flaw(Flaw::EndsAfterChunks(4)),
            overwrite(payload).header("x-amz-trailer", Checksum::Sha1.header()),
        ] {
            let errors = [(400, "MalformedTrailerError"), (400, "IncompleteBody"), (400, "InvalidRequest")];
            bucket.send_by_hand(request).await.fails_with_one_of(&errors);
            bucket.assert_old_stands().await;
        }
    }
}

#[tokio::test]
async fn a_short_body_is_incomplete() {
    let bucket = Bucket::with_old().await;
    for payload in Payload::ALL {
        let (mut wire, body) = bucket.begin(overwrite(payload)).await;
        wire.send(&body[..SIZE - 1]).await;
        wire.end_sending().await;
        wire.response().await.fails(400, "IncompleteBody");
        bucket.assert_old_stands().await;
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_leaves_the_old_object() {
    let bucket = Bucket::with_old().await;
    let (mut wire, body) = bucket.begin(Request::put("old").body(random_bytes(7, 12 * MIB))).await;
    assert!(wire.send(&body[..11 * MIB]).await);
    bucket.assert_old_stands().await;
    wire.end_sending().await;
    wire.closed().await;
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_body_of_unknown_length_is_refused() {
    let bucket = Bucket::with_old().await;
    let request = Request::put("old").unsigned_header("transfer-encoding", "chunked").body("new");
    bucket.send(request).await.fails(411, "MissingContentLength");
    bucket.assert_old_stands().await;
}
