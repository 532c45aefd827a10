//! What is stored twice takes space once, as `stored_bytes` shows.

use bytes::Bytes;
use onefold_harness::{MIB, Request, Store, random_bytes};

use crate::fixture::{Bucket, MIN_PART, setup};

const SIZE: usize = 12 * MIB;

/// How much a step adds to `stored_bytes`, in percent of [`SIZE`].
async fn percent_stored<T>(store: &Store, step: impl Future<Output = T>) -> f64 {
    let before = store.count("stored_bytes");
    step.await;
    (store.count("stored_bytes") as f64 - before as f64) * 100.0 / SIZE as f64
}

/// A store that holds random bytes under the key `first`.
async fn first_backup() -> (Store, Bucket, Bytes) {
    let store = setup().disks(6).start();
    let (bucket, data) = (Bucket::on(&store).await, random_bytes(1, SIZE));
    let percent = percent_stored(&store, bucket.put("first", data.clone())).await;
    assert!((100.0..102.0).contains(&percent), "new bytes took {percent}%");
    (store, bucket, data)
}

#[tokio::test]
async fn the_same_bytes_in_another_bucket_take_no_space_and_outlive_the_first() {
    let (store, bucket, data) = first_backup().await;
    let other = Bucket::on(&store).await;
    let percent = percent_stored(&store, other.put("second", data.clone())).await;
    assert!(percent < 1.0, "{percent}%");

    bucket.send(Request::delete("first")).await.has_status(204);
    other.assert_holds("second", data).await;
}

#[tokio::test]
async fn an_edited_and_shifted_backup_stores_only_the_changes() {
    let (store, bucket, data) = first_backup().await;
    let edited =
        [b"a new start", &data[..3 * MIB], b"inserted", &data[3 * MIB..8 * MIB], &data[8 * MIB + 999..]]
            .concat();
    let percent = percent_stored(&store, bucket.put("second", edited.clone())).await;
    assert!(percent < 8.0, "{percent}%");
    bucket.assert_holds("second", edited).await;
    bucket.assert_holds("first", data).await;
}

#[tokio::test]
async fn the_same_bytes_in_parts_store_only_the_seams() {
    let (store, bucket, data) = first_backup().await;
    let parts: Vec<_> = data.chunks(MIN_PART + 1).map(|part| data.slice_ref(part)).collect();
    let percent = percent_stored(&store, bucket.put_in_parts("second", &parts)).await;
    assert!(percent < 8.0, "{percent}%");
    bucket.assert_holds("second", data).await;
}

#[tokio::test]
async fn a_copy_takes_no_space() {
    let (store, bucket, _) = first_backup().await;
    let copy = async { bucket.send(Request::put("copy").copy_of(&bucket.path("first"))).await.ok() };
    let percent = percent_stored(&store, copy).await;
    assert!(percent < 1.0, "{percent}%");
}

#[tokio::test]
async fn bytes_stored_before_a_restart_are_not_stored_again() {
    let (mut store, mut bucket, data) = first_backup().await;
    store.restart();
    bucket.client = store.client();
    let percent = percent_stored(&store, bucket.put("second", data)).await;
    assert!(percent < 1.0, "{percent}%");
}

#[tokio::test]
async fn repeats_within_one_object_are_stored_once() {
    let store = setup().start();
    let bucket = Bucket::on(&store).await;
    let percent = percent_stored(&store, bucket.put("key", random_bytes(2, SIZE / 4).repeat(4))).await;
    assert!((25.0..35.0).contains(&percent), "{percent}%");
}

#[tokio::test]
async fn text_with_no_repeats_is_compressed() {
    let store = setup().start();
    let bucket = Bucket::on(&store).await;
    let text: String = (0..SIZE / 32).map(|line| format!("{line:>9} backup finished well.\n")).collect();
    let percent = percent_stored(&store, bucket.put("log", text.clone())).await;
    assert!((0.1..25.0).contains(&percent), "{percent}%");
    bucket.assert_holds("log", text).await;
}
