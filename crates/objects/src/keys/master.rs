//! Rotating the master key, and saving and restoring what a disaster must not take.

use std::sync::Arc;

use onefold_reduce::Secret;
use serde::{Deserialize, Serialize};

use super::named::check_room;
use super::order::Verdict;
use super::{Canvass, KeyFault, KeyState, Keyring, NamedKey};
use crate::catalog::{Edit, State};
use crate::{Objects, Result};

const MOST_DATA_KEYS: usize = 64;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Rotation {
    /// The cluster holds the new master key, even if this node was given one.
    pub on_disks: bool,
    /// New objects get a new data key, as they always do when the master key leaves the disks.
    pub new_data_key: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Backup {
    /// How many of the keyring's changes it has.
    pub changes: u64,
    pub master: Secret,
    pub on_disks: bool,
    pub makes_unknown: bool,
    pub data_keys: Vec<Secret>,
    pub named: Vec<NamedKey>,
}

impl Objects {
    /// Wraps the data keys under the first master key that this node was given, or else under a new one.
    pub(super) async fn rotate(&self, rotation: Rotation) -> Result<Verdict<()>> {
        let (ring, random) = (self.current_keyring().await?, &self.env.random);
        let mut keys = self.ranges.data_keys(&ring).await?;
        let given = self.ranges.given_master_keys().await.into_iter().next().filter(|_| !rotation.on_disks);
        let (master, on_disks) = match given {
            Some(master) => (master, false),
            None if rotation.on_disks || ring.master.is_some() => (Secret(random.bytes()), true),
            None => return Ok(Err("this node was given no master key to rotate to".into())),
        };
        if !on_disks {
            if ring.master.as_ref() == Some(&master) {
                return Ok(Err(
                    "the node was given the master key that is on the disks: make a new one".into()
                ));
            }
            let lacking = self.nodes_lacking(master.id()).await;
            if !lacking.is_empty() {
                return Ok(Err(format!("give the new master key to {} first", lacking.join(", "))));
            }
        }
        // Old copies of the ring may lie on the disks for long, and must not open what is written from now on.
        if rotation.new_data_key || (ring.master.is_some() && !on_disks) {
            keys.push(Secret(random.bytes()));
        } else if master.id() == ring.master_id {
            return Ok(Err("the node's first master key is the one in use: put a new one before it".into()));
        }
        self.replace_ring(Some(&ring), Keyring::new(Some(&ring), &master, on_disks, &keys, random)).await
    }

    async fn replace_ring(&self, old: Option<&Keyring>, new: Keyring) -> Result<Verdict<()>> {
        if new.data_keys.len() > MOST_DATA_KEYS {
            return Err(KeyFault::TooManyDataKeys.into());
        }
        let decide = |state: &State| match state.keys.ring.as_deref() == old {
            true => Ok((vec![new.clone().put()], Ok(()))),
            false => Ok((Vec::new(), Err("the keys were changed meanwhile; try again".into()))),
        };
        let verdict = self.ranges.change_catalog(decide).await?;
        self.spread_catalog().await;
        Ok(verdict)
    }

    pub(super) async fn edit_ring(&self, edit: impl Fn(&mut Keyring)) -> Result<()> {
        self.keyring().await?;
        let decide = |state: &State| {
            let mut ring = Keyring::clone(state.keys.ring.as_ref().ok_or(KeyFault::Lost)?);
            edit(&mut ring);
            Ok((vec![ring.put()], ()))
        };
        self.ranges.change_catalog(decide).await
    }

    pub(super) async fn export(&self) -> Result<Backup> {
        let ring = self.current_keyring().await?;
        // Read later, these have at least the changes that the ring counts.
        let named =
            self.ranges.catalog.read(|it| it.keys.all_named().map(|key| NamedKey::clone(key)).collect());
        Ok(Backup {
            changes: ring.changes,
            master: self.ranges.master_key(&ring).await?,
            on_disks: ring.master.is_some(),
            makes_unknown: ring.makes_unknown,
            data_keys: self.ranges.data_keys(&ring).await?,
            named,
        })
    }

    /// Adds what the cluster lacks, and takes nothing away. A master key from off the disks stays off them.
    pub(super) async fn import(&self, backup: Backup) -> Result<Verdict<()>> {
        let ring = self.ranges.fresh(|state| state.keys.ring.clone()).await?;
        let is_master = ring.as_ref().is_none_or(|ring| ring.master_id == backup.master.id());
        if is_master && !ring.as_ref().map_or(backup.on_disks, |ring| ring.master.is_some()) {
            let canvass = Canvass { import: Some(backup.master.clone()), ..Canvass::default() };
            self.ranges.canvass(&canvass).await;
        }
        let (master, on_disks, current) = match &ring {
            None => (backup.master.clone(), backup.on_disks, Vec::new()),
            Some(ring) => match self.ranges.master_key(ring).await {
                Ok(master) => (master, ring.master.is_some(), self.ranges.data_keys(ring).await?),
                Err(_) => {
                    let (has, wanted) = (backup.master.id(), ring.master_id);
                    return Ok(Err(format!(
                        "the export has master key {has:016x}, and the cluster needs {wanted:016x}"
                    )));
                }
            },
        };
        let missing: Vec<_> = backup.data_keys.iter().filter(|key| !current.contains(key)).cloned().collect();
        if !missing.is_empty() {
            let new = Keyring::new(
                ring.as_deref(),
                &master,
                on_disks,
                &[missing, current].concat(),
                &self.env.random,
            );
            let new = Keyring { makes_unknown: new.makes_unknown && backup.makes_unknown, ..new };
            if let Err(why) = self.replace_ring(ring.as_deref(), new).await? {
                return Ok(Err(why));
            }
        }
        let decide = |state: &State| {
            let restored: Result<Vec<_>, _> = backup.named.iter().map(|key| restore(state, key)).collect();
            Ok((restored?.into_iter().flatten().map(Arc::new).map(Edit::PutNamedKey).collect(), Ok(())))
        };
        self.ranges.change_catalog(decide).await
    }
}

/// The key with what `saved` adds to it, if anything. A destroyed key stays destroyed.
fn restore(state: &State, saved: &NamedKey) -> Result<Option<NamedKey>, KeyFault> {
    let Ok(known) = state.keys.named(saved.account, &saved.name) else {
        return check_room(state, saved.account, &saved.name).map(|()| Some(saved.clone()));
    };
    let mut key = NamedKey::clone(known);
    key.material.extend(saved.material.iter().filter(|it| !known.material.contains(it)).cloned());
    Ok((key.state != KeyState::Destroyed && key != **known).then_some(key))
}
