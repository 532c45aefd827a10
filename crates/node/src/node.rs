//! Starts the layers in order: disks, control, engine, metadata, objects.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{ClusterId, DiskId, NodeId, OwnerId};
use onefold_content::Contents;
use onefold_control::{Change, Control, Enrolment, LocalControl, NodeInfo, Register, State};
use onefold_engine::Engine;
use onefold_env::Env;
use onefold_meta::Map;
use onefold_objects::Objects;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::storage::{Found, Storage};
use crate::{Drive, Memory, StartError};

const DEFAULT_SURVIVE: u32 = 2;
const MERGE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Config {
    pub name: String,
    pub drives: Vec<Arc<dyn Drive>>,
    /// None keeps what the cluster has.
    pub survive: Option<u32>,
    pub memory: Memory,
}

/// Dropping it stops its background work.
pub struct Node {
    pub control: Arc<dyn Control>,
    pub engine: Engine,
    pub map: Map,
    pub objects: Objects,
    storage: Arc<Storage>,
    _stop: DropGuard,
}

impl Node {
    pub async fn start(config: Config, env: Env) -> Result<Self, StartError> {
        let Config { name, drives, survive, memory } = config;
        let found = Found::look(drives, &env, memory).await?;
        let (cluster, node) =
            found.identity().unwrap_or_else(|| (ClusterId(env.random.u64()), NodeId(env.random.u64())));
        let stored = Register::read(&found.disks())?.map(|bytes| State::decode(&bytes)).transpose()?;
        let state = stored.unwrap_or_else(|| State { survive: DEFAULT_SURVIVE, ..State::new(cluster) });
        let storage = Arc::new(found.settle(&state, node).await?);
        let register = Register::open(storage.local_disks(), &storage.replaced(&state)).await?;
        let control = Arc::new(LocalControl::new(register, state));

        let info = NodeInfo {
            name,
            address: String::new(),
            access: true,
            up: true,
            shard: storage.shard.as_ref().map(|(disk, shard)| (*disk, shard.name())),
        };
        let disks = storage.disks.iter().map(|(&disk, (_, info))| (disk, info.clone())).collect();
        let state = control.change(Change::Enrol(Enrolment { node, info, disks, survive })).await?;

        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        tokio::spawn(stop.clone().run_until_cancelled_owned(probe_forever(storage.clone())));
        let config = onefold_engine::Config {
            incarnation: state.incarnation,
            cache_bytes: memory.layout_cache(),
            write_bytes: memory.writes(),
        };
        let engine = Engine::start(control.clone(), storage.clone(), env.clone(), config, stop);

        let blocks = Arc::new(engine.clone());
        let config = onefold_meta::Config {
            log_bytes: memory.log(),
            cache_bytes: memory.tree_cache(),
            merge_interval: MERGE_INTERVAL,
        };
        let map = Map::open(blocks.clone(), blocks.clone(), OwnerId(0), env.clone(), config).await?;
        let objects =
            Objects::open(map.clone(), Contents::new(blocks, env.clone(), memory.transfers()), env).await?;
        Ok(Self { control, engine, map, objects, storage, _stop: guard })
    }

    /// Why a disk of this node is out of service, if that is known.
    pub fn disk_problem(&self, disk: DiskId, path: &str) -> Option<String> {
        let failure = self.storage.disks.get(&disk).and_then(|(disk, _)| disk.failure());
        failure.or_else(|| self.storage.absent.get(path).cloned())
    }

    /// Everything acknowledged is on the disks already. This only spares the next start some doubt.
    pub async fn stop(&self) {
        self.map.close().await;
        join_all(self.storage.disks.values().map(|(disk, _)| disk.close())).await;
    }
}

async fn probe_forever(storage: Arc<Storage>) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        join_all(storage.disks.values().map(|(disk, _)| disk.probe())).await;
    }
}
