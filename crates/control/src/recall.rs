//! What a node's disks remember, before anything is written to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use onefold_block::DiskId;
use onefold_block::record::Record;
use onefold_disk::LocalDisk;

use crate::raft::Saved;
use crate::register::Salvage;
use crate::{JoinError, Register, RegisterError, State};

pub struct Recollection {
    pub(crate) saved: Saved,
    /// The disks of the register, and how many of them are here.
    pub members: BTreeSet<DiskId>,
    pub present: usize,
    /// The operator has run `onefold recover` since the last start.
    pub(crate) has_word: bool,
}

impl Recollection {
    /// The latest on these disks, though missing ones may hold a later. None if the node never had a seat.
    pub fn of(disks: &[LocalDisk]) -> Result<Option<Self>, JoinError> {
        let Some(Salvage { value, members, present, has_word }) = Register::salvage(disks)? else {
            return Ok(None);
        };
        Ok(Some(Self { saved: Saved::decode(&value)?, members, present, has_word }))
    }

    /// Whether the disks still hold all that the node promised as a voter.
    pub fn is_whole(&self) -> bool {
        2 * self.present > self.members.len()
    }

    /// The newest of the snapshot, the log and the last state seen.
    pub fn state(&self) -> Arc<State> {
        self.saved.newest()
    }

    pub fn is_only_voter(&self) -> bool {
        self.saved.seen.is_only_voter(self.saved.voter.node)
    }

    /// The paths whose last disk `state` has retired, and where each was mounted.
    pub fn retired(&self, state: &State) -> BTreeMap<String, String> {
        let retired = self.saved.notes.places.iter().filter(|(_, (disk, _))| state.retired.contains(disk));
        retired.map(|(path, (_, mount))| (path.clone(), mount.clone())).collect()
    }

    pub fn check_not_removed(&self, state: &State) -> Result<(), JoinError> {
        if self.saved.is_removed_in(state) { Err(JoinError::Removed) } else { Ok(()) }
    }

    /// With too few disks, only other voters or the operator can vouch that nothing later is missed.
    pub(crate) fn check_can_start(&self) -> Result<(), JoinError> {
        self.check_not_removed(&self.saved.seen)?;
        if self.is_whole() || self.has_word || !self.is_only_voter() {
            return Ok(());
        }
        Err(RegisterError::Minority { present: self.present, members: self.members.len() }.into())
    }
}
