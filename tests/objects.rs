//! PUT, GET and HEAD: bytes, keys and headers come back as they went in.

use std::time::Duration;

use futures::future::join_all;
use onefold_harness::{KIB, MIB, Request, etag_of, now, random_bytes};

use crate::fixture::Bucket;

const HEADERS: [(&str, &str); 9] = [
    ("cache-control", "max-age=60, private"),
    ("content-disposition", "attachment; filename=\"a b.tar\""),
    ("content-encoding", "gzip"),
    ("content-language", "de-CH"),
    ("content-type", "application/x-tar; charset=UTF-8"),
    ("expires", "Wed, 21 Oct 2037 07:28:00 GMT"),
    ("x-amz-meta-empty", ""),
    ("x-amz-meta-mtime", "1700000000.123456789"),
    ("x-amz-meta-under_score", "Two  Spaces"),
];

#[tokio::test]
async fn objects_of_every_size_read_back_with_their_md5_as_etag() {
    let bucket = Bucket::new().await;
    let edges = [64, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB].into_iter().flat_map(|n| [n - 1, n, n + 1]);
    for size in edges.chain([0, 1, 55, 56, 19 * MIB + 7]) {
        let (key, data) = (size.to_string(), random_bytes(size as u64, size));
        let put = bucket.put(&key, data.clone()).await;
        assert_eq!(put.header("etag"), etag_of(&data), "{size} bytes");
        for answer in [bucket.assert_holds(&key, &data).await, bucket.head(&key).await] {
            assert_eq!(answer.header("etag"), put.header("etag"));
            assert_eq!(answer.header("content-length"), key);
            assert_eq!(answer.header("accept-ranges"), "bytes");
        }
    }
}

#[tokio::test]
async fn repetitive_objects_read_back() {
    let bucket = Bucket::new().await;
    let repeated = random_bytes(1, 300 * KIB).repeat(12);
    for data in [vec![0; 9 * MIB], b"a line of text\n".repeat(100_000), repeated] {
        bucket.put("key", data.clone()).await;
        bucket.assert_holds("key", data).await;
    }
}

#[tokio::test]
async fn sixty_four_uploads_at_once_each_get_their_own_bytes_and_md5() {
    let bucket = &Bucket::new().await;
    join_all((0..64).map(|n| async move {
        let (key, data) = (n.to_string(), random_bytes(1000 + n as u64, MIB - n % 4 * 100_003));
        assert_eq!(bucket.put(&key, data.clone()).await.header("etag"), etag_of(&data));
        bucket.assert_holds(&key, data).await;
    }))
    .await;
}

#[tokio::test]
async fn a_missing_key_is_not_found() {
    let bucket = Bucket::with_keys(&["dir/key"]).await;
    for key in ["dir", "dir/", "dir/ke", "dir/key2", "DIR/KEY"] {
        bucket.assert_lacks(key).await;
        bucket.send(Request::head(key)).await.has_status(404);
    }
}

#[tokio::test]
async fn odd_keys_are_stored_and_listed_as_given() {
    let cjk = "漢".repeat(341) + "x";
    assert_eq!(cjk.len(), 1024);
    let mut keys = [
        "a", "a/", "a/b", "a//b", "/a", "//", "100%", "%2F", "%252F", "a+b", "a b", " a ", "{braces}",
        "a?b=c&d", "a#b", "a\\b", "é", "e\u{301}", "🗄", &cjk,
    ];
    let bucket = Bucket::with_keys(&keys).await;
    for key in keys {
        bucket.assert_holds(key, key).await;
    }
    keys.sort();
    assert_eq!(bucket.keys().await, keys);
}

#[tokio::test]
async fn metadata_and_content_headers_come_back() {
    let bucket = Bucket::new().await;
    let request =
        HEADERS.iter().fold(Request::put("whole"), |request, (name, value)| request.header(name, value));
    bucket.send(request.body("data")).await.ok();
    let upload = bucket.start_upload_with("parts", &HEADERS).await;
    upload.complete(&upload.put_part(1, "data").await).await.ok();
    bucket.send(Request::put("copy").copy_of(&bucket.path("whole"))).await.ok();

    for key in ["whole", "parts", "copy"] {
        for answer in [bucket.assert_holds(key, "data").await, bucket.head(key).await] {
            for (name, value) in HEADERS {
                assert_eq!(answer.header(name), value, "{name} of {key}");
            }
        }
    }
}

#[tokio::test]
async fn an_overwrite_replaces_the_bytes_and_all_headers() {
    let bucket = Bucket::new().await;
    let request = Request::put("key").header("x-amz-meta-a", "1").header("content-type", "text/plain");
    bucket.send(request.body(random_bytes(2, MIB))).await.ok();
    bucket.put("key", "short").await;

    let answer = bucket.assert_holds("key", "short").await;
    assert_eq!(answer.try_header("x-amz-meta-a"), None);
    assert!(answer.header("content-type").ends_with("/octet-stream"), "{answer:?}");
    assert_eq!(bucket.keys().await, ["key"]);
}

#[tokio::test]
async fn response_parameters_override_the_stored_headers() {
    let bucket = Bucket::new().await;
    bucket.send(Request::put("key").header("content-type", "text/plain").body("data")).await.ok();
    let content_headers = &HEADERS[..6];
    let request = content_headers.iter().fold(Request::get("key"), |request, (name, value)| {
        request.query(&format!("response-{name}"), value)
    });
    let answer = bucket.send(request.presigned(60)).await.ok();
    for (name, value) in content_headers {
        assert_eq!(answer.header(name), *value);
    }
    assert_eq!(bucket.head("key").await.header("content-type"), "text/plain");
}

#[tokio::test]
async fn an_object_is_dated_at_its_upload_alike_in_head_and_listing() {
    let bucket = Bucket::new().await;
    let before = now() - Duration::from_secs(1);
    bucket.put("key", "data").await;
    let listing = bucket.list(&[]).await;
    let listed = listing.text("Contents/LastModified");
    assert!((before..=now()).contains(&humantime::parse_rfc3339(listed).unwrap()), "{listed}");
    let time_of_day = &listed[11..19];
    assert!(bucket.head("key").await.header("last-modified").ends_with(&format!("{time_of_day} GMT")));
}

#[tokio::test]
async fn a_reader_sees_one_whole_object_while_writers_race() {
    let bucket = &Bucket::new().await;
    let versions = &[0, 1, 2, 3].map(|n| random_bytes(n, 100 + n as usize * 150 * KIB));
    bucket.put("key", versions[0].clone()).await;
    join_all(versions.iter().map(|version| async move {
        for _ in 0..8 {
            bucket.put("key", version.clone()).await;
            let answer = bucket.send(Request::get("key")).await.ok();
            assert!(versions.contains(&answer.body), "{answer:?}");
            assert_eq!(answer.header("etag"), etag_of(&answer.body));
        }
    }))
    .await;
}

#[tokio::test]
async fn expect_100_continue_is_answered_before_the_body() {
    let bucket = Bucket::new().await;
    let (mut wire, body) =
        bucket.begin(Request::put("key").header("expect", "100-continue").body("data")).await;
    wire.response().await.has_status(100);
    wire.send(&body).await;
    wire.response().await.ok();
    bucket.assert_holds("key", "data").await;
}

/// Without the interim answer, botocore takes this status for that of its next request on the connection.
#[tokio::test]
async fn expect_100_continue_with_no_body_is_answered_or_ends_the_connection() {
    let bucket = Bucket::new().await;
    let (mut wire, _) = bucket.begin(Request::put("empty").header("expect", "100-continue")).await;
    let first = wire.response().await;
    if first.status == 100 {
        wire.response().await.ok();
    } else {
        assert_eq!(first.ok().try_header("connection"), Some("close"));
    }
    bucket.assert_holds("empty", "").await;
}
