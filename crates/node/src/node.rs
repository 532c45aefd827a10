//! Starts the layers in order: disks, control, engine, objects, collector.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use onefold_block::{DiskId, Messenger, NodeId, Topic};
use onefold_collect::{Collector, Parts};
use onefold_content::Contents;
use onefold_control::{Cluster, Control, Enrolment, NodeInfo, Settings, State};
use onefold_disk::LocalDisk;
use onefold_engine::Engine;
use onefold_env::Env;
use onefold_objects::{Balance, Objects};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::Unconnected;
use crate::errand::Desk;
use crate::fleet::ClusterFleet;
use crate::found::Found;
use crate::steward::Steward;
use crate::storage::Storage;
use crate::{Config, Memory, Rpc, StartError, Survive};

const MERGE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// For calls that other nodes sent before they heard that this one has left.
const LINGER: Duration = Duration::from_millis(200);

/// Dropping it stops its background work and closes its port.
pub struct Node {
    pub control: Arc<Cluster>,
    pub engine: Engine,
    /// None on a node that only stores.
    pub objects: Option<Objects>,
    pub collector: Arc<Collector>,
    pub rpc: Option<Arc<Rpc>>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) desk: Arc<Desk>,
    _stop: DropGuard,
}

impl Node {
    /// Waits for as long as the cluster has no leader. Its disks serve other nodes meanwhile.
    pub async fn start(config: Config, env: Env) -> Result<Self, StartError> {
        let Config { name, rack, drives, access, rpc, join, init, survive, memory, balance, gc } = config;
        let (rpc, stop) = (rpc.map(Arc::new), CancellationToken::new());
        let guard = stop.clone().drop_guard();
        let (stores, found) = (!drives.is_empty(), Found::look(drives, &env, memory).await?);

        let address = rpc.as_ref().map(|rpc| rpc.address.clone()).unwrap_or_default();
        let (Survive::AtFounding(first_survive) | Survive::WhenChanged(first_survive)) = survive;
        let settings = Settings { name: name.clone(), address: address.clone(), join, init, first_survive };
        let client = rpc.as_ref().map(|rpc| rpc.client.clone());
        let messenger: Arc<dyn Messenger> = match client.clone() {
            Some(client) => Arc::new(client),
            None => Arc::new(Unconnected),
        };
        let control = Cluster::new(settings, messenger.clone(), &env, &stop);
        let storage = Arc::new(take_place(&control, found, stores, rpc.as_ref(), &stop).await?);
        tokio::spawn(stop.clone().run_until_cancelled_owned(probe_forever(storage.clone())));

        let info = NodeInfo { name, address, rack, access, up: true, shard: None };
        let survive = matches!(survive, Survive::WhenChanged(_)).then_some(first_survive);
        let enrolment = Enrolment { survive, ..storage.enrolment(&info, &control.state()) };
        let config = onefold_engine::Config {
            incarnation: control.enrol(enrolment).await?.incarnation,
            cache_bytes: memory.layout_cache(),
            write_bytes: memory.writes(),
        };
        let fleet = Arc::new(ClusterFleet::new(storage.clone(), client, control.watch()));
        let engine = Engine::start(control.clone(), fleet, env.clone(), config, stop.clone());

        let objects = access.then(|| {
            start_objects(storage.node, &control, &engine, messenger.clone(), memory, balance, env.clone())
        });
        if let (Some(objects), Some(rpc)) = (&objects, &rpc) {
            rpc.server.handle(Topic::Metadata, objects.handler());
        }
        let parts = Parts {
            node: storage.node,
            control: control.clone(),
            messenger,
            engine: engine.clone(),
            objects: objects.clone(),
            stores,
            env,
            stop: stop.clone(),
        };
        let collector = Collector::start(parts, gc);
        let steward = Arc::new(Steward {
            storage: storage.clone(),
            control: control.clone(),
            collector: collector.clone(),
            rpc: rpc.as_ref().map(Arc::downgrade).unwrap_or_default(),
            info,
            turn: tokio::sync::Mutex::default(),
        });
        if stores {
            drop(Box::pin(steward.tend()).await);
            tokio::spawn(stop.clone().run_until_cancelled_owned(steward.clone().tend_forever()));
        }
        let desk = Arc::new(Desk { objects: objects.clone(), steward, stop });
        if let Some(rpc) = &rpc {
            rpc.server.handle(Topic::Collection, collector.handler());
            rpc.server.handle(Topic::Status, desk.clone());
        }
        Ok(Self { control, engine, objects, collector, rpc, storage, desk, _stop: guard })
    }

    /// It costs no call.
    pub fn is_available(&self) -> bool {
        self.control.has_majority() && self.engine.is_available()
    }

    /// Why a disk is out of service, if that is known.
    pub fn disk_problem(&self, state: &State, disk: DiskId) -> Option<String> {
        let info = state.disks.get(&disk)?;
        let failure = self.storage.disk(disk).map_or_else(
            || self.storage.absent().remove(&info.path).filter(|_| info.node == self.storage.node),
            |disk| disk.failure(),
        );
        let is_away = state.nodes.get(&info.node).is_some_and(|node| !node.up);
        failure.or_else(|| info.problem.clone()).or_else(|| is_away.then(|| "its node is down".into()))
    }

    /// Hands over key ranges and the lead, and leaves. Everything acknowledged is on the disks already, so
    /// this only spares the other nodes a wait, and the next start some doubt.
    pub async fn stop(&self) {
        if let Some(objects) = &self.objects {
            objects.stop().await;
        }
        self.control.leave().await;
        if self.control.state().nodes.keys().any(|&node| node != self.storage.node) {
            tokio::time::sleep(LINGER).await;
        }
        join_all(self.storage.local_disks().iter().map(LocalDisk::close)).await;
    }
}

/// Finds the cluster, labels new disks, and puts the disks at the cluster's service.
async fn take_place(
    control: &Arc<Cluster>,
    found: Found,
    stores: bool,
    rpc: Option<&Arc<Rpc>>,
    stop: &CancellationToken,
) -> Result<Storage, StartError> {
    if let Some(rpc) = rpc {
        control.handlers().into_iter().for_each(|(topic, handler)| rpc.server.handle(topic, handler));
    }
    let node = control.find(&found.disks(), stores).await?;
    let state = control.state();
    let storage = found.settle(&state, node).await?;
    if let Some(rpc) = rpc {
        rpc.enter(state.era());
        tokio::spawn(
            stop.clone().run_until_cancelled_owned(follow_eras(control.clone(), Arc::downgrade(rpc))),
        );
        storage.serve(rpc);
        rpc.client.identify(state.cluster);
        rpc.server.identify(state.cluster, node);
    }
    if stores {
        control.open(node, storage.local_disks(), &storage.awaited(&state), storage.absent()).await?;
    }
    Ok(storage)
}

fn start_objects(
    node: NodeId,
    control: &Arc<Cluster>,
    engine: &Engine,
    messenger: Arc<dyn Messenger>,
    memory: Memory,
    balance: Balance,
    env: Env,
) -> Objects {
    let config = onefold_objects::Config {
        node,
        log_bytes: memory.log(),
        cache_bytes: memory.tree_cache(),
        merge_interval: MERGE_INTERVAL,
        balance,
    };
    let (blocks, engine) = (Arc::new(engine.clone()), engine.clone());
    let contents = Contents::new(blocks.clone(), env.clone(), memory.transfers());
    // Requests do not need the voters, so their majority is not asked for.
    let is_available = move || engine.is_available();
    Objects::start(config, control.clone(), blocks.clone(), blocks, messenger, is_available, contents, env)
}

async fn follow_eras(control: Arc<Cluster>, rpc: Weak<Rpc>) {
    let mut states = control.watch();
    loop {
        let era = states.borrow_and_update().era();
        rpc.upgrade().inspect(|rpc| rpc.enter(era));
        drop(states.wait_for(|state| state.era() > era).await);
    }
}

async fn probe_forever(storage: Arc<Storage>) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        join_all(storage.local_disks().iter().map(LocalDisk::probe)).await;
    }
}
