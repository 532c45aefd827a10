//! How far the stored runs have caught up with the map, and what may be claimed of them.

use std::collections::BTreeSet;

use onefold_block::{DiskId, Error, Result};
use onefold_derrick::Survives;
use serde::{Deserialize, Serialize};

use crate::{Cohorts, State};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    /// Rises whenever some run may need repair, moving or indexing.
    pub wanted: u64,
    /// The value of `wanted` at the start of the last survey that left nothing to do.
    pub done: u64,
    /// The value of `wanted` when the dedup index last lost entries, and when it last began to be filled.
    pub index_emptied: u64,
    pub indexed: u64,
    /// The number of the state that began the latest survey.
    pub term: u64,
    pub repair: Repair,
    /// What every acknowledged run and the voters survive while all disks that are not vacated are up.
    pub survives: Survives,
    pub(crate) cohorts: Cohorts,
    /// More disks were lost at once than some run was coded for.
    pub lost_data: bool,
    /// Disks lost since the last survey, beyond what `survives` allowed.
    pub overrun: bool,
}

/// The progress of a survey. Bytes are those of the runs, before parity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    pub done_bytes: u64,
    pub total_bytes: u64,
    /// What is left of those that survive less than the map would have them.
    pub exposed_bytes: u64,
    pub seconds_left: Option<u64>,
    /// Why the last attempt left something undone.
    pub held_up: Option<Error>,
}

/// One walk over the runs, under one version of the map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub term: u64,
    pub version: u64,
    pub wanted: u64,
    /// The disks that were down at its start. It neither counts on them nor touches them.
    pub absent: BTreeSet<DiskId>,
}

/// How a survey that ran to its end has left things.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Residue {
    /// Runs that are lost, or whose writes are under way or were cut short.
    pub undecodable: u64,
    /// The disks that hold such runs, or garbage, away from their groups.
    pub littered: BTreeSet<DiskId>,
    /// Whether it filled the dedup index.
    pub indexed: bool,
}

impl State {
    pub(crate) fn want_index(&mut self) {
        self.upkeep.wanted += 1;
        self.upkeep.index_emptied = self.upkeep.wanted;
    }

    pub(crate) fn note_repair(&mut self, term: u64, repair: Repair) -> Result<()> {
        (term == self.upkeep.term).then(|| self.upkeep.repair = repair).ok_or(Error::Deposed)
    }

    /// The most that a survey can claim.
    pub fn attainable(&self) -> Survives {
        self.map.survives().least(self.possible())
    }

    pub(crate) fn surveyed(&mut self, survey: Survey, residue: Residue) {
        let (Survey { term, version, wanted, absent }, Residue { undecodable, littered, indexed }) =
            (survey, residue);
        drop(self.note_repair(term, Repair::default()));
        self.upkeep.done = self.upkeep.done.max(wanted);
        self.upkeep.indexed = self.upkeep.indexed.max(if indexed { wanted } else { 0 });
        if version != self.map.version {
            return;
        }
        self.map.is_surveyed = true;
        if !self.outlives(&absent) {
            // Some runs may be whole again once these disks are back, unless the operator has given them up.
            let needed = &absent - &self.map.vacated;
            if !needed.iter().all(|&disk| self.is_gone(disk)) {
                return;
            }
            let is_accepted = |disk| self.losses.dead.get(disk) == Some(&true);
            self.upkeep.lost_data |= !needed.iter().all(is_accepted);
        }
        // Within what was to be survived, such a run is a write that a crash cut short.
        self.upkeep.lost_data |= std::mem::take(&mut self.upkeep.overrun) && undecodable > 0;
        let former = self.map.former.clone();
        let may_hold = |disk: &DiskId| {
            (absent.contains(disk) || littered.contains(disk)) && self.disks.contains_key(disk)
        };
        self.map.set_former(|position| former.at(position).filter(may_hold).collect());
        self.map.vacated = self.disks.keys().copied().filter(|&disk| !self.map.uses(disk)).collect();
        self.disks.values_mut().for_each(|disk| disk.refilling = false);
        if wanted == self.upkeep.wanted {
            self.upkeep.survives = self.attainable();
            self.upkeep.cohorts = self.regular_cohort();
            self.limit_claim_to_voters();
        }
    }
}
