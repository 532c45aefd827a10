//! The keys as the catalog holds them.

use std::collections::BTreeMap;
use std::sync::Arc;

use onefold_block::record::Record;
use onefold_env::Random;
use onefold_reduce::{Secret, Wrapped};
use serde::{Deserialize, Serialize};

use super::KeyFault;
use crate::catalog::Edit;
use crate::{AccountId, Timestamp};

/// All that the master key wraps is in this one record, so a rotation happens wholly or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keyring {
    pub master_id: u64,
    /// `None` if it is kept off the disks.
    pub master: Option<Secret>,
    /// With their ids. New objects are under the last.
    pub data_keys: Vec<(u64, Wrapped)>,
    /// Counts the changes that an earlier export would miss.
    pub changes: u64,
    /// Of `changes`, those that an export has.
    pub saved: u64,
    /// Whether a request that names an unknown key makes it.
    pub makes_unknown: bool,
}

impl Record for Keyring {
    const NAME: &'static str = "the keyring";
    const VERSION: u8 = 1;
}

impl Keyring {
    /// The successor of `old`.
    pub fn new(
        old: Option<&Self>,
        master: &Secret,
        on_disks: bool,
        keys: &[Secret],
        random: &Random,
    ) -> Self {
        Self {
            master_id: master.id(),
            master: on_disks.then(|| master.clone()),
            data_keys: keys.iter().map(|key| (key.id(), master.wrap(key, random.bytes()))).collect(),
            changes: old.map_or(0, |old| old.changes) + 1,
            saved: 0,
            makes_unknown: old.is_none_or(|old| old.makes_unknown),
        }
    }

    /// The data key of new objects.
    pub fn newest(&self) -> Option<u64> {
        self.data_keys.last().map(|(id, _)| *id)
    }

    /// A ring that was made anew after a loss counts its changes afresh, so the count alone does not tell.
    pub fn succeeds(&self, other: &Self) -> bool {
        let has = |id: u64| self.data_keys.iter().any(|(own, _)| *own == id);
        self.changes > other.changes && other.data_keys.iter().all(|(id, _)| has(*id))
    }

    pub fn put(self) -> Edit {
        Edit::PutKeyring(self.into())
    }
}

/// One account's share of a data key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AccountKey {
    pub(crate) data_key: u64,
    pub(crate) account: AccountId,
    /// For a writer who is not that account, and must not deduplicate against it.
    pub(crate) guest: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyState {
    Enabled,
    /// The number is the catalog's version, and tells one disabling from the next.
    Disabled(u64),
    Destroyed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedKey {
    pub account: AccountId,
    pub name: String,
    pub created: Timestamp,
    pub state: KeyState,
    /// It opens nothing without a data key. New objects are under the first; a key that was lost, made anew
    /// and then imported has a second.
    pub material: Vec<Secret>,
}

impl Record for NamedKey {
    const NAME: &'static str = "a named key";
    const VERSION: u8 = 1;
}

#[derive(Default)]
pub struct StoredKeys {
    pub ring: Option<Arc<Keyring>>,
    pub named: BTreeMap<AccountId, BTreeMap<String, Arc<NamedKey>>>,
}

impl StoredKeys {
    pub fn named(&self, account: AccountId, name: &str) -> Result<&Arc<NamedKey>, KeyFault> {
        self.named.get(&account).and_then(|keys| keys.get(name)).ok_or(KeyFault::Unknown)
    }

    pub fn usable(&self, account: AccountId, name: &str) -> Result<&Arc<NamedKey>, KeyFault> {
        let key = self.named(account, name)?;
        match key.state {
            KeyState::Enabled => Ok(key),
            KeyState::Disabled(_) => Err(KeyFault::Disabled),
            KeyState::Destroyed => Err(KeyFault::Destroyed),
        }
    }

    pub fn all_named(&self) -> impl Iterator<Item = &Arc<NamedKey>> {
        self.named.values().flat_map(BTreeMap::values)
    }

    pub fn put_named(&mut self, key: NamedKey) {
        self.named.entry(key.account).or_default().insert(key.name.clone(), key.into());
    }

    /// What would store them again.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        let named = self.all_named().cloned().map(Edit::PutNamedKey);
        self.ring.clone().map(Edit::PutKeyring).into_iter().chain(named)
    }
}
