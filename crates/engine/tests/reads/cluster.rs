//! Sixteen nodes with one disk each in memory, under the real write and read paths. Time is simulated.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use onefold_block::{ClusterId, DiskId, NodeId, Result};
use onefold_content::Contents;
use onefold_control::{Change, Control, DiskInfo, Enrolment, NodeInfo, State};
use onefold_disk::fs::{FaultyDisk, Power};
use onefold_disk::{Disk, Label, LocalDisk, Options};
use onefold_engine::{Config, Engine, Fleet, LocalShard, Shard};
use onefold_env::Env;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::link::Link;

pub const NODES: u64 = 16;

pub struct Cluster {
    env: Env,
    pub state: watch::Sender<Arc<State>>,
    pub links: Vec<Arc<Link>>,
    shards: Vec<Arc<LocalShard>>,
}

fn enrolment(number: u64, shard: u64) -> Enrolment {
    let (node, disk, none) = (NodeId(number), DiskId(number), String::new);
    let shard = Some((disk, shard));
    let info = NodeInfo { name: none(), address: none(), rack: none(), access: false, up: true, shard };
    let its = DiskInfo {
        node,
        path: none(),
        size: 4 << 40,
        mount: none(),
        refilling: false,
        problem: None,
        leaving: false,
        added: None,
    };
    Enrolment { node, info, disks: vec![(disk, its)], survive: Some(2) }
}

impl Cluster {
    pub fn new(seed: u64) -> Arc<Self> {
        let (env, mut state) = (Env::simulated(seed), State::default());
        let (mut links, mut shards) = (Vec::new(), Vec::new());
        for number in 0..NODES {
            let (memory, cluster) = (FaultyDisk::default(), ClusterId::default());
            let label = Label { cluster, node: NodeId(number), disk: DiskId(number), salt: 0 };
            let (files, index) = (memory.mount(&Power::default()), Arc::new(memory.index("runs")));
            let options = Options::new(number.to_string(), None);
            let disk = LocalDisk::open(files, index, label, env.io.clone(), options).expect("it is new");
            let shard = LocalShard::open(Arc::new(memory.index("dedup")), &env).expect("it is new");
            state.apply(Change::Enrol(enrolment(number, shard.name()))).expect("any node may enrol");
            links.push(Arc::new(Link::new(Arc::new(disk), env.random.u64())));
            shards.push(Arc::new(shard));
        }
        state.apply(state.replan(&BTreeSet::new())).expect("the plan is for this state");
        let cluster = Self { env, state: watch::Sender::new(Arc::new(state)), links, shards };
        cluster.set_slowest(120);
        Arc::new(cluster)
    }

    /// Spaces the links' speeds evenly from this many MB a second to 120.
    pub fn set_slowest(&self, slowest: u64) {
        for (number, link) in (0..).zip(&self.links) {
            *link.speed.lock() = 1_000_000 * slowest + 1_000_000 * (120 - slowest) * number / (NODES - 1);
        }
    }

    /// Starts an access node. Its engine holds on to the cluster until `stop`.
    pub fn access(self: &Arc<Self>, stop: &CancellationToken) -> (Engine, Contents) {
        self.state.send_modify(|state| Arc::make_mut(state).incarnation += 1);
        let config =
            Config { incarnation: self.state().incarnation, cache_bytes: 64 << 20, write_bytes: 64 << 20 };
        let engine = Engine::start(self.clone(), self.clone(), self.env.clone(), config, stop.clone());
        (engine.clone(), Contents::new(Arc::new(engine), self.env.clone(), 256 << 20))
    }
}

impl Fleet for Cluster {
    fn disk(&self, id: DiskId) -> Option<Arc<dyn Disk>> {
        Some(self.links[id.0 as usize].clone())
    }

    fn shard(&self, node: NodeId) -> Option<Arc<dyn Shard>> {
        Some(self.shards[node.0 as usize].clone())
    }
}

#[async_trait]
impl Control for Cluster {
    fn state(&self) -> Arc<State> {
        self.state.borrow().clone()
    }

    fn watch(&self) -> watch::Receiver<Arc<State>> {
        self.state.subscribe()
    }

    async fn current(&self) -> Result<Arc<State>> {
        Ok(self.state())
    }

    async fn change(&self, change: Change) -> Result<Arc<State>> {
        let mut state = State::clone(&self.state());
        state.apply(change)?;
        self.state.send_replace(Arc::new(state));
        Ok(self.state())
    }

    fn leads(&self) -> bool {
        false
    }
}
