//! Every way the state can change. Applying a change is a pure function.

use std::collections::BTreeMap;

use onefold_block::{Address, DiskId, Epoch, Error, NodeId, OwnerId, RecordNumber, Result};
use serde::{Deserialize, Serialize};

use crate::ranges::{Claim, RangeChange};
use crate::state::{DiskInfo, LogState, NodeInfo, State};
use crate::{Alteration, Cohorts, Course, Repair, Residue, Step, Survey};

/// What a node says of itself when it starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    pub node: NodeId,
    pub info: NodeInfo,
    /// The disks it could open. A new one in the place of one that is not among them replaces it.
    pub disks: Vec<(DiskId, DiskInfo)>,
    pub survive: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Also grants the next incarnation.
    Enrol(Enrolment),
    /// Reserves the log's next generation.
    ClaimLog {
        owner: OwnerId,
        claim: Claim,
    },
    /// The claimed generation has the whole log on a majority of `disks`.
    SwitchLog {
        owner: OwnerId,
        generation: u64,
        disks: Vec<DiskId>,
    },
    Checkpoint {
        owner: OwnerId,
        generation: u64,
        root: Option<Address>,
        next: RecordNumber,
    },
    Ranges(RangeChange),
    SetAdminKey([u8; 32]),
    /// It counts only if there is no admin key.
    OfferAdminKey([u8; 32]),
    WantSurvey,
    /// Runs were written with less protection than may be claimed.
    Weaken(Cohorts),
    /// Grants the next term.
    BeginSurvey,
    Surveying {
        term: u64,
        repair: Repair,
    },
    Surveyed(Survey, Residue),
    /// These two come from [`State::replan`] and [`State::vet`].
    Remap {
        version: u64,
        course: Course,
    },
    Alter {
        shape: u64,
        alteration: Alteration,
    },
    /// Asks for a cycle of garbage collection that begins after this change.
    WantCollection,
    /// It fails with `Deposed` unless the epoch is still this one.
    Collect(Epoch, Step),
    Loss(crate::Loss),
    Scrub(crate::ScrubStep),
    CountTime(u64),
}

impl State {
    /// A refused change leaves the state as it was.
    pub fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Enrol(enrolment) => self.reshape(|state| state.enrol(enrolment)),
            Change::ClaimLog { owner, claim } => self.claim_log(owner, claim)?,
            Change::Ranges(change) => self.change_ranges(change)?,
            Change::SwitchLog { disks, .. } if disks.iter().any(|disk| self.retired.contains(disk)) => {
                return Err(Error::Unavailable("a disk of the log has been removed".into()));
            }
            Change::SwitchLog { owner, generation, disks } => {
                let log = self.held_log(owner, generation)?;
                (log.generation, log.disks) = (generation, disks);
            }
            Change::Checkpoint { owner, generation, root, next } => {
                let log = self.held_log(owner, generation)?;
                // An attempt that timed out may arrive after a later one.
                if next >= log.first {
                    (log.root, log.first) = (root, next);
                }
            }
            Change::SetAdminKey(key) => {
                self.revoked_admin_keys.extend(self.admin_key.replace(key));
                self.revoked_admin_keys.retain(|revoked| *revoked != key);
            }
            Change::OfferAdminKey(key) => self.admin_key = self.admin_key.or(Some(key)),
            Change::WantSurvey => self.upkeep.wanted += 1,
            Change::Weaken(cohorts) => {
                self.upkeep.wanted += 1;
                self.admit(cohorts);
            }
            Change::BeginSurvey => self.upkeep.term = self.number + 1,
            Change::Surveying { term, repair } => self.note_repair(term, repair)?,
            Change::Surveyed(survey, residue) => self.surveyed(survey, residue),
            Change::Remap { version, course } => self.remap(version, course)?,
            Change::Alter { shape, alteration } => self.alter(shape, &alteration)?,
            Change::Loss(loss) => self.take_loss(loss)?,
            Change::Scrub(step) => self.scrub.take(step)?,
            Change::CountTime(time) => self.counted_time = Some(time),
            Change::WantCollection => self.collection.wanted += 1,
            Change::Collect(epoch, step) => self.collection.take(epoch, step)?,
        }
        self.conclude();
        Ok(())
    }

    /// Ends every change.
    pub(crate) fn conclude(&mut self) {
        self.revive_disks();
        self.retire_drained();
        self.number += 1;
    }

    fn held_log(&mut self, owner: OwnerId, generation: u64) -> Result<&mut LogState> {
        self.logs.get_mut(&owner).filter(|log| log.claimed == generation).ok_or(Error::Deposed)
    }

    fn enrol(&mut self, Enrolment { node, info, mut disks, survive }: Enrolment) {
        self.incarnation += 1;
        let shard = info.shard;
        if self.nodes.insert(node, info).and_then(|before| before.shard) != shard {
            self.want_index();
        }
        self.survive = survive.unwrap_or(self.survive);
        disks.retain(|(id, _)| !self.retired.contains(id));
        let successors = self.successors(node, &disks);
        let unknown: Vec<_> =
            disks.iter().map(|(id, _)| *id).filter(|id| !self.disks.contains_key(id)).collect();
        for (id, info) in disks {
            let succeeds = successors.values().any(|&successor| successor == id);
            let (refilling, leaving) =
                self.disks.get(&id).map_or((succeeds, false), |known| (known.refilling, known.leaving));
            self.disks.insert(id, DiskInfo { refilling, leaving, ..info });
        }
        if !successors.is_empty() {
            self.disks.retain(|disk, _| !successors.contains_key(disk));
            self.count_losses(&successors);
            self.succeed(&successors);
        }
        // A recovery may have begun from a state older than they are.
        if self.era() > 0 && !unknown.is_empty() {
            self.look_on(&unknown);
        }
    }

    /// The new disk that takes the place of each lost one: the one at its path, or any if the node has kept
    /// none of its disks.
    fn successors(&self, node: NodeId, disks: &[(DiskId, DiskInfo)]) -> BTreeMap<DiskId, DiskId> {
        let new: Vec<_> = disks.iter().filter(|(id, _)| !self.disks.contains_key(id)).collect();
        let is_lost = |(id, info): &(&DiskId, &DiskInfo)| {
            info.node == node && disks.iter().all(|(present, _)| present != *id)
        };
        let mut any = new.iter().cycle().take(if new.len() == disks.len() { usize::MAX } else { 0 });
        let succeed = |(&old, lost): (&DiskId, &DiskInfo)| {
            let (successor, _) =
                new.iter().find(|(_, info)| info.path == lost.path).or_else(|| any.next())?;
            Some((old, *successor))
        };
        self.disks.iter().filter(is_lost).filter_map(succeed).collect()
    }
}
