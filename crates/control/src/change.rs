//! Every way the state can change. Applying a change is a pure function.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{Address, DiskId, Epoch, Error, NodeId, OwnerId, RecordNumber, Result};
use onefold_derrick::{Survives, place};
use serde::{Deserialize, Serialize};

use crate::Step;
use crate::ranges::{Claim, RangeChange};
use crate::state::{DiskInfo, GROUPS, LogState, NodeInfo, State};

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
    /// Runs were written that need another look, and that survive no more than this.
    WantSurvey(Survives),
    /// A survey begun at `wanted` left nothing to do but runs that cannot be decoded.
    Surveyed {
        wanted: u64,
        undecodable: u64,
    },
    /// Asks for a cycle of garbage collection that begins after this change.
    WantCollection,
    /// It fails with `Deposed` unless the epoch is still this one.
    Collect(Epoch, Step),
}

impl State {
    /// A refused change leaves the state as it was.
    pub fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Enrol(enrolment) => self.enrol(enrolment),
            Change::ClaimLog { owner, claim } => self.claim_log(owner, claim)?,
            Change::Ranges(change) => self.change_ranges(change)?,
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
            Change::WantSurvey(survives) => {
                self.upkeep.wanted += 1;
                self.upkeep.survives = self.upkeep.survives.least(survives);
            }
            Change::Surveyed { wanted, undecodable } => self.surveyed(wanted, undecodable),
            Change::WantCollection => self.collection.wanted += 1,
            Change::Collect(epoch, step) => self.collection.take(epoch, step)?,
        }
        self.number += 1;
        Ok(())
    }

    fn held_log(&mut self, owner: OwnerId, generation: u64) -> Result<&mut LogState> {
        self.logs.get_mut(&owner).filter(|log| log.claimed == generation).ok_or(Error::Deposed)
    }

    fn enrol(&mut self, Enrolment { node, info, disks, survive }: Enrolment) {
        self.incarnation += 1;
        let shard = info.shard;
        if self.nodes.insert(node, info).and_then(|before| before.shard) != shard {
            self.upkeep.wanted += 1;
            self.upkeep.index_emptied = self.upkeep.wanted;
        }
        let mut replan =
            survive.is_some_and(|survive| std::mem::replace(&mut self.survive, survive) != survive);
        let successors = self.successors(node, &disks);
        for (id, info) in disks {
            let succeeds = successors.values().any(|&successor| successor == id);
            replan |= !succeeds && !self.disks.contains_key(&id);
            let refilling = self.disks.get(&id).map_or(succeeds, |known| known.refilling);
            self.disks.insert(id, DiskInfo { refilling, ..info });
        }
        replan |= successors.values().collect::<BTreeSet<_>>().len() < successors.len();
        self.replace(&successors);
        if replan {
            self.replan();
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

    /// The disks are all of one node.
    fn replace(&mut self, successors: &BTreeMap<DiskId, DiskId>) {
        for disk in self.groups.iter_mut().flatten() {
            *disk = *successors.get(disk).unwrap_or(disk);
        }
        let lost = successors.keys().filter_map(|old| self.disks.remove(old));
        let lost = lost.filter(|old| !old.refilling).count() as u32;
        if lost > 0 {
            let Survives { nodes, disks } = self.upkeep.survives;
            self.upkeep.overrun |= lost > disks && nodes == 0;
            let nodes = nodes.saturating_sub(1);
            self.upkeep.survives = Survives { nodes, disks: disks.saturating_sub(lost).max(nodes) };
        }
        if !successors.is_empty() {
            self.remapped();
        }
    }

    fn replan(&mut self) {
        let disks: Vec<_> =
            self.homes().into_iter().map(|home| (home, self.disks[&home.disk].size)).collect();
        let homes = |group: &Vec<DiskId>| group.iter().filter_map(|&disk| self.home(disk)).collect();
        let before: Vec<_> = self.groups.iter().map(homes).collect();
        let groups = place(GROUPS, &disks, self.survive, &before);
        self.groups = groups.iter().map(|group| group.iter().map(|home| home.disk).collect()).collect();
        self.upkeep.survives =
            if before.is_empty() { self.possible() } else { self.upkeep.survives.least(self.possible()) };
        self.remapped();
    }

    fn remapped(&mut self) {
        self.map_version += 1;
        self.upkeep.wanted += 1;
    }

    fn surveyed(&mut self, wanted: u64, undecodable: u64) {
        self.upkeep.done = self.upkeep.done.max(wanted);
        if wanted == self.upkeep.wanted {
            // Within what was to be survived, such a run is a write that a crash cut short.
            self.upkeep.lost_data |= std::mem::take(&mut self.upkeep.overrun) && undecodable > 0;
            self.upkeep.survives = self.possible();
            self.limit_claim_to_voters();
            self.disks.values_mut().for_each(|disk| disk.refilling = false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Enrols one node with these disks, each at the path of its last digit.
    fn enrol(state: &mut State, disks: &[u64]) {
        let node = NodeId(1);
        let info = |id: u64| DiskInfo {
            node,
            path: (id % 10).to_string(),
            size: 1,
            mount: "/".into(),
            refilling: false,
            problem: None,
        };
        let disks = disks.iter().map(|&id| (DiskId(id), info(id))).collect();
        let info =
            NodeInfo { name: "a".into(), address: String::new(), access: false, up: true, shard: None };
        state.apply(Change::Enrol(Enrolment { node, info, disks, survive: Some(2) })).unwrap();
    }

    #[test]
    fn protection_is_claimed_only_after_a_survey_of_the_current_map() {
        let mut state = State::default();
        enrol(&mut state, &[0]);
        let stale = state.upkeep.wanted;
        enrol(&mut state, &[0, 1, 2, 3, 4, 5]);
        state.apply(Change::Surveyed { wanted: stale, undecodable: 0 }).unwrap();
        assert_eq!(state.upkeep.survives.disks, 0);
        state.apply(Change::Surveyed { wanted: state.upkeep.wanted, undecodable: 0 }).unwrap();
        assert_eq!(state.upkeep.survives.disks, 2);

        enrol(&mut state, &[0, 1, 2, 3, 4, 15]);
        assert_eq!((state.upkeep.survives.disks, state.disks.len()), (1, 6));
        enrol(&mut state, &[10, 11, 2, 3, 4, 15]);
        state.apply(Change::Surveyed { wanted: state.upkeep.wanted, undecodable: 1 }).unwrap();
        assert!(state.upkeep.lost_data);
    }
}
