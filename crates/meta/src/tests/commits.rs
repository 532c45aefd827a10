//! Locks, group commit, confirmation and back-pressure.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use onefold_block::{Error, MemoryStore, OwnerId, Tenure};
use onefold_env::Env;

use super::store::{Call, Store};
use super::{carrying, get, key, manual, open, put, settle, until, value};
use crate::{Config, Map, Maps, Value};

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn counters_under_their_locks_lose_no_increment() {
    let store = Arc::new(MemoryStore::default());
    let config = Config { log_bytes: 10_000, ..Config::default() };
    let map =
        Maps::new(store.clone(), store, &Env::system(), config).open(OwnerId(1), Tenure(0)).await.unwrap();
    let count = async |map: Map, counter| {
        for _ in 0..200 {
            let mut transaction = map.lock(&key(counter)).await.unwrap();
            let next =
                transaction.view().get(&key(counter)).await.unwrap().unwrap_or_default().tally.bytes + 1;
            transaction.put(key(counter), value(next));
            transaction.commit().await.unwrap();
            assert!(get(&map, counter).await.unwrap().tally.bytes >= next);
        }
    };
    try_join_all((0..16).map(|task| tokio::spawn(count(map.clone(), task % 4)))).await.unwrap();
    for counter in 0..4 {
        assert_eq!(get(&map, counter).await, Some(value(800)));
    }
    assert!(map.stats().merges > 10);
}

#[tokio::test(start_paused = true)]
async fn waiting_transactions_share_records_of_bounded_size() {
    let store = Store::default();
    let map = open(&store, manual()).await;
    try_join_all((0..25).map(|number| put(&map, number, value(number)))).await.unwrap();
    assert_eq!(store.calls(Call::Append), 1);

    let large = |len| Value { bytes: vec![0; len].into(), ..value(0) };
    try_join_all((0..20).map(|number| put(&map, number, large(1 << 20)))).await.unwrap();
    assert_eq!(store.calls(Call::Append), 11);
    assert!(matches!(put(&map, 0, large(13 << 20)).await, Err(Error::Unavailable(_))));
    map.merge().await.unwrap();
    assert!(get(&open(&store, manual()).await, 0).await == Some(large(1 << 20)));
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_commit_is_unseen_and_keeps_its_lock_until_it_is_decided() {
    let store = Store::default();
    let map = open(&store, manual()).await;
    let appends = store.hold(Call::Append);
    assert!(put(&map, 1, value(1)).now_or_never().is_none());
    settle().await;
    assert_eq!(get(&map, 1).await, None);
    assert!(map.lock(&key(1)).now_or_never().is_none());
    drop(appends);
    assert_eq!(map.lock(&key(1)).await.unwrap().view().get(&key(1)).await, Ok(Some(value(1))));
}

#[tokio::test(start_paused = true)]
async fn readers_share_a_round_that_began_after_they_came() {
    let store = Store::default();
    let map = open(&store, manual()).await;
    assert!(map.snapshot().now_or_never().unwrap().is_ok());

    let confirms = store.hold(Call::Confirm);
    assert!(map.snapshot().now_or_never().is_none());
    let _successor = open(&store, manual()).await;
    let release = async {
        settle().await;
        drop(confirms);
    };
    let (answers, ()) = tokio::join!(join_all((0..10).map(|_| map.snapshot())), release);
    assert!(answers.into_iter().all(|answer| answer.err() == Some(Error::Deposed)));
    assert_eq!(store.calls(Call::Confirm), 3);
}

#[tokio::test(start_paused = true)]
async fn a_full_log_holds_writers_back_until_a_merge_ends() {
    let store = Store::default();
    let map = open(&store, Config { log_bytes: 10_000, ..manual() }).await;
    let checkpoints = store.hold(Call::Checkpoint);
    let writer = map.clone();
    let writing = tokio::spawn(async move {
        for number in 0..500 {
            put(&writer, number, value(number)).await.unwrap();
        }
    });
    settle().await;
    assert!(!writing.is_finished());
    assert!((19_000..=20_000).contains(&map.stats().log_bytes));
    assert_eq!(get(&map, 0).await, Some(value(0)));
    drop(checkpoints);
    writing.await.unwrap();
    put(&map, 0, Value { bytes: vec![0; 50_000].into(), ..value(0) }).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_timer_merges_a_quiet_log_and_stores_each_carried_block_once() {
    let store = Store::default();
    let map = open(&store, Config { merge_interval: Duration::from_secs(30), ..manual() }).await;
    for (number, data) in [(1, &b"same"[..]), (2, b"same"), (3, b"other")] {
        put(&map, number, carrying(data)).await.unwrap();
    }
    settle().await;
    assert_eq!((map.stats().merges, map.stats().carried_bytes), (0, 9));
    until(async || map.stats().merges == 1).await;
    assert_eq!((map.stats().log_bytes, map.stats().carried_bytes), (0, 0));
    assert_eq!(store.memory.block_count(), 3);

    put(&map, 4, carrying(b"same")).await.unwrap();
    map.merge().await.unwrap();
    assert_eq!(get(&map, 4).await, get(&map, 1).await);
}

#[tokio::test(start_paused = true)]
async fn closing_or_dropping_the_map_stops_its_tasks() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let store = Store::default();
    let map = open(&store, Config { log_bytes: 1, ..manual() }).await;
    let _checkpoints = store.hold(Call::Checkpoint);
    put(&map, 1, value(1)).await.unwrap();
    settle().await;
    tokio::join!(map.close(), map.close());
    assert_eq!(tasks(), 0);
    assert!(matches!(put(&map, 2, value(2)).await, Err(Error::Unavailable(_))));

    assert_eq!(get(&open(&store, manual()).await, 1).await, Some(value(1)));
    until(async || tasks() == 0).await;
}
