//! The disks and index shards that the engine can reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use onefold_block::{DiskId, Error, NodeId, Result};
use onefold_control::State;
use onefold_derrick::{Home, Survives, tolerance};
use onefold_disk::Disk;

use crate::Shard;

/// Answers from what is already known, without a call.
pub trait Fleet: Send + Sync {
    /// None unless the disk is in service.
    fn disk(&self, id: DiskId) -> Option<Arc<dyn Disk>>;
    fn shard(&self, node: NodeId) -> Option<Arc<dyn Shard>>;
}

/// One version of the map, and the fleet.
pub(crate) struct View {
    pub state: Arc<State>,
    pub fleet: Arc<dyn Fleet>,
}

impl View {
    pub fn disk(&self, id: DiskId) -> Result<Arc<dyn Disk>> {
        self.fleet.disk(id).ok_or_else(|| Error::Unavailable(format!("disk {id} is down")))
    }

    pub fn is_up(&self, home: &Home) -> bool {
        self.fleet.disk(home.disk).is_some()
    }

    pub fn up(&self) -> Vec<Home> {
        self.state.homes().into_iter().filter(|home| self.is_up(home)).collect()
    }

    pub fn down(&self) -> BTreeSet<Home> {
        self.state.homes().into_iter().filter(|home| !self.is_up(home)).collect()
    }

    /// What a majority of `disks` survives. None if it is lost already.
    pub fn majority_survives(&self, disks: &[DiskId]) -> Option<Survives> {
        let homes = disks.iter().filter_map(|&disk| self.state.home(disk));
        tolerance(&homes.filter(|home| self.is_up(home)).collect::<Vec<_>>(), disks.len() / 2 + 1)
    }

    /// What the operator is told that the stored data survives.
    pub fn survives(&self) -> Survives {
        left_of(self.state.upkeep.survives, &self.down()).unwrap_or_default()
    }
}

/// What is left of `whole` once the `lost` disks have failed. None if they are more than it allowed.
pub(crate) fn left_of(whole: Survives, lost: &BTreeSet<Home>) -> Option<Survives> {
    let nodes = lost.iter().map(|home| home.node).collect::<BTreeSet<_>>();
    let by_disks = whole.disks.checked_sub(lost.len() as u32);
    let by_nodes = whole.nodes.checked_sub(nodes.len() as u32);
    // Whatever outlives n more nodes outlives n more disks.
    by_disks.max(by_nodes).map(|disks| Survives { nodes: by_nodes.unwrap_or(0), disks })
}
