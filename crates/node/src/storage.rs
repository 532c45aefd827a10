//! The disks that a node has open, and its shard of the dedup index.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use onefold_block::{ClusterId, DiskId, NodeId};
use onefold_control::{Added, DiskInfo, State};
use onefold_disk::LocalDisk;
use onefold_engine::LocalShard;
use onefold_env::Env;
use parking_lot::RwLock;

use crate::opened::Opened;
use crate::{Drive, Memory};

/// One task at a time changes it.
pub(crate) struct Storage {
    pub cluster: ClusterId,
    pub node: NodeId,
    /// The drives on the command line.
    pub listed: Vec<Arc<dyn Drive>>,
    pub env: Env,
    memory: Memory,
    disks: RwLock<BTreeMap<DiskId, (Arc<LocalDisk>, Opened)>>,
    /// Why each known disk that is not open is not, by path.
    absent: RwLock<BTreeMap<String, String>>,
    shard: RwLock<Option<(DiskId, Arc<LocalShard>)>>,
    /// The disks on which the shard would not open.
    unfit: RwLock<BTreeSet<DiskId>>,
}

impl Storage {
    pub fn new(
        (cluster, node): (ClusterId, NodeId),
        listed: Vec<Arc<dyn Drive>>,
        absent: BTreeMap<String, String>,
        env: Env,
        memory: Memory,
    ) -> Self {
        let (disks, shard, unfit) = Default::default();
        Self { cluster, node, listed, env, memory, disks, absent: absent.into(), shard, unfit }
    }

    pub fn disk(&self, id: DiskId) -> Option<Arc<LocalDisk>> {
        self.disks.read().get(&id).map(|(disk, _)| disk.clone())
    }

    pub fn opened(&self) -> Vec<Opened> {
        self.disks.read().values().map(|(_, opened)| opened.clone()).collect()
    }

    pub fn local_disks(&self) -> Vec<LocalDisk> {
        self.disks.read().values().map(|(_, opened)| opened.disk.clone()).collect()
    }

    pub fn absent(&self) -> BTreeMap<String, String> {
        self.absent.read().clone()
    }

    pub fn shard(&self) -> Option<(DiskId, Arc<LocalShard>)> {
        self.shard.read().clone()
    }

    pub fn listed_at(&self, path: &str) -> Option<&Arc<dyn Drive>> {
        self.listed.iter().find(|drive| drive.path() == path)
    }

    /// For the index of one more disk.
    pub fn index_bytes(&self) -> usize {
        let disks = self.disks.read();
        self.memory.disk_index(disks.len() + 1, 1, disks.values().map(|(_, opened)| opened.index_bytes).sum())
    }

    pub fn take(&self, new: Vec<Opened>) {
        for opened in new {
            self.absent.write().remove(&opened.drive.path());
            self.disks.write().insert(opened.id(), (Arc::new(opened.disk.clone()), opened));
        }
        let disks = self.opened();
        if disks.iter().map(|opened| &opened.mount).collect::<BTreeSet<_>>().len() < disks.len() {
            tracing::warn!("some disks share a file system, and will fail together if it does");
        }
    }

    /// Its folder is free once the calls under way have ended.
    pub fn release(&self, opened: &Opened) {
        self.absent.write().extend(opened.disk.failure().map(|why| (opened.drive.path(), why)));
        self.disks.write().remove(&opened.id());
        self.shard.write().take_if(|(home, _)| *home == opened.id());
    }

    /// Puts the shard on a disk that stays, if there is one, and preferably where `state` has it.
    pub fn place_shard(&self, state: &State) {
        let current = self.shard().map(|(disk, _)| disk);
        let known = state.nodes.get(&self.node).and_then(|info| info.shard).map(|(disk, _)| disk);
        let mut homes = self.opened();
        homes.retain(|home| !state.retired.contains(&home.id()) && !self.unfit.read().contains(&home.id()));
        homes.sort_by_key(|home| {
            (state.is_going(home.id()), Some(home.id()) != current, Some(home.id()) != known)
        });
        for home in homes.iter().take_while(|home| Some(home.id()) != current) {
            let index = home.drive.index(&format!("dedup-{}", self.cluster), self.memory.dedup_index());
            match index.and_then(|index| LocalShard::open(index, &self.env)) {
                Ok(shard) => return *self.shard.write() = Some((home.id(), Arc::new(shard))),
                Err(error) => {
                    tracing::warn!(disk = home.drive.path(), %error, "the dedup index does not open");
                    self.unfit.write().insert(home.id());
                }
            }
        }
    }

    /// The disks to enrol.
    pub fn describe(&self, state: &State) -> Vec<(DiskId, DiskInfo)> {
        let describe = |opened: Opened| {
            let path = opened.drive.path();
            let info = DiskInfo {
                node: self.node,
                added: self.listed_at(&path).is_none().then(|| Added { cap: opened.drive.cap() }),
                path,
                size: opened.size,
                mount: opened.mount.clone(),
                refilling: false,
                leaving: false,
                problem: None,
            };
            (opened.id(), info)
        };
        self.opened()
            .into_iter()
            .filter(|opened| !state.retired.contains(&opened.id()))
            .map(describe)
            .collect()
    }

    /// The node's known disks that are not here, and whose places no new ones have taken.
    pub fn awaited(&self, state: &State) -> Vec<DiskId> {
        let mut new = self.opened();
        new.retain(|opened| !state.disks.contains_key(&opened.id()));
        let is_replaced = |old: &DiskInfo| new.iter().any(|opened| opened.drive.path() == old.path);
        let own = state.disks.iter().filter(|(_, info)| info.node == self.node && !is_replaced(info));
        own.map(|(&disk, _)| disk).filter(|&disk| self.disk(disk).is_none()).collect()
    }
}
