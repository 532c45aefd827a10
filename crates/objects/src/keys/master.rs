//! Rotating the master key, and saving what a disaster must not take.

use onefold_reduce::Secret;
use serde::{Deserialize, Serialize};

use super::order::Verdict;
use super::{KeyFault, Keyring, NamedKey};
use crate::catalog::State;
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
        if master.id() == ring.master_id {
            return Ok(Err(match ring.master {
                Some(_) => "the node was given the master key that is on the disks: make a new one".into(),
                None => "the node's first master key is the one in use: put a new one before it".into(),
            }));
        }
        if !on_disks && let Err(why) = self.check_given_to_all(&master).await {
            return Ok(Err(why));
        }
        // Old copies of the ring may lie on the disks for long, and must not open what is written from now on.
        if rotation.new_data_key || (ring.master.is_some() && !on_disks) {
            keys.push(Secret(random.bytes()));
        }
        self.replace_ring(Some(&ring), Keyring::new(Some(&ring), &master, on_disks, &keys, random)).await
    }

    pub(super) async fn check_given_to_all(&self, master: &Secret) -> Verdict<()> {
        match &self.nodes_lacking(master.id()).await[..] {
            [] => Ok(()),
            lacking => Err(format!("give the new master key to {} first", lacking.join(", "))),
        }
    }

    pub(super) async fn replace_ring(&self, old: Option<&Keyring>, new: Keyring) -> Result<Verdict<()>> {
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
}
