//! The catalog in memory, and the edits that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use onefold_block::Error;
use onefold_block::record::Record;
use serde::{Deserialize, Serialize};

use super::stored::Write;
use crate::keys::{Keyring, NamedKey, StoredKeys};
use crate::{Account, AccountId, Bucket, BucketId, Refusal, Result, layout};

/// The last id given to an account or a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastId(pub u64);

impl Record for LastId {
    const NAME: &'static str = "the id counter";
    const VERSION: u8 = 1;
}

/// How far the deletion of a bucket has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deletion {
    /// No node sends it an update. The number tells one closing from the next.
    Closed(u64),
    /// Its name is free. Unfinished uploads may remain under its id.
    Removed,
}

impl Record for Deletion {
    const NAME: &'static str = "a bucket's deletion";
    const VERSION: u8 = 1;
}

pub enum Edit {
    Issue(LastId),
    PutAccount(Arc<Account>),
    RemoveAccount(AccountId),
    PutBucket(Arc<Bucket>),
    RemoveBucket(Arc<Bucket>),
    SetDeletion(BucketId, Option<Deletion>),
    PutKeyring(Arc<Keyring>),
    PutNamedKey(Arc<NamedKey>),
}

impl Edit {
    pub(super) fn write(&self) -> Write {
        let (key, value) = match self {
            Self::Issue(last) => (Bytes::from_static(layout::LAST_ID), Some(last.encode())),
            Self::PutAccount(account) => (layout::account(account.id), Some(account.encode())),
            Self::RemoveAccount(id) => (layout::account(*id), None),
            Self::PutBucket(bucket) => (layout::bucket(&bucket.name), Some(bucket.encode())),
            Self::RemoveBucket(bucket) => (layout::bucket(&bucket.name), None),
            Self::SetDeletion(id, deletion) => (layout::deletion(*id), deletion.as_ref().map(Record::encode)),
            Self::PutKeyring(ring) => (Bytes::from_static(layout::KEYRING), Some(ring.encode())),
            Self::PutNamedKey(key) => (layout::named_key(key.account, &key.name), Some(key.encode())),
        };
        (key, value.map(Bytes::from))
    }
}

#[derive(Default)]
pub struct State {
    pub version: u64,
    last_id: u64,
    pub accounts: BTreeMap<AccountId, Arc<Account>>,
    pub by_access_key: BTreeMap<String, Arc<Account>>,
    pub buckets: BTreeMap<String, Arc<Bucket>>,
    deletions: BTreeMap<BucketId, Deletion>,
    pub keys: StoredKeys,
}

impl State {
    pub fn next_id(&self) -> u64 {
        self.last_id.max(AccountId::ROOT.0) + 1
    }

    /// By its name or its id.
    pub fn account(&self, name: &str) -> Option<&Arc<Account>> {
        match AccountId::parse(name) {
            Some(id) => self.accounts.get(&id),
            None => self.accounts.values().find(|account| account.name == name),
        }
    }

    pub fn bucket(&self, name: &str) -> Result<Arc<Bucket>, Refusal> {
        self.buckets.get(name).cloned().ok_or(Refusal::NoSuchBucket)
    }

    pub fn buckets_of(&self, owner: AccountId) -> impl Iterator<Item = &Arc<Bucket>> {
        self.buckets.values().filter(move |bucket| bucket.owner == owner)
    }

    pub fn deletion(&self, id: BucketId) -> Option<Deletion> {
        self.deletions.get(&id).copied()
    }

    pub fn removed_buckets(&self) -> Vec<BucketId> {
        self.deletions.iter().filter(|(_, it)| **it == Deletion::Removed).map(|(&id, _)| id).collect()
    }

    /// What would store its accounts, buckets and keys again.
    pub(super) fn writes(&self) -> Vec<Write> {
        let accounts = self.accounts.values().cloned().map(Edit::PutAccount);
        let buckets = self.buckets.values().cloned().map(Edit::PutBucket);
        let deletions = self.deletions.iter().map(|(&id, &stage)| Edit::SetDeletion(id, Some(stage)));
        accounts.chain(buckets).chain(deletions).chain(self.keys.edits()).map(|edit| edit.write()).collect()
    }

    /// Moves on to the next version. Applying a write again changes nothing.
    pub(super) fn advance(&mut self, writes: &[Write]) -> Result<()> {
        writes.iter().try_for_each(|(key, value)| self.apply(key, value.as_deref()))?;
        self.version += 1;
        Ok(())
    }

    fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        let unknown = || Error::Damaged("the catalog has an entry of an unknown kind".into());
        let (kind, name) = key.split_at_checked(layout::ACCOUNTS.len()).ok_or_else(unknown)?;
        let id = || name.try_into().map(u64::from_be_bytes).map_err(|_| unknown());
        match (kind, value) {
            (layout::LAST_ID, Some(value)) => self.last_id = LastId::decode(value)?.0,
            (layout::ACCOUNTS, Some(value)) => self.put_account(Account::decode(value)?.into()),
            (layout::ACCOUNTS, None) => self.remove_account(AccountId(id()?)),
            (layout::BUCKETS, Some(value)) => {
                let bucket = Bucket::decode(value)?;
                self.buckets.insert(bucket.name.clone(), bucket.into());
            }
            (layout::BUCKETS, None) => drop(self.buckets.remove(&*String::from_utf8_lossy(name))),
            (layout::DELETIONS, Some(value)) => {
                self.deletions.insert(BucketId(id()?), Deletion::decode(value)?);
            }
            (layout::DELETIONS, None) => drop(self.deletions.remove(&BucketId(id()?))),
            (layout::KEYRING, Some(value)) => self.keys.ring = Some(Keyring::decode(value)?.into()),
            (layout::NAMED_KEYS, Some(value)) => self.keys.put_named(NamedKey::decode(value)?),
            _ => return Err(unknown()),
        }
        Ok(())
    }

    fn put_account(&mut self, account: Arc<Account>) {
        self.remove_account(account.id);
        let keys = account.keys.iter().map(|key| (key.pair.access_key.clone(), account.clone()));
        self.by_access_key.extend(keys);
        self.accounts.insert(account.id, account);
    }

    fn remove_account(&mut self, id: AccountId) {
        if self.accounts.remove(&id).is_some() {
            self.by_access_key.retain(|_, holder| holder.id != id);
        }
    }
}
