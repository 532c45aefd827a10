//! What an operator may change about the cluster's shape, and letting go of disks that have been drained.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{DiskId, Error, NodeId, Result};
use onefold_derrick::{MOST_SURVIVED, Racks, Refusal};
use serde::{Deserialize, Serialize};

use crate::{Change, State};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Alteration {
    /// `force` accepts that less is survived, and that what only disks that are down hold is lost.
    Remove {
        disks: BTreeSet<DiskId>,
        force: bool,
    },
    Set {
        survive: u32,
        racks: Racks,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error(transparent)]
    Placement(#[from] Refusal),
    #[error(
        "more disks are down than the data survives, so removing these may lose some of it for good; bring \
         them back, or pass --force if they are dead"
    )]
    Loss,
    #[error("a cluster can survive at most {MOST_SURVIVED} failures")]
    TooMany,
}

impl State {
    /// The change that makes the alteration, if it is safe with `used` bytes stored. `room` is what each
    /// disk that is up may hold in all, given what else is on its file system. It may take seconds.
    pub fn vet(
        &self,
        alteration: Alteration,
        used: u64,
        room: &BTreeMap<DiskId, u64>,
    ) -> Result<Change, Objection> {
        let mut altered = self.clone();
        altered.make(&alteration);
        let (before, mut after, layout) = (self.cluster(), altered.cluster(), self.layout());
        let down = &self.disks.keys().copied().filter(|disk| !room.contains_key(disk)).collect();
        let target = match &alteration {
            Alteration::Set { survive, .. } if *survive > MOST_SURVIVED => return Err(Objection::TooMany),
            Alteration::Remove { disks, force: false }
                if !disks.is_disjoint(down) && !self.outlives(down) =>
            {
                return Err(Objection::Loss);
            }
            // A disk that is down protects nothing.
            Alteration::Remove { disks, force: false } if !disks.is_subset(down) => {
                before.removal(&layout, disks, used)?
            }
            Alteration::Remove { .. } | Alteration::Set { .. } => after.fit(&layout, used)?,
        };
        after.disks.iter_mut().for_each(|disk| disk.size = *room.get(&disk.home.disk).unwrap_or(&disk.size));
        let capacity = after.assess(&target).capacity;
        if used > capacity {
            return Err(Refusal::Space { used, capacity }.into());
        }
        Ok(Change::Alter { shape: self.shape, alteration })
    }

    /// It fails with `Deposed` if the cluster has changed since the alteration was vetted.
    pub(crate) fn alter(&mut self, shape: u64, alteration: &Alteration) -> Result<()> {
        (shape == self.shape).then(|| self.make(alteration)).ok_or(Error::Deposed)?;
        if let Alteration::Remove { force: true, disks } = alteration {
            self.give_up(disks);
        }
        self.upkeep.survives = self.upkeep.survives.least(self.possible());
        self.upkeep.wanted += 1;
        Ok(())
    }

    fn make(&mut self, alteration: &Alteration) {
        self.reshape(|state| match alteration {
            Alteration::Remove { disks, .. } => {
                state.disks.iter_mut().for_each(|(id, disk)| disk.leaving |= disks.contains(id))
            }
            Alteration::Set { survive, racks } => (state.survive, state.racks) = (*survive, *racks),
        });
    }

    /// The storage nodes with a disk that is not leaving.
    pub fn staying_nodes(&self) -> BTreeSet<NodeId> {
        self.disks.values().filter(|disk| !disk.leaving).map(|disk| disk.node).collect()
    }

    /// What a leaving disk is still needed for. None once it can go.
    pub fn need_for(&self, disk: DiskId) -> Option<&'static str> {
        let node = self.disks.get(&disk)?.node;
        let holds_register =
            self.members.get(&node).is_some_and(|member| member.report.in_use.contains(&disk));
        let can_move = |log| !self.is_gone(disk) || !self.lost_logs().contains_key(log);
        if !self.map.vacated.contains(&disk) || self.map.course.usual.iter().any(|usual| usual.contains(disk))
        {
            Some("its data is being moved")
        } else if self.logs.iter().any(|(owner, log)| log.disks.contains(&disk) && can_move(owner)) {
            Some("it holds a metadata log, which an access node must move")
        } else if self.staying_nodes().contains(&node) {
            (holds_register && self.is_up(node)).then_some("its node has yet to let go of it")
        } else {
            self.voters
                .iter()
                .flatten()
                .any(|voter| voter.node == node)
                .then_some("its node is still a voter")
        }
    }

    /// A node's last disks go together, since they hold its register, and the node goes with them.
    pub(crate) fn retire_drained(&mut self) {
        let leaving = self.disks.iter().filter(|(_, info)| info.leaving);
        let (drained, needed): (Vec<_>, Vec<_>) = leaving
            .map(|(&disk, info)| (disk, info.node))
            .partition(|&(disk, _)| self.need_for(disk).is_none());
        // The target of an earlier shape may still name them.
        if drained.is_empty() || self.map.course.shape != self.shape {
            return;
        }
        let staying = self.staying_nodes();
        for (disk, node) in drained {
            if staying.contains(&node) || needed.iter().all(|&(_, other)| other != node) {
                self.disks.remove(&disk);
                self.map.vacated.remove(&disk);
                self.retired.insert(disk);
                if !self.storage_nodes().contains(&node) {
                    self.forget(node);
                    self.want_index();
                }
            }
        }
    }
}
