//! The disks and index shards that the engine can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use onefold_block::{DiskId, Error, NodeId, Result};
use onefold_control::State;
use onefold_derrick::{Home, Survives, tolerance};
use onefold_disk::{Disk, FragmentKey};

use crate::Shard;
use crate::layout::Spread;

/// Answers from what is already known, without a call.
pub trait Fleet: Send + Sync {
    /// None unless the disk is in service.
    fn disk(&self, id: DiskId) -> Option<Arc<dyn Disk>>;
    fn shard(&self, node: NodeId) -> Option<Arc<dyn Shard>>;
}

struct Without(Arc<dyn Fleet>, BTreeSet<DiskId>);

impl Fleet for Without {
    fn disk(&self, id: DiskId) -> Option<Arc<dyn Disk>> {
        self.0.disk(id).filter(|_| !self.1.contains(&id))
    }

    fn shard(&self, node: NodeId) -> Option<Arc<dyn Shard>> {
        self.0.shard(node)
    }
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

    /// The disks that are down, but for those whose runs have been rebuilt elsewhere.
    pub fn missing(&self) -> BTreeSet<Home> {
        self.down().into_iter().filter(|home| !self.state.map.vacated.contains(&home.disk)).collect()
    }

    /// A view in which these disks stay down.
    pub fn without(self, disks: BTreeSet<DiskId>) -> Self {
        Self { fleet: Arc::new(Without(self.fleet, disks)), ..self }
    }

    /// What a majority of `disks` survives. None if it is lost already.
    pub fn majority_survives(&self, disks: &[DiskId]) -> Option<Survives> {
        let homes = disks.iter().filter_map(|&disk| self.state.home(disk));
        tolerance(&homes.filter(|home| self.is_up(home)).collect::<Vec<_>>(), disks.len() / 2 + 1)
    }

    /// What the operator is told that the stored data survives.
    pub fn survives(&self) -> Survives {
        self.state.upkeep.survives.after(&self.missing()).unwrap_or_default()
    }

    /// With one call to each disk.
    pub async fn discard(&self, spreads: &[Spread], survey: Option<u64>) -> Result<()> {
        let mut keys: BTreeMap<Home, Vec<FragmentKey>> = BTreeMap::new();
        for spread in spreads {
            spread
                .holders
                .iter()
                .for_each(|&(index, home)| keys.entry(home).or_default().push(spread.key(index)));
        }
        let discard =
            |(home, keys): (Home, _)| async move { self.disk(home.disk)?.discard(keys, survey).await };
        try_join_all(keys.into_iter().map(discard)).await.map(drop)
    }
}
