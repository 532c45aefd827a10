//! The disks and index shards in service: this node's own, and those of the nodes that are up.

use std::collections::BTreeMap;
use std::sync::Arc;

use onefold_block::{DiskId, NodeId, Peer};
use onefold_control::State;
use onefold_disk::Disk;
use onefold_engine::{Fleet, Shard};
use onefold_rpc::Client;
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::storage::Storage;

pub(crate) struct ClusterFleet {
    own: Arc<Storage>,
    client: Option<Client>,
    states: watch::Receiver<Arc<State>>,
    remote: RwLock<Remote>,
}

/// The handles made under one state. Each is made at its first use, since it keeps a connection open.
#[derive(Default)]
struct Remote {
    number: u64,
    disks: BTreeMap<DiskId, Option<Arc<dyn Disk>>>,
}

/// None unless the state says that the node is up.
pub(crate) fn peer(state: &State, node: NodeId) -> Option<Peer> {
    let info = state.nodes.get(&node).filter(|info| info.up)?;
    Some(Peer { address: info.address.clone(), node: Some(node) })
}

impl ClusterFleet {
    pub fn new(own: Arc<Storage>, client: Option<Client>, states: watch::Receiver<Arc<State>>) -> Self {
        Self { own, client, states, remote: RwLock::default() }
    }

    fn remote_disk(&self, client: &Client, id: DiskId) -> Option<Arc<dyn Disk>> {
        let state = self.states.borrow();
        if let Remote { number, disks } = &*self.remote.read()
            && *number == state.number
            && let Some(disk) = disks.get(&id)
        {
            return disk.clone();
        }
        let info = state.disks.get(&id).filter(|info| info.problem.is_none() && info.node != self.own.node);
        let disk = info.and_then(|info| peer(&state, info.node)).map(|peer| client.disk(&peer, id));
        let mut remote = self.remote.write();
        if std::mem::replace(&mut remote.number, state.number) != state.number {
            remote.disks.clear();
        }
        remote.disks.insert(id, disk.clone());
        disk
    }
}

impl Fleet for ClusterFleet {
    fn disk(&self, id: DiskId) -> Option<Arc<dyn Disk>> {
        let disk = match self.own.disk(id) {
            Some(disk) => disk,
            None => self.remote_disk(self.client.as_ref()?, id)?,
        };
        disk.is_up().then_some(disk)
    }

    fn shard(&self, node: NodeId) -> Option<Arc<dyn Shard>> {
        if node == self.own.node {
            return self.own.shard().map(|(_, shard)| shard as _);
        }
        let (client, peer) = (self.client.as_ref()?, peer(&self.states.borrow(), node)?);
        client.is_up(&peer).then(|| client.shard(&peer))
    }
}
