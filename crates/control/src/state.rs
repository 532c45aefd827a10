//! What the cluster agrees on.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{Address, ClusterId, DiskId, NodeId, OwnerId, RecordNumber, RunId};
use onefold_derrick::{Home, Survives};
use serde::{Deserialize, Serialize};

pub(crate) const GROUPS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub cluster: ClusterId,
    /// Counts the changes.
    pub number: u64,
    /// The failures that the operator asked to survive.
    pub survive: u32,
    /// The last incarnation granted.
    pub incarnation: u32,
    pub collection: crate::Collection,
    pub nodes: BTreeMap<NodeId, NodeInfo>,
    pub members: BTreeMap<NodeId, crate::Member>,
    /// One set, or two while one gives way to the other.
    pub voters: Vec<BTreeSet<crate::Voter>>,
    pub disks: BTreeMap<DiskId, DiskInfo>,
    /// The disks in service that have no room for clients' data.
    pub full: BTreeSet<DiskId>,
    /// The disk of each component of each group. Their number is a power of two, and a group is a prefix
    /// of run positions.
    pub groups: Vec<Vec<DiskId>>,
    /// Rises whenever the place or code that a run should have changes.
    pub map_version: u64,
    pub ranges: crate::Ranges,
    /// The log of each range.
    pub logs: BTreeMap<OwnerId, LogState>,
    pub upkeep: Upkeep,
    /// Derived from the root key, so that any node can check an admin request while the metadata is down.
    pub admin_key: Option<[u8; 32]>,
    /// Those of replaced root keys, so that a node which restarts with one does not bring it back.
    pub revoked_admin_keys: Vec<[u8; 32]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub name: String,
    /// Where other nodes reach it. Empty for a machine that serves alone.
    pub address: String,
    /// Whether it serves S3, and so may own key ranges.
    pub access: bool,
    /// As the leader last judged from its heartbeats.
    pub up: bool,
    /// The disk and the name of the node's shard of the dedup index. One that starts empty has a new name.
    pub shard: Option<(DiskId, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskInfo {
    pub node: NodeId,
    pub path: String,
    pub size: u64,
    /// Where the file system that holds it is mounted.
    pub mount: String,
    /// It replaced a lost disk, and repair has not yet given it all that that one held.
    pub refilling: bool,
    /// Why it is out of service, as its node last reported.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogState {
    /// The generation that holds the records. Zero before the first.
    pub generation: u64,
    pub disks: Vec<DiskId>,
    /// The highest generation that an owner has set out to make. Lower ones can change nothing.
    pub claimed: u64,
    /// The tree that holds the records before `first`.
    pub root: Option<Address>,
    pub first: RecordNumber,
}

/// How far the stored runs have caught up with the map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    /// Rises whenever some run may need repair, moving or indexing.
    pub wanted: u64,
    /// The value of `wanted` at the start of the last survey that left nothing to do.
    pub done: u64,
    /// The value of `wanted` when a shard of the dedup index last started empty.
    pub index_emptied: u64,
    /// What every acknowledged run survives while all disks are up.
    pub survives: Survives,
    /// More disks were lost at once than some run was coded for.
    pub lost_data: bool,
    /// Disks lost since the last survey, beyond what `survives` allowed.
    pub overrun: bool,
}

impl State {
    pub fn new(cluster: ClusterId) -> Self {
        Self { cluster, ..Self::default() }
    }

    pub fn home(&self, disk: DiskId) -> Option<Home> {
        self.disks.get(&disk).map(|info| Home { node: info.node, disk })
    }

    pub fn disk_at(&self, node: NodeId, path: &str) -> Option<DiskId> {
        self.disks.iter().find(|(_, info)| info.node == node && info.path == path).map(|(&disk, _)| disk)
    }

    pub fn homes(&self) -> Vec<Home> {
        self.disks.iter().map(|(&disk, info)| Home { node: info.node, disk }).collect()
    }

    /// The homes of the components of the run's group.
    pub fn components(&self, run: RunId) -> Vec<Home> {
        let group = ((u128::from(run.position) * self.groups.len() as u128) >> 64) as usize;
        self.groups.get(group).into_iter().flatten().filter_map(|&disk| self.home(disk)).collect()
    }

    /// All that a cluster of this shape can survive of what was asked.
    pub fn possible(&self) -> Survives {
        Survives::possible(self.survive, &self.homes()).least(self.best_voters_survive())
    }
}
