//! Giving the cluster back the keys of an export.

use std::sync::Arc;

use onefold_reduce::Secret;

use super::named::check_room;
use super::order::Verdict;
use super::{Backup, Canvass, KeyFault, KeyState, Keyring, NamedKey};
use crate::catalog::{Edit, State};
use crate::{Objects, Result};

impl Objects {
    /// Adds what the cluster lacks, and takes nothing away. A master key from off the disks stays off them.
    pub(super) async fn import(&self, backup: Backup) -> Result<Verdict<()>> {
        let given = self.ranges.given_master_keys().await.into_iter().next();
        let ring = match &given {
            // If the ring is lost, the export's master key may be one that was retired for a reason.
            Some(given) if *given != backup.master => Some(self.current_keyring().await?),
            _ => self.ranges.fresh(|state| state.keys.ring.clone()).await?,
        };
        let is_master = ring.as_ref().is_none_or(|ring| ring.master_id == backup.master.id());
        if is_master && !ring.as_ref().map_or(backup.on_disks, |ring| ring.master.is_some()) {
            let canvass = Canvass { import: Some(backup.master.clone()), ..Canvass::default() };
            self.ranges.canvass(&canvass).await;
        }
        let verdict = match ring.as_deref() {
            None => self.put_ring(None, &backup.master, &backup.data_keys, &backup).await?,
            Some(ring) => match self.ranges.master_key(ring).await {
                Ok(master) => self.extend_ring(ring, &master, &backup).await?,
                Err(_) => self.rebuild_ring(ring, given, &backup).await?,
            },
        };
        if verdict.is_err() {
            return Ok(verdict);
        }
        let decide = |state: &State| {
            let restored: Result<Vec<_>, _> = backup.named.iter().map(|key| restore(state, key)).collect();
            Ok((restored?.into_iter().flatten().map(Arc::new).map(Edit::PutNamedKey).collect(), Ok(())))
        };
        self.ranges.change_catalog(decide).await
    }

    /// No data key goes under a master key that it was made to be safe from.
    async fn extend_ring(&self, ring: &Keyring, master: &Secret, backup: &Backup) -> Result<Verdict<()>> {
        let current = self.ranges.data_keys(ring).await?;
        let missing: Vec<_> = backup.data_keys.iter().filter(|key| !current.contains(key)).cloned().collect();
        if missing.is_empty() {
            return Ok(Ok(()));
        }
        if ring.master.is_some() && !backup.on_disks {
            return Ok(Err(
                "the export's master key was off the disks, and the cluster's is on them: start \
                 every access node with a new one, and run `nodectl secrets rotate` first"
                    .into(),
            ));
        }
        if current.last().is_some_and(|newest| backup.data_keys.contains(newest))
            && missing.last() == backup.data_keys.last()
        {
            return Ok(Err("the cluster has gone back to a data key that the export had retired: run \
                 `nodectl secrets rotate --new-data-key` first"
                .into()));
        }
        self.put_ring(Some(ring), master, &[missing, current].concat(), backup).await
    }

    /// For a ring whose master key is lost, from an export that has all its data keys.
    async fn rebuild_ring(
        &self,
        ring: &Keyring,
        given: Option<Secret>,
        backup: &Backup,
    ) -> Result<Verdict<()>> {
        let (has, wanted) = (backup.master.id(), ring.master_id);
        let refuse = |why: &str| {
            Ok(Err(format!(
                "the export has master key {has:016x}, and the cluster needs {wanted:016x}; {why}"
            )))
        };
        if !ring.data_keys.iter().all(|(id, _)| backup.data_keys.iter().any(|key| key.id() == *id)) {
            return refuse("a data key is newer than the export");
        }
        let answers = self.ranges.canvass(&Canvass::default()).await;
        if let Some((node, _)) = answers.iter().find(|(_, ids)| ids.contains(&wanted)) {
            return refuse(&format!("{node} has that, so copy it from there"));
        }
        let Some(master) = given else { return refuse("to replace that, give every access node a new one") };
        if let Err(why) = self.check_given_to_all(&master).await {
            return refuse(&why);
        }
        self.put_ring(Some(ring), &master, &backup.data_keys, backup).await
    }

    async fn put_ring(
        &self,
        old: Option<&Keyring>,
        master: &Secret,
        keys: &[Secret],
        backup: &Backup,
    ) -> Result<Verdict<()>> {
        let on_disks = old.map_or(backup.on_disks, |old| old.master.is_some());
        let new = Keyring::new(old, master, on_disks, keys, &self.env.random);
        self.replace_ring(old, Keyring { makes_unknown: new.makes_unknown && backup.makes_unknown, ..new })
            .await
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
