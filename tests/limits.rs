//! Requests past S3's limits are refused, and before their bodies are read.

use onefold_harness::{Checksum, Client, KIB, Keys, MIB, Payload, Request, Response};

use crate::fixture::Bucket;

const GIB: u64 = 1 << 30;

/// The answer to a request whose body never comes.
async fn answer_to_head(bucket: &Bucket, request: Request) -> Response {
    bucket.begin(request).await.0.response().await
}

#[tokio::test]
async fn a_key_of_1025_bytes_is_too_long() {
    let bucket = Bucket::with_old().await;
    for key in ["k".repeat(1025), "漢".repeat(341) + "xy"] {
        let copy = Request::put(&key).copy_of(&bucket.path("old"));
        for request in [Request::put(&key).body("data"), Request::post(&key).query("uploads", ""), copy] {
            bucket.send(request).await.fails(400, "KeyTooLongError");
        }
    }
}

#[tokio::test]
async fn user_metadata_holds_two_kib() {
    let bucket = Bucket::with_old().await;
    let with = |request: Request, size| {
        request.header("x-amz-meta-a", "a".repeat(size)).header("x-amz-meta-b", "b".repeat(size))
    };
    bucket.send(with(Request::put("fits"), 1000)).await.ok();
    let copy =
        Request::put("old").copy_of(&bucket.path("fits")).header("x-amz-metadata-directive", "REPLACE");
    for request in [Request::put("old"), Request::post("old").query("uploads", ""), copy] {
        bucket.send(with(request, 1025)).await.fails(400, "MetadataTooLarge");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn part_numbers_run_from_1_to_10000() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    for number in [0, 10_001, 65_537] {
        bucket.send(upload.part(number).body("data")).await.fails(400, "InvalidArgument");
    }
}

#[tokio::test]
async fn an_object_or_part_over_5_gib_is_refused_from_its_head() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("old").await;
    for request in [Request::put("old"), upload.part(1)] {
        let chunked =
            request.clone().payload(Payload::SignedChunks).unsigned_header("transfer-encoding", "chunked");
        for (request, length) in [(request, "content-length"), (chunked, "x-amz-decoded-content-length")] {
            answer_to_head(&bucket, request.header(length, 5 * GIB + 1)).await.fails(400, "EntityTooLarge");
        }
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn an_object_of_exactly_5_gib_is_invited() {
    let bucket = Bucket::new().await;
    let request = Request::put("key").header("content-length", 5 * GIB).header("expect", "100-continue");
    answer_to_head(&bucket, request).await.has_status(100);
}

#[tokio::test]
async fn a_put_that_must_fail_is_not_invited_to_send_its_body() {
    let bucket = Bucket::new().await;
    let put = |path| Request::put(path).header("content-length", GIB).header("expect", "100-continue");
    bucket
        .client
        .begin(put("/no-such-bucket/key".into()))
        .await
        .0
        .response()
        .await
        .fails(404, "NoSuchBucket");
    let stranger = Client::new(bucket.client.address(), Keys { secret: "wrong".into(), ..Keys::root() });
    stranger.begin(put(bucket.path("key"))).await.0.response().await.fails(403, "SignatureDoesNotMatch");
}

#[tokio::test]
async fn a_huge_xml_body_is_refused_from_its_head() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    for request in [Request::post("").query("delete", ""), upload.completion(""), Request::put("")] {
        let answer = answer_to_head(&bucket, request.header("content-length", GIB)).await;
        answer.fails_with_one_of(&[
            (400, "MaxMessageLengthExceeded"),
            (400, "EntityTooLarge"),
            (400, "MalformedXML"),
        ]);
    }
}

#[tokio::test]
async fn a_huge_aws_chunk_is_refused_if_signed_and_streamed_if_not() {
    let bucket = Bucket::with_old().await;
    let signature = format!(";chunk-signature={}", "0".repeat(64));
    for (payload, extension, code) in [
        (Payload::SignedChunks, &*signature, "InvalidChunkSizeError"),
        (Payload::UnsignedChunksWithTrailer(Checksum::Crc32), "", "IncompleteBody"),
    ] {
        let request = Request::put("old").payload(payload).header("x-amz-decoded-content-length", GIB);
        let start = [format!("{GIB:x}{extension}\r\n").into_bytes(), vec![0; 16 * MIB]].concat();
        let (mut wire, _) = bucket.begin(request.header("content-length", GIB + 200)).await;
        if wire.send(&start).await {
            wire.end_sending().await;
        }
        wire.response().await.fails(400, code);
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn huge_headers_are_refused() {
    let bucket = Bucket::with_old().await;
    for size in [32 * KIB, 2 * MIB] {
        let (mut wire, _) =
            bucket.begin(Request::put("old").header("content-disposition", "x".repeat(size))).await;
        let answer = wire.try_response().await;
        assert!(answer.as_ref().is_none_or(|answer| matches!(answer.status, 400 | 431)), "{answer:?}");
        bucket.assert_old_stands().await;
    }
}
