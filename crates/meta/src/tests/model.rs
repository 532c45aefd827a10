//! Seeded histories, compared with a `BTreeMap`.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use onefold_block::{BlockStore, Content, Fingerprint};

use super::store::{Call, Fate, Store};
use super::{END, carrying, open, settle, shape, until};
use crate::{Config, Map, Snapshot, Tally, Value};

type Model = BTreeMap<Bytes, Value>;

struct History {
    rng: Rng,
    store: Store,
    config: Config,
    map: Map,
    model: Model,
    /// An earlier snapshot, and what it must go on showing.
    past: Option<(Snapshot, Model)>,
}

impl History {
    async fn run(seed: u64) -> Store {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let config = Config {
            log_bytes: 4000 << rng.u32(..8),
            cache_bytes: [0, 30_000, 1 << 20][rng.usize(..3)],
            merge_interval: Duration::from_secs(1),
        };
        let store = Store::default();
        let map = open(&store, config.clone()).await;
        let mut history = Self { rng, store, config, map, model: Model::new(), past: None };
        for _ in 0..80 {
            history.step().await;
        }
        history.store
    }

    async fn step(&mut self) {
        match self.rng.u32(..20) {
            0 => self.map = open(&self.store, self.config.clone()).await,
            1 => self.past = Some((self.map.snapshot().await.unwrap(), self.model.clone())),
            2 => {
                // The sealed memtable then stays beneath the next steps.
                let call = [Call::Put, Call::Commit, Call::Checkpoint][self.rng.usize(..3)];
                let fate = self.fate();
                self.store.fail(call, 1, fate);
                drop(self.map.merge().await);
                self.store.fail(call, 0, fate);
            }
            3 => {
                let fate = self.fate();
                self.transact(Some(fate)).await;
            }
            4..=6 => {
                self.map.merge().await.unwrap();
                assert!(shape::check(&self.map).await.keys.iter().eq(self.model.keys()));
            }
            7 => settle().await,
            _ => self.transact(None).await,
        }
        let now = (self.map.snapshot().await.unwrap(), self.model.clone());
        let (snapshot, model) = self.past.clone().filter(|_| self.rng.u32(..5) == 0).unwrap_or(now);
        self.compare(&snapshot, &model).await;
    }

    async fn transact(&mut self, failure: Option<Fate>) {
        let mut transaction = self.map.lock(b"").await.unwrap();
        let mut after = self.model.clone();
        let (count, puts) = ([1, 4, 80][self.rng.usize(..3)], [10, 90, 99][self.rng.usize(..3)]);
        for _ in 0..count {
            let key = self.key();
            if self.rng.u32(..100) < puts {
                let value = self.value();
                after.insert(key.clone(), value.clone());
                transaction.put(key, value);
            } else if self.rng.usize(..count) > 0 {
                after.remove(&key);
                transaction.delete(key);
            } else {
                let to = self.key();
                after.retain(|other, _| !(&key..&to).contains(&other));
                after.remove(&key);
                transaction.delete(key.clone());
                transaction.delete_range(key, to);
            }
        }
        if let Some(fate) = failure {
            self.store.fail(Call::Append, 1, fate);
        }
        assert_eq!(transaction.commit().await.is_ok(), failure.is_none());
        until(async || self.map.snapshot().await.is_ok()).await;
        if failure != Some(Fate::Lost) {
            self.model = after;
        }
    }

    async fn compare(&mut self, snapshot: &Snapshot, model: &Model) {
        for _ in 0..4 {
            let key = self.key();
            let found = snapshot.get(&key).await.unwrap();
            assert_eq!(found.as_ref().map(essence), model.get(&key).map(essence));
            if let Some(Value { content: Content::Stored(address), .. }) = found {
                self.store.memory.read(&[address]).await.unwrap();
            }
        }
        for (mut from, to) in [(self.key(), self.key()), (Bytes::new(), END.into())] {
            let sum =
                model.range(from.clone()..).filter(|(key, _)| *key < &to).map(|(_, value)| value.tally).sum();
            assert_eq!(snapshot.tally(&from, &to).await, Ok(sum));

            let mut cursor = snapshot.scan(&from, &to);
            loop {
                while self.rng.u32(..25) == 0 {
                    let key = self.key();
                    cursor.seek(&key);
                    from = from.max(key);
                }
                let found = cursor.next().await.unwrap();
                let expected = model.range(from..).next().filter(|(key, _)| *key < &to);
                assert_eq!(
                    found.as_ref().map(|(key, value)| (key, essence(value))),
                    expected.map(|(key, value)| (key, essence(value)))
                );
                let Some((key, _)) = found else { break };
                from = [&key[..], &[0]].concat().into();
            }
            assert_eq!(cursor.next().await, Ok(None));
        }
    }

    /// Many keys are prefixes of others, some are immediate neighbours, and a few outweigh a node.
    fn key(&mut self) -> Bytes {
        let len = [0, 1, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4][self.rng.usize(..12)];
        let mut key: Vec<u8> = (0..len).map(|_| self.rng.u8(..5)).collect();
        if self.rng.u32(..40) == 0 {
            key.resize(300, 1);
        }
        key.into()
    }

    fn value(&mut self) -> Value {
        let len = if self.rng.u32(..40) == 0 { 1000 } else { self.rng.usize(..20) };
        let content =
            if self.rng.u32(..5) == 0 { carrying(&[self.rng.u8(..40)]).content } else { Content::Empty };
        let tally = Tally { objects: self.rng.u64(..2), bytes: self.rng.u64(..) };
        Value { bytes: vec![self.rng.u8(..); len].into(), content, tally }
    }

    fn fate(&mut self) -> Fate {
        if self.rng.bool() { Fate::Lost } else { Fate::Done }
    }
}

/// What a merge leaves as it is.
fn essence(value: &Value) -> (&Bytes, Option<Fingerprint>, Tally) {
    let fingerprint = match &value.content {
        Content::Empty => None,
        Content::Carried(block) => Some(block.fingerprint),
        Content::Stored(address) => Some(address.fingerprint),
    };
    (&value.bytes, fingerprint, value.tally)
}

#[tokio::test(start_paused = true)]
async fn the_map_behaves_as_its_model_through_merges_failures_and_restarts() {
    for seed in 0..30 {
        History::run(seed).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_seed_makes_the_same_calls_twice() {
    let trace = |store: Store| {
        let calls = [Call::Read, Call::Put, Call::Append, Call::Checkpoint].map(|call| store.calls(call));
        (calls, store.memory.blocks_read(), store.memory.stored_bytes())
    };
    for seed in 100..104 {
        assert_eq!(trace(History::run(seed).await), trace(History::run(seed).await));
    }
}
