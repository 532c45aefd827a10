//! What the map does when the store fails it, or another owner takes over.

use std::time::Duration;

use onefold_block::{Error, LogStore, OwnerId, Tenure};

use super::store::{Call, Fate, Store};
use super::{END, carrying, get, key, manual, maps, open, put, put_all, shape, until, value};
use crate::Config;

#[tokio::test(start_paused = true)]
async fn after_a_failed_append_calls_fail_fast_until_the_log_tells_its_fate() {
    for fate in [Fate::Lost, Fate::Done] {
        let store = Store::default();
        let map = open(&store, manual()).await;
        put(&map, 1, value(1)).await.unwrap();
        let mut begun_before = map.lock(&key(3)).await.unwrap();
        store.fail(Call::Append, 1, fate);
        store.fail(Call::Open, 3, Fate::Lost);

        assert!(put(&map, 2, value(2)).await.is_err());
        assert!(matches!(map.snapshot().await, Err(Error::Unavailable(_))));
        assert!(matches!(map.lock(&key(2)).await, Err(Error::Unavailable(_))));
        assert!(matches!(map.merge().await, Err(Error::Unavailable(_))));

        until(async || map.snapshot().await.is_ok()).await;
        assert_eq!(get(&map, 1).await, Some(value(1)));
        assert_eq!(get(&map, 2).await.is_some(), fate == Fate::Done);
        begun_before.put(key(3), value(3));
        assert!(matches!(begun_before.commit().await, Err(Error::Unavailable(_))));
        put(&map, 3, value(3)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn reopening_its_own_log_does_not_pass_for_a_takeover() {
    let store = Store::default();
    let map = open(&store, manual()).await;
    let begun_before = map.lock(&key(2)).await.unwrap();
    store.fail(Call::Append, 1, Fate::Lost);
    assert!(put(&map, 1, value(1)).await.is_err());
    until(async || map.snapshot().await.is_ok()).await;
    assert!(matches!(begun_before.commit().await, Err(Error::Unavailable(_))));
    put(&map, 1, value(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_deposed_owner_answers_nothing_and_never_takes_the_log_back() {
    for first_call in 0..4 {
        let store = Store::default();
        let old = open(&store, manual()).await;
        put(&old, 1, value(1)).await.unwrap();
        let new = open(&store, manual()).await;
        let answer = match first_call {
            0 => old.snapshot().await.map(drop),
            1 => put(&old, 1, value(2)).await,
            2 => old.lock(b"").await.unwrap().commit().await,
            _ => old.merge().await,
        };
        assert_eq!(answer, Err(Error::Deposed));
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(put(&old, 1, value(2)).await, Err(Error::Deposed));
        assert_eq!(get(&new, 1).await, Some(value(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_merge_loses_nothing_and_is_tried_again() {
    for call in [Call::Read, Call::Find, Call::Put, Call::Commit, Call::Checkpoint] {
        for fate in [Fate::Lost, Fate::Done] {
            let store = Store::default();
            let map = open(&store, Config { cache_bytes: 0, ..manual() }).await;
            put_all(&map, 0..100).await;
            map.merge().await.unwrap();
            put(&map, 100, carrying(b"data")).await.unwrap();

            store.fail(call, 1, fate);
            assert!(map.merge().await.is_err(), "{call:?}");
            let puts = store.calls(Call::Put);
            put(&map, 101, value(101)).await.unwrap();
            assert_eq!(get(&map, 100).await, Some(carrying(b"data")));
            until(async || map.stats().merges == 2).await;
            assert_eq!(map.stats().merge_failures, 1);
            assert_eq!(store.calls(Call::Put) == puts, call == Call::Checkpoint);

            let map = open(&store, manual()).await;
            assert_eq!(shape::check(&map).await.keys.len(), 101);
            assert_eq!(get(&map, 101).await, Some(value(101)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_log_that_cannot_be_merged_refuses_writers_and_recovers_unaided() {
    let store = Store::default();
    let map = open(&store, Config { log_bytes: 2000, ..manual() }).await;
    store.fail(Call::Commit, usize::MAX, Fate::Lost);
    let mut refused = 0;
    while put(&map, refused, value(refused)).await.is_ok() {
        refused += 1;
    }
    assert!((3500..=4000).contains(&map.stats().log_bytes));
    assert_eq!(get(&map, refused).await, None);
    store.fail(Call::Commit, 0, Fate::Lost);
    until(async || put(&map, refused, value(refused)).await.is_ok()).await;
}

#[tokio::test(start_paused = true)]
async fn a_scan_goes_on_where_a_failed_read_left_it() {
    let store = Store::default();
    let map = open(&store, Config { cache_bytes: 0, ..manual() }).await;
    put_all(&map, 0..200).await;
    map.merge().await.unwrap();
    let mut cursor = map.snapshot().await.unwrap().scan(b"", END);
    for number in 0..200 {
        store.fail(Call::Read, 1, Fate::Lost);
        let entry = match cursor.next().await {
            Ok(entry) => entry,
            Err(_) => cursor.next().await.unwrap(),
        };
        assert_eq!(entry, Some((key(number), value(number))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_does_not_decode_is_never_skipped() {
    let store = Store::default();
    store.open(OwnerId(1), Tenure(0)).await.unwrap().log.append(vec![9, 0].into()).await.unwrap();
    let opened = maps(&store, manual()).open(OwnerId(1), Tenure(0)).await;
    assert!(matches!(opened, Err(Error::Damaged(_))));
}

#[tokio::test(start_paused = true)]
async fn an_idle_map_reopens_a_log_that_has_ended() {
    let store = Store::default();
    let map = open(&store, manual()).await;
    put(&map, 1, value(1)).await.unwrap();
    store.end.notify_one();
    until(async || store.calls(Call::Open) == 2).await;
    until(async || map.merge().await.is_ok()).await;
    assert_eq!(get(&map, 1).await, Some(value(1)));
}
