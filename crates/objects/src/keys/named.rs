//! The life of a named key: made, disabled, enabled, destroyed.

use std::collections::BTreeSet;
use std::sync::Arc;

use onefold_reduce::Secret;
use serde::{Deserialize, Serialize};

use super::encryption::Origin;
use super::order::Verdict;
use super::{KeyFault, KeyName, KeyState, Keyring, NamedKey};
use crate::catalog::{Edit, State};
use crate::layout::{Place, Space};
use crate::{AccountId, BucketId, Error, Object, Objects, Refusal, Result, Timestamp};

/// Every key is held in memory, so there must be a bound.
const KEYS_PER_ACCOUNT: usize = 1000;
const LONGEST_NAME: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct NamedKeyInfo {
    pub account: String,
    pub name: String,
    pub created: Timestamp,
    pub state: KeyState,
}

pub(super) fn describe(state: &State, key: &NamedKey) -> NamedKeyInfo {
    let account = state.accounts.get(&key.account).map_or(key.account.to_string(), |it| it.name.clone());
    NamedKeyInfo { account, name: key.name.clone(), created: key.created, state: key.state }
}

pub(super) fn check_room(state: &State, account: AccountId, name: &str) -> Result<(), KeyFault> {
    if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(KeyFault::BadName);
    }
    let is_full = state.keys.named.get(&account).is_some_and(|keys| keys.len() >= KEYS_PER_ACCOUNT);
    if is_full { Err(KeyFault::TooManyNames) } else { Ok(()) }
}

fn locking_buckets(state: &State) -> BTreeSet<BucketId> {
    state.buckets.values().filter(|bucket| bucket.object_lock).map(|bucket| bucket.id).collect()
}

impl Objects {
    pub(super) async fn key_to_write(
        &self,
        account: AccountId,
        name: &str,
        by_owner: bool,
    ) -> Result<Arc<NamedKey>> {
        if let Ok(key) = self.ranges.catalog.read(|state| state.keys.usable(account, name).cloned()) {
            return Ok(key);
        }
        let decide = |state: &State| {
            self.check_caller(state)?;
            let makes_unknown = by_owner && state.keys.ring.as_ref().is_some_and(|ring| ring.makes_unknown);
            match state.keys.usable(account, name) {
                Err(KeyFault::Unknown) if makes_unknown || name == KeyName::DEFAULT => {
                    self.new_key(state, account, name)
                }
                found => Ok((Vec::new(), found?.clone())),
            }
        };
        Box::pin(self.keyring()).await?;
        Box::pin(self.ranges.change_catalog(decide)).await
    }

    pub(super) async fn create_key(&self, account: AccountId, name: &str) -> Result<()> {
        self.keyring().await?;
        let decide = |state: &State| match state.keys.named(account, name) {
            Ok(_) => Err(KeyFault::NameTaken.into()),
            Err(_) => self.new_key(state, account, name),
        };
        self.ranges.change_catalog(decide).await.map(drop)
    }

    fn new_key(
        &self,
        state: &State,
        account: AccountId,
        name: &str,
    ) -> Result<(Vec<Edit>, Arc<NamedKey>), Refusal> {
        check_room(state, account, name)?;
        let ring = state.keys.ring.as_deref().ok_or(KeyFault::Lost)?;
        let key = Arc::new(NamedKey {
            account,
            name: name.into(),
            created: Timestamp::now(&self.env),
            state: KeyState::Enabled,
            material: vec![Secret(self.env.random.bytes())],
        });
        let ring = Keyring { changes: ring.changes + 1, ..ring.clone() };
        Ok((vec![ring.put(), Edit::PutNamedKey(key.clone())], key))
    }

    /// Once a disabling has returned, nothing more is stored or opened under the key.
    pub(super) async fn enable_key(&self, account: AccountId, name: &str, enabled: bool) -> Result<()> {
        let decide = |state: &State| {
            let key = state.keys.named(account, name)?;
            let state = match (key.state, enabled) {
                (KeyState::Destroyed, _) => return Err(KeyFault::Destroyed.into()),
                (KeyState::Enabled, true) | (KeyState::Disabled(_), false) => return Ok((Vec::new(), ())),
                (_, true) => KeyState::Enabled,
                (_, false) => KeyState::Disabled(state.version),
            };
            Ok((vec![Edit::PutNamedKey(NamedKey { state, ..NamedKey::clone(key) }.into())], ()))
        };
        self.ranges.change_catalog(decide).await
    }

    /// It is refused while a bucket with Object Lock has any version under the key, since that could be locked
    /// at any moment. So neither a clock nor a race with a new lock comes into it.
    pub(super) async fn destroy_key(&self, account: AccountId, name: &str) -> Result<Verdict<()>> {
        let read = |state: &State| {
            Ok::<_, KeyFault>((state.keys.named(account, name)?.clone(), locking_buckets(state)))
        };
        let (key, buckets) = self.ranges.fresh(read).await??;
        match key.state {
            KeyState::Enabled => return Ok(Err("the key is in use: run `nodectl kms disable` first".into())),
            KeyState::Destroyed => return Ok(Ok(())),
            KeyState::Disabled(_) => {}
        }
        if let Some(path) = self.find_version_under(&key, &buckets).await? {
            return Ok(Err(format!(
                "{path:?} has a version under this key, in a bucket with Object Lock; delete such versions first"
            )));
        }
        let decide = |state: &State| {
            if *state.keys.named(account, name)? != key || !locking_buckets(state).is_subset(&buckets) {
                return Ok((Vec::new(), Err("the key or a bucket was changed meanwhile; try again".into())));
            }
            let gone = NamedKey { state: KeyState::Destroyed, material: Vec::new(), ..NamedKey::clone(&key) };
            Ok((vec![Edit::PutNamedKey(gone.into())], Ok(())))
        };
        self.ranges.change_catalog(decide).await
    }

    async fn find_version_under(
        &self,
        key: &NamedKey,
        buckets: &BTreeSet<BucketId>,
    ) -> Result<Option<String>, Error> {
        if buckets.is_empty() {
            return Ok(None);
        }
        let is_under = |origin: Origin| match origin {
            Origin::Named(used, name) => used.account == key.account && name.name == key.name,
            Origin::Managed(_) | Origin::Customer { .. } => false,
        };
        let inventory = self.inventory().await?;
        for bucket in buckets {
            for mut entries in inventory.scan(Space::objects(*bucket).span()) {
                while let Some((entry, value)) = entries.next().await? {
                    let place = Place::new(entry)?;
                    if place.is_version()
                        && let Some(encryption) = Object::from_value(value)?.details.description.encryption
                        && is_under(encryption.origin)
                    {
                        let name = inventory.buckets.get(bucket).map_or("", String::as_str);
                        return Ok(Some(format!("{name}/{}", String::from_utf8_lossy(&place.key()))));
                    }
                }
            }
        }
        Ok(inventory.confirm().await.map(|()| None)?)
    }
}
