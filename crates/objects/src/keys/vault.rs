//! The keys that one access node has in memory: master keys from off the disks, and what they have unwrapped.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use onefold_env::{Cache, cache};
use onefold_reduce::{Cipher, Secret};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{AccountKey, KeyFault, Keyring};
use crate::catalog::State;
use crate::ranges::Ranges;
use crate::{Objects, Result};

const CACHED_CIPHERS: usize = 256;

/// The master keys that the operator gives a node, the preferred one first. It is asked each time that one is
/// needed, and may read a file.
pub type MasterKeys = Arc<dyn Fn() -> Vec<Secret> + Send + Sync>;

pub struct Vault {
    given: OnceLock<MasterKeys>,
    imported: Mutex<Option<Secret>>,
    data_keys: Mutex<BTreeMap<u64, Secret>>,
    managed: Cache<AccountKey, Arc<Cipher>>,
}

impl Default for Vault {
    fn default() -> Self {
        let (given, imported, data_keys) = Default::default();
        Self { given, imported, data_keys, managed: cache(CACHED_CIPHERS) }
    }
}

/// Asks a node for the ids of its master keys.
#[derive(Default, Serialize, Deserialize)]
pub struct Canvass {
    /// It first brings its cache of the catalog up to date.
    pub catch_up: bool,
    /// It keeps this one until it stops.
    pub import: Option<Secret>,
}

impl Ranges {
    pub async fn answer_canvass(&self, canvass: &Canvass) -> Result<Vec<u64>> {
        if let Some(master) = &canvass.import {
            *self.vault.imported.lock() = Some(master.clone());
        }
        if canvass.catch_up {
            self.catch_up().await?;
        }
        Ok(self.master_keys().await.iter().map(Secret::id).collect())
    }

    pub(super) async fn given_master_keys(&self) -> Vec<Secret> {
        let Some(given) = self.vault.given.get().cloned() else { return Vec::new() };
        self.env.io.run(move || given()).await
    }

    async fn master_keys(&self) -> Vec<Secret> {
        let mut keys = self.given_master_keys().await;
        keys.extend(self.vault.imported.lock().clone());
        keys
    }

    pub(super) async fn master_key(&self, ring: &Keyring) -> Result<Secret, KeyFault> {
        if let Some(master) = &ring.master {
            return Ok(master.clone());
        }
        let mut keys = self.master_keys().await.into_iter();
        keys.find(|key| key.id() == ring.master_id).ok_or(KeyFault::NoMasterKey(ring.master_id))
    }

    /// In the ring's order.
    pub(super) async fn data_keys(&self, ring: &Keyring) -> Result<Vec<Secret>, KeyFault> {
        let known = ring.data_keys.iter().map(|(id, _)| self.vault.data_keys.lock().get(id).cloned());
        if let Some(keys) = known.collect() {
            return Ok(keys);
        }
        let keys = ring.unwrap_with(&self.master_key(ring).await?)?;
        self.vault.data_keys.lock().extend(keys.iter().map(|key| (key.id(), key.clone())));
        Ok(keys)
    }

    pub(super) async fn account_secret(&self, key: AccountKey) -> Result<Secret> {
        let known = self.vault.data_keys.lock().get(&key.data_key).cloned();
        let data_key = match known {
            Some(data_key) => data_key,
            None => Box::pin(self.unwrap_data_key(key.data_key)).await?,
        };
        let guest = key.guest.map(u64::to_be_bytes);
        Ok(data_key.derive("account", &[&key.account.0.to_be_bytes(), guest.as_slice().as_flattened()]))
    }

    async fn unwrap_data_key(&self, id: u64) -> Result<Secret> {
        let ring = self.fresh(|state: &State| state.keys.ring.clone()).await?.ok_or(KeyFault::Lost)?;
        let at = ring.data_keys.iter().position(|(known, _)| *known == id).ok_or(KeyFault::Lost)?;
        Ok(self.data_keys(&ring).await?.swap_remove(at))
    }

    /// The account's cipher for SSE-S3.
    pub(super) async fn managed_cipher(&self, key: AccountKey) -> Result<Arc<Cipher>> {
        if let Some(cipher) = self.vault.managed.get(&key) {
            return Ok(cipher);
        }
        let cipher = Arc::new(Cipher::new(&self.account_secret(key).await?.derive("managed", &[])));
        self.vault.managed.insert(key, cipher.clone());
        Ok(cipher)
    }
}

impl Keyring {
    pub(super) fn unwrap_with(&self, master: &Secret) -> Result<Vec<Secret>, KeyFault> {
        let keys: Option<_> = self.data_keys.iter().map(|(_, wrapped)| master.unwrap(wrapped)).collect();
        keys.ok_or(KeyFault::NoMasterKey(self.master_id))
    }
}

impl Objects {
    /// Call it once, before any request is served.
    pub fn give_master_keys(&self, keys: MasterKeys) {
        self.ranges.vault.given.get_or_init(|| keys);
    }

    /// The cached ring, or a new one if the cluster has none: under this node's master key if it was given one.
    pub(super) async fn keyring(&self) -> Result<Arc<Keyring>> {
        match self.ranges.catalog.read(|state| state.keys.ring.clone()) {
            Some(ring) => Ok(ring),
            None => Box::pin(self.current_keyring()).await,
        }
    }

    pub(super) async fn current_keyring(&self) -> Result<Arc<Keyring>> {
        let (given, random) = (self.ranges.given_master_keys().await.into_iter().next(), &self.env.random);
        let decide = |state: &State| {
            if let Some(ring) = &state.keys.ring {
                return Ok((Vec::new(), ring.clone()));
            }
            // A key file that cannot be read just now is no reason to put a master key on the disks.
            let master = match (given.clone(), self.ranges.vault.given.get()) {
                (Some(master), _) => master,
                (None, Some(_)) => return Err(KeyFault::NoKeyGiven.into()),
                (None, None) => Secret(random.bytes()),
            };
            let ring = Keyring::new(None, &master, given.is_none(), &[Secret(random.bytes())], random);
            Ok((vec![ring.clone().put()], ring.into()))
        };
        self.ranges.change_catalog(decide).await
    }

    /// For the start of a node. With a given master key, a cluster that has none yet takes that one. It fails if
    /// the node cannot serve encrypted objects, and tells whether the given key is not yet in use.
    pub async fn check_master_key(&self) -> Result<bool> {
        let is_given = self.ranges.vault.given.get().is_some();
        let ring = match is_given {
            true => Some(self.current_keyring().await?),
            false => self.ranges.fresh(|state| state.keys.ring.clone()).await?,
        };
        let Some(ring) = ring else { return Ok(false) };
        self.ranges.data_keys(&ring).await?;
        Ok(is_given && ring.master.is_some())
    }
}
