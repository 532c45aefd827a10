//! What the cluster agrees on.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{Address, ClusterId, DiskId, NodeId, OwnerId, RecordNumber};
use onefold_derrick::{Home, Racks, Survives};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub cluster: ClusterId,
    /// Counts the changes.
    pub number: u64,
    /// The number of the newest state of an earlier era that the last recovery has taken in.
    pub basis: u64,
    /// The failures that the operator asked to survive.
    pub survive: u32,
    pub racks: Racks,
    /// Counts the changes that call for a new target layout.
    pub shape: u64,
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
    /// The disks that were removed.
    pub retired: BTreeSet<DiskId>,
    pub map: crate::Map,
    pub ranges: crate::Ranges,
    /// The log of each range.
    pub logs: BTreeMap<OwnerId, LogState>,
    pub upkeep: crate::Upkeep,
    pub losses: crate::Losses,
    pub scrub: crate::Scrub,
    /// The time of day as the cluster has counted it, in milliseconds since 1970. No clock makes it leap.
    pub counted_time: Option<u64>,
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
    pub rack: String,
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
    /// It is being drained, and is retired once nothing needs it.
    pub leaving: bool,
    /// It was added to the running node, and is not on its command line.
    pub added: Option<Added>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Added {
    pub cap: Option<u64>,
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

    /// The disks that are not leaving.
    pub fn staying(&self) -> Vec<Home> {
        self.homes().into_iter().filter(|home| !self.disks[&home.disk].leaving).collect()
    }

    /// All that a cluster of this shape can survive of what was asked.
    pub fn possible(&self) -> Survives {
        Survives::possible(self.survive, &self.staying()).least(self.best_voters_survive())
    }
}
