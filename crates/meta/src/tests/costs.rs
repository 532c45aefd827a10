//! How many blocks an operation reads and writes, starting from a cold cache.

use super::shape::{self, Shape};
use super::store::{Call, Store};
use super::{END, key, manual, open, put, put_all, value};
use crate::{Config, Map};

const KEYS: u64 = 10_000;

async fn cold_tree(config: Config) -> (Store, Map, Shape) {
    let store = Store::default();
    let map = open(&store, manual()).await;
    put_all(&map, 0..KEYS).await;
    map.merge().await.unwrap();
    let shape = shape::check(&map).await;
    assert!(shape.levels >= 4);
    (store.clone(), open(&store, config).await, shape)
}

struct Cost {
    read: usize,
    read_calls: usize,
    written: usize,
}

async fn cost(store: &Store, work: impl Future) -> Cost {
    let count = || (store.memory.blocks_read() as usize, store.calls(Call::Read), store.memory.block_count());
    let before = count();
    work.await;
    let after = count();
    Cost { read: after.0 - before.0, read_calls: after.1 - before.1, written: after.2 - before.2 }
}

#[tokio::test]
async fn merging_one_change_rewrites_one_path() {
    let (store, map, shape) = cold_tree(manual()).await;
    put(&map, 5000, value(5001)).await.unwrap();
    let cost = cost(&store, map.merge()).await;
    assert_eq!(cost.read_calls, shape.levels);
    // The test store reads the root of each checkpoint itself.
    assert!(cost.read == shape.levels + 1 && cost.written <= 2 * shape.levels);
}

#[tokio::test]
async fn scattered_changes_are_read_in_batches_without_the_cache() {
    let (store, map, shape) = cold_tree(Config { cache_bytes: 0, ..manual() }).await;
    put_all(&map, (0..KEYS).step_by(30)).await;
    let cost = cost(&store, map.merge()).await;
    assert!(cost.read < shape.nodes);
    assert!((20..=64).contains(&(cost.read / cost.read_calls)), "{} in {} calls", cost.read, cost.read_calls);
}

#[tokio::test]
async fn a_deleted_range_is_skipped_and_dropped_unread() {
    let (store, map, shape) = cold_tree(Config { cache_bytes: 0, ..manual() }).await;
    let mut transaction = map.lock(b"").await.unwrap();
    transaction.delete_range(key(3), key(KEYS - 3));
    transaction.commit().await.unwrap();

    let mut cursor = map.snapshot().await.unwrap().scan(&key(3), END);
    let scan = async { assert_eq!(cursor.next().await.unwrap().unwrap().0, key(KEYS - 3)) };
    assert!(cost(&store, scan).await.read <= 2 * shape.levels);
    assert!(cost(&store, map.merge()).await.read <= 3 * shape.levels);
    let shape = shape::check(&map).await;
    assert_eq!((shape.levels, shape.keys.len()), (1, 6));
}

#[tokio::test]
async fn only_a_long_scan_reads_ahead() {
    let (store, map, shape) = cold_tree(manual()).await;
    let snapshot = map.snapshot().await.unwrap();
    let mut cursor = snapshot.scan(&key(5000), END);
    assert_eq!(cost(&store, cursor.next()).await.read, shape.levels);
    cursor.seek(&key(9000));
    assert!(cost(&store, cursor.next()).await.read < shape.levels);

    let mut cursor = snapshot.scan(b"", END);
    let cost = cost(&store, async { while cursor.next().await.unwrap().is_some() {} }).await;
    assert!(cost.read <= shape.nodes && cost.read_calls < shape.nodes / 3);
}

#[tokio::test]
async fn a_tally_reads_two_paths_and_looks_beneath_a_change_once() {
    let (store, map, shape) = cold_tree(Config { cache_bytes: 0, ..manual() }).await;
    put_all(&map, (0..KEYS).step_by(100)).await;
    let snapshot = map.snapshot().await.unwrap();
    let tally = async || assert_eq!(snapshot.tally(&key(10), &key(9010)).await.unwrap().objects, 9000);
    tally().await;
    assert_eq!(cost(&store, tally()).await.read, 2 * shape.levels);
}

#[tokio::test]
async fn the_cache_keeps_to_its_size() {
    let (_, map, _) = cold_tree(Config { cache_bytes: 100_000, ..manual() }).await;
    let mut cursor = map.snapshot().await.unwrap().scan(b"", END);
    while cursor.next().await.unwrap().is_some() {}
    assert!((50_000..=100_000).contains(&map.snapshot().await.unwrap().tree().nodes.cache_bytes()));
}
