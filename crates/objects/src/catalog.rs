//! Accounts and buckets: stored in the map, and all held in memory.
//!
//! Changes happen one at a time. One that fails or is dropped while committing has an unknown outcome, so
//! the memory is then read from the map again before anyone is answered from it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_meta::{Map, Snapshot, Value};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::layout::{self, end_of};
use crate::{Account, AccountId, Bucket, BucketId, Refusal, Result};

/// The last id given to an account or a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastId(pub u64);

impl Record for LastId {
    const NAME: &'static str = "the id counter";
    const VERSION: u8 = 1;
}

pub enum Edit {
    PutAccount(Arc<Account>),
    PutBucket(Arc<Bucket>),
    RemoveBucket(Arc<Bucket>),
}

#[derive(Default)]
pub struct State {
    last_id: u64,
    pub accounts: BTreeMap<AccountId, Arc<Account>>,
    pub by_access_key: HashMap<String, Arc<Account>>,
    pub buckets: BTreeMap<String, Arc<Bucket>>,
    by_id: BTreeMap<BucketId, Arc<Bucket>>,
}

impl State {
    pub fn next_id(&self) -> u64 {
        self.last_id.max(AccountId::ROOT.0) + 1
    }

    pub fn bucket(&self, id: BucketId) -> Result<Arc<Bucket>, Refusal> {
        self.by_id.get(&id).cloned().ok_or(Refusal::NoSuchBucket)
    }

    pub fn buckets_of(&self, owner: AccountId) -> impl Iterator<Item = &Arc<Bucket>> {
        self.buckets.values().filter(move |bucket| bucket.owner == owner)
    }

    async fn load(view: &Snapshot) -> Result<Self> {
        let mut state = Self::default();
        let mut entries = view.scan(layout::CATALOG, &end_of(layout::CATALOG));
        while let Some((entry, value)) = entries.next().await? {
            if entry.starts_with(layout::ACCOUNTS) {
                state.apply(Edit::PutAccount(Account::decode(&value.bytes)?.into()));
            } else if entry.starts_with(layout::BUCKETS) {
                state.apply(Edit::PutBucket(Bucket::decode(&value.bytes)?.into()));
            } else {
                state.last_id = LastId::decode(&value.bytes)?.0;
            }
        }
        Ok(state)
    }

    fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::PutAccount(account) => {
                if let Some(old) = self.accounts.insert(account.id, account.clone()) {
                    self.by_access_key.retain(|_, holder| holder.id != old.id);
                }
                let keys = account.keys.iter().map(|key| (key.access_key.clone(), account.clone()));
                self.by_access_key.extend(keys);
            }
            Edit::PutBucket(bucket) => {
                self.by_id.insert(bucket.id, bucket.clone());
                self.buckets.insert(bucket.name.clone(), bucket);
            }
            Edit::RemoveBucket(bucket) => {
                self.by_id.remove(&bucket.id);
                self.buckets.remove(&bucket.name);
            }
        }
    }
}

pub struct Catalog {
    map: Map,
    state: RwLock<State>,
    changing: tokio::sync::Mutex<()>,
    stale: AtomicBool,
}

/// Marks the memory stale unless it is forgotten.
struct Doubt<'a>(&'a AtomicBool);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}

impl Catalog {
    pub async fn open(map: Map) -> Result<Self> {
        let state = RwLock::new(State::load(&map.snapshot().await?).await?);
        Ok(Self { map, state, changing: tokio::sync::Mutex::default(), stale: AtomicBool::new(false) })
    }

    pub async fn read<T>(&self, read: impl FnOnce(&State) -> T) -> Result<T> {
        if self.stale.load(Ordering::Acquire) {
            drop(Box::pin(self.settle()).await?);
        }
        Ok(read(&self.state.read()))
    }

    /// Commits the edit that `decide` makes of the current state.
    pub async fn change<T>(&self, decide: impl FnOnce(&State) -> Result<(Edit, T), Refusal>) -> Result<T> {
        let _changing = self.settle().await?;
        let (edit, outcome) = decide(&self.state.read())?;
        let mut last_id = self.state.read().last_id;
        let mut transaction = self.map.lock(layout::CATALOG).await?;
        match &edit {
            Edit::PutAccount(account) => {
                last_id = last_id.max(account.id.0);
                transaction.put(layout::account(account.id), plain(&**account));
            }
            Edit::PutBucket(bucket) => {
                last_id = last_id.max(bucket.id.0);
                transaction.put(layout::bucket(&bucket.name), plain(&**bucket));
            }
            Edit::RemoveBucket(bucket) => transaction.delete(layout::bucket(&bucket.name)),
        }
        transaction.put(Bytes::from_static(layout::LAST_ID), plain(&LastId(last_id)));

        let doubt = Doubt(&self.stale);
        transaction.commit().await?;
        std::mem::forget(doubt);

        let mut state = self.state.write();
        state.last_id = last_id;
        state.apply(edit);
        Ok(outcome)
    }

    /// Holds off other changes, with the memory equal to the map.
    async fn settle(&self) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let changing = self.changing.lock().await;
        if self.stale.load(Ordering::Acquire) {
            // The lock waits for a commit that its caller has left behind.
            let transaction = self.map.lock(layout::CATALOG).await?;
            let state = State::load(transaction.view()).await?;
            *self.state.write() = state;
            self.stale.store(false, Ordering::Release);
        }
        Ok(changing)
    }
}

/// A value that has no data and counts for nothing.
pub fn plain(record: &impl Record) -> Value {
    Value { bytes: record.encode().into(), ..Value::default() }
}
