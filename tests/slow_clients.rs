//! Slow and idle clients time out, and others are served meanwhile.

use std::time::{Duration, Instant};

use futures::future::join_all;
use onefold_harness::{KIB, MIB, PATIENCE, Request, Store, Wire, random_bytes};
use tokio::time::interval;

use crate::fixture::{Bucket, OLD, setup};

const TIMEOUT: Duration = Duration::from_secs(1);
/// How often a client that is slow on purpose sends.
const PACE: Duration = Duration::from_millis(50);

fn impatient_store(args: &[&str]) -> Store {
    setup().args(&["--client-timeout", &humantime::format_duration(TIMEOUT).to_string()]).args(args).start()
}

/// Runs a step that ends when the server gives up, which must be near its timeout and not at the default one.
async fn times_out<T>(step: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let outcome = step.await;
    assert!((TIMEOUT / 2..TIMEOUT * 15).contains(&started.elapsed()), "ended after {:?}", started.elapsed());
    outcome
}

/// Asks on new connections until one is served, as a client that retries does.
async fn eventually_served(store: &Store, bucket: &Bucket) {
    let (started, mut pace) = (Instant::now(), interval(PACE));
    while !store
        .client()
        .try_send(Request::head(bucket.path("")))
        .await
        .is_ok_and(|answer| answer.is_success())
    {
        assert!(started.elapsed() < PATIENCE, "never served");
        pace.tick().await;
    }
}

#[tokio::test]
async fn idle_connections_are_closed() {
    let store = impatient_store(&[]);
    let bucket = Bucket::on(&store).await;
    let silent = async { Wire::connect(store.s3()).await.closed().await };
    let used_once = async {
        let (mut wire, _) = bucket.begin(Request::get("")).await;
        wire.response().await.ok();
        wire.closed().await
    };
    tokio::join!(times_out(silent), times_out(used_once));
}

#[tokio::test]
async fn a_head_that_trickles_in_is_cut_off() {
    let store = impatient_store(&[]);
    let mut wire = Wire::connect(store.s3()).await;
    wire.send(b"GET / HTTP/1.1\r\nx-slow: ").await;
    let mut pace = interval(PACE);
    times_out(async {
        for _ in 0..400 {
            pace.tick().await;
            if !wire.send(b"x").await {
                break;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_stalled_body_times_out_and_the_old_object_stands() {
    let store = impatient_store(&[]);
    let bucket = &Bucket::on(&store).await;
    bucket.put("old", OLD).await;
    let upload = bucket.start_upload("old").await;
    let completion = upload.completion(&upload.put_part(1, "new").await);
    join_all([Request::put("old").body(random_bytes(1, MIB)), completion].map(|request| async move {
        let (mut wire, body) = bucket.begin(request).await;
        wire.send(&body[..body.len() / 2]).await;
        times_out(wire.response()).await.fails(400, "RequestTimeout");
    }))
    .await;
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_steady_upload_may_take_longer_than_the_timeout() {
    let store = impatient_store(&[]);
    let bucket = Bucket::on(&store).await;
    let pieces = (2.5 * TIMEOUT.div_duration_f32(PACE)) as usize;
    let (mut wire, body) = bucket.begin(Request::put("key").body(random_bytes(2, pieces * 32 * KIB))).await;
    let mut pace = interval(PACE);
    for piece in body.chunks(32 * KIB) {
        pace.tick().await;
        assert!(wire.send(piece).await);
    }
    wire.response().await.ok();
    bucket.assert_holds("key", body).await;
}

#[tokio::test]
async fn idle_connections_cannot_keep_every_slot() {
    let store = impatient_store(&["--max-connections", "4"]);
    let bucket = Bucket::on(&store).await;
    let _idle = join_all((0..8).map(|_| Wire::connect(store.s3()))).await;
    eventually_served(&store, &bucket).await;
}

#[tokio::test]
async fn a_reader_that_stops_reading_loses_its_slot() {
    let store = impatient_store(&["--max-connections", "1"]);
    let bucket = Bucket::on(&store).await;
    // More than the sockets' buffers hold.
    let size = 48 * MIB;
    bucket.put("large", random_bytes(3, MIB).repeat(size / MIB)).await;
    let (mut reader, _) = bucket.begin(Request::get("large")).await;
    reader.response_head().await.ok();

    eventually_served(&store, &bucket).await;
    assert!(reader.closed().await < size, "the reader was not cut off");
}

#[tokio::test]
async fn stalled_uploads_and_downloads_do_not_hold_others_up() {
    let store = setup().args(&["--client-timeout", "1h", "--memory", "256MiB"]).start();
    let bucket = &Bucket::on(&store).await;
    bucket.put("large", random_bytes(4, MIB).repeat(32)).await;
    let _uploads = join_all((0..64).map(|n| async move {
        let (mut wire, _) =
            bucket.begin(Request::put(n.to_string()).header("content-length", 100 * MIB)).await;
        assert!(wire.send(&random_bytes(n, 300 * KIB)).await);
        wire
    }))
    .await;
    let _downloads = join_all((0..24).map(|_| async move {
        let (mut wire, _) = bucket.begin(Request::get("large")).await;
        wire.response_head().await.ok();
        wire
    }))
    .await;

    for size in [100, 6 * MIB] {
        let data = random_bytes(100, size);
        bucket.put("other", data.clone()).await;
        bucket.assert_holds("other", data).await;
    }
}
