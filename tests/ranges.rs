//! Reading part of an object, by `Range` and by `partNumber`.

use std::ops::Range;

use onefold_harness::{KIB, MIB, Request, Response, multipart_etag_of, random_bytes};

use crate::fixture::{Bucket, MIN_PART, OLD};

#[track_caller]
fn assert_slice(answer: Response, data: &[u8], range: Range<usize>) -> Response {
    let answer = answer.has_status(206).has_body(&data[range.clone()]);
    assert_eq!(
        answer.header("content-range"),
        format!("bytes {}-{}/{}", range.start, range.end - 1, data.len())
    );
    assert_eq!(answer.header("content-length"), range.len().to_string());
    answer
}

async fn assert_range(bucket: &Bucket, data: &[u8], range: Range<usize>) {
    let request = Request::get("key").header("range", format!("bytes={}-{}", range.start, range.end - 1));
    assert_slice(bucket.send(request).await, data, range);
}

#[tokio::test]
async fn every_form_of_range_gives_exactly_its_bytes_and_is_clamped_at_the_end() {
    let bucket = Bucket::new().await;
    for size in [100, 700 * KIB] {
        let data = random_bytes(1, size);
        bucket.put("key", data.clone()).await;
        for (header, range) in [
            ("0-0".into(), 0..1),
            ("10-19".into(), 10..20),
            ("0-".into(), 0..size),
            ("90-".into(), 90..size),
            ("-7".into(), size - 7..size),
            (format!("{}-", size - 1), size - 1..size),
            (format!("50-{size}"), 50..size),
            ("50-99999999999".into(), 50..size),
            (format!("-{}", size + 1), 0..size),
        ] {
            let request = Request::get("key").header("range", format!("bytes={header}"));
            assert_slice(bucket.send(request).await, &data, range);
        }
    }
}

#[tokio::test]
async fn ranges_anywhere_in_a_large_object_are_exact() {
    let bucket = Bucket::new().await;
    let data = random_bytes(2, 12 * MIB);
    bucket.put("key", data.clone()).await;
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..60 {
        let start = random.usize(..data.len());
        let length = random.usize(1..=1 << (round % 22));
        assert_range(&bucket, &data, start..data.len().min(start + length)).await;
    }
}

#[tokio::test]
async fn a_range_from_the_objects_size_is_416() {
    let bucket = Bucket::with_old().await;
    bucket.put("empty", "").await;
    let size = OLD.len();
    for (key, range) in [("old", format!("{size}-")), ("old", format!("{size}-999")), ("empty", "0-".into())]
    {
        bucket
            .send(Request::get(key).header("range", format!("bytes={range}")))
            .await
            .fails(416, "InvalidRange");
    }
}

#[tokio::test]
async fn a_range_that_s3_does_not_understand_gives_the_whole_object() {
    let bucket = Bucket::with_old().await;
    for range in ["bytes=0-1,4-5", "bytes=5-2", "lines=1-2"] {
        bucket.send(Request::get("old").header("range", range)).await.ok().has_body(OLD);
    }
}

#[tokio::test]
async fn head_with_a_range_gives_its_length() {
    let bucket = Bucket::with_old().await;
    let answer = bucket.send(Request::head("old").header("range", "bytes=2-5")).await;
    assert!(answer.is_success(), "{answer:?}");
    assert_eq!(answer.header("content-length"), "4");
}

#[tokio::test]
async fn a_multipart_object_is_read_by_part_number_and_across_parts() {
    let bucket = Bucket::new().await;
    let parts = [random_bytes(3, MIN_PART + 1), random_bytes(4, MIN_PART), random_bytes(5, 10)];
    bucket.put_in_parts("key", &parts).await;
    let data = parts.concat();

    let mut start = 0;
    for (number, part) in (1..).zip(&parts) {
        let answer = bucket.send(Request::get("key").query("partNumber", number)).await;
        let get = assert_slice(answer, &data, start..start + part.len());
        let head = bucket.send(Request::head("key").query("partNumber", number)).await;
        for answer in [get, head] {
            assert_eq!(answer.header("x-amz-mp-parts-count"), "3");
            assert_eq!(answer.header("content-length"), part.len().to_string());
            assert_eq!(answer.header("etag"), multipart_etag_of(&parts));
        }
        start += part.len();
    }
    bucket.send(Request::get("key").query("partNumber", 4)).await.fails(416, "InvalidPartNumber");

    assert_range(&bucket, &data, MIN_PART..MIN_PART + 2).await;
    assert_range(&bucket, &data, MIN_PART - 9..data.len() - 1).await;
}

#[tokio::test]
async fn a_plain_object_is_its_own_only_part() {
    let bucket = Bucket::with_old().await;
    let first = bucket.send(Request::get("old").query("partNumber", 1)).await.has_body(OLD);
    assert_eq!(first.try_header("x-amz-mp-parts-count"), None);
    bucket.send(Request::get("old").query("partNumber", 2)).await.fails(416, "InvalidPartNumber");
}

#[tokio::test]
async fn a_range_and_a_part_number_together_are_refused() {
    let bucket = Bucket::with_old().await;
    let request = Request::get("old").query("partNumber", 1).header("range", "bytes=0-1");
    bucket.send(request).await.fails(400, "InvalidRequest");
}
