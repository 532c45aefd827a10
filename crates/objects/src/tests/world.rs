//! What surrounds the access nodes, in memory: the control state, the logs and the network.
//!
//! Every call of a node takes a seeded time, and none is made or answered while the node is frozen.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use onefold_block::{
    Address, CallError, Error, Handler, Log, LogStore, Messenger, NodeId, OwnerId, Peer, RecordNumber,
    Recovered, Result, Tenure, Topic,
};
use onefold_control::{Change, Claim, Control, NodeInfo, State};
use onefold_env::Clock;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, advance, sleep, timeout};

use super::*;
use crate::timestamp::DAY;

pub struct World {
    pub blocks: MemoryStore,
    pub state: watch::Sender<Arc<State>>,
    /// Of each log: the lowest generation that is not fenced, and its records by number.
    pub logs: Mutex<BTreeMap<OwnerId, (u64, Vec<Bytes>)>>,
    pub weather: Mutex<Weather>,
    rng: Mutex<fastrand::Rng>,
    began: Instant,
    /// The days by which each node's clock is ahead.
    shifts: Mutex<BTreeMap<NodeId, i64>>,
    frozen: watch::Sender<Vec<NodeId>>,
    handlers: Mutex<BTreeMap<NodeId, Arc<dyn Handler>>>,
}

#[derive(Clone, Copy, Default)]
pub struct Weather {
    pub longest_delay_ms: u64,
    /// The share of messages, and of answers, that are lost. Those of control changes may also come late.
    pub loss: f64,
    pub store_is_down: bool,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let (blocks, state, logs, weather, frozen, handlers, shifts) = Default::default();
        Arc::new(Self {
            blocks,
            state,
            logs,
            weather,
            frozen,
            handlers,
            shifts,
            began: Instant::now(),
            rng: fastrand::Rng::with_seed(seed).into(),
        })
    }

    pub fn start(self: &Arc<Self>, node: NodeId, balance: Balance) -> Objects {
        self.set_up(node, true);
        let (known, env) =
            (watch::Sender::new(self.state.borrow().clone()), Env::simulated(self.rng.lock().u64(..)));
        let port = Arc::new(Port { world: self.clone(), node, known });
        tokio::spawn(port.clone().follow());
        let env = Env { clock: port.clone(), ..env };
        let merge_interval = Duration::from_millis(700);
        let config = Config { node, log_bytes: 8 << 20, cache_bytes: 8 << 20, merge_interval, balance };
        let (blocks, world) = (Arc::new(self.blocks.clone()), self.clone());
        let contents = Contents::new(blocks.clone(), env.clone(), 64 << 20);
        let is_available = move || !world.weather.lock().store_is_down;
        let logs = Arc::new(Logs(port.clone()));
        let objects = Objects::start(config, port.clone(), blocks, logs, port, is_available, contents, env);
        self.handlers.lock().insert(node, objects.handler());
        objects
    }

    pub fn set_up(&self, node: NodeId, up: bool) {
        let info = NodeInfo {
            name: String::new(),
            address: node.to_string(),
            rack: String::new(),
            access: true,
            up,
            shard: None,
        };
        self.state.send_modify(|state| {
            let state = Arc::make_mut(state);
            state.nodes.insert(node, info);
            state.number += 1;
        });
    }

    /// Stops the node, and marks it down as late as a cluster would.
    pub async fn freeze(&self, node: NodeId) {
        self.frozen.send_modify(|frozen| frozen.push(node));
        sleep(Duration::from_secs(3)).await;
        self.set_up(node, false);
    }

    pub fn wake(&self, node: NodeId) {
        self.frozen.send_modify(|frozen| frozen.retain(|&other| other != node));
        self.set_up(node, true);
    }

    /// It began at 8 in the morning.
    pub fn true_time(&self) -> Timestamp {
        Timestamp(1_800_000_000_000) + self.began.elapsed()
    }

    pub fn shift_clock(&self, node: NodeId, days: i64) {
        *self.shifts.lock().entry(node).or_default() += days;
    }

    /// Then leaves the nodes time to compare their clocks and to apply their rules.
    pub async fn pass_days(&self, days: u64) {
        advance(Duration::from_millis(days * DAY)).await;
        sleep(Duration::from_secs(20)).await;
    }

    /// The owner of each range, in key order.
    pub fn owners(&self) -> Vec<NodeId> {
        self.state.borrow().ranges.iter().map(|(_, range)| range.owner).collect()
    }

    async fn travel(&self, node: NodeId) {
        let delay = self.rng.lock().u64(..=self.weather.lock().longest_delay_ms);
        if delay > 0 {
            sleep(Duration::from_millis(delay)).await;
        }
        drop(self.frozen.subscribe().wait_for(|frozen| !frozen.contains(&node)).await);
    }

    fn loses(&self) -> bool {
        self.rng.lock().f64() < self.weather.lock().loss
    }

    fn apply(&self, change: Change) -> Result<Arc<State>> {
        let mut state = State::clone(&self.state.borrow());
        state.apply(change)?;
        self.state.send_replace(Arc::new(state));
        Ok(self.state.borrow().clone())
    }
}

struct Port {
    world: Arc<World>,
    node: NodeId,
    known: watch::Sender<Arc<State>>,
}

impl Port {
    async fn follow(self: Arc<Self>) {
        let mut states = self.world.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            self.world.travel(self.node).await;
            self.known.send_replace(state);
            states.changed().await.unwrap();
        }
    }

    async fn there_and_back<T>(&self, act: impl FnOnce(&World) -> Result<T>) -> Result<T> {
        self.world.travel(self.node).await;
        if self.world.weather.lock().store_is_down {
            return Err(Error::Unavailable("too much is down".into()));
        }
        let outcome = act(&self.world);
        self.world.travel(self.node).await;
        outcome
    }
}

impl Clock for Port {
    fn now(&self) -> SystemTime {
        let days = self.world.shifts.lock().get(&self.node).copied().unwrap_or(0);
        Timestamp(self.world.true_time().0.saturating_add_signed(days * DAY as i64)).into()
    }
}

#[async_trait]
impl Control for Port {
    fn state(&self) -> Arc<State> {
        self.known.borrow().clone()
    }

    fn watch(&self) -> watch::Receiver<Arc<State>> {
        self.known.subscribe()
    }

    async fn current(&self) -> Result<Arc<State>> {
        self.there_and_back(|world| Ok(world.state.borrow().clone())).await
    }

    async fn change(&self, change: Change) -> Result<Arc<State>> {
        if !(0..10).any(|_| self.world.loses()) {
            return self.there_and_back(|world| world.apply(change)).await;
        }
        let (world, late) = (self.world.clone(), Duration::from_millis(self.world.rng.lock().u64(..1000)));
        tokio::spawn(async move {
            sleep(late).await;
            drop(world.apply(change));
        });
        Err(Error::Unavailable("the change timed out".into()))
    }

    fn leads(&self) -> bool {
        false
    }
}

#[async_trait]
impl Messenger for Port {
    async fn call(
        &self,
        peer: &Peer,
        _: Topic,
        message: Bytes,
        deadline: Duration,
    ) -> Result<Bytes, CallError> {
        let (world, to) = (&self.world, peer.node.unwrap());
        let exchange = async {
            world.travel(self.node).await;
            if world.loses() {
                return Err(CallError::NotDelivered("no connection".into()));
            }
            world.travel(to).await;
            let handler = world.handlers.lock()[&to].clone();
            let answer = handler.handle(message).await.unwrap();
            world.travel(self.node).await;
            if world.loses() { Err(CallError::NoAnswer("the connection broke".into())) } else { Ok(answer) }
        };
        timeout(deadline, exchange).await.unwrap_or_else(|_| Err(CallError::NoAnswer("too late".into())))
    }
}

struct Logs(Arc<Port>);

struct OpenLog {
    port: Arc<Port>,
    owner: OwnerId,
    generation: u64,
}

#[async_trait]
impl LogStore for Logs {
    async fn open(&self, owner: OwnerId, tenure: Tenure) -> Result<Recovered> {
        let port = self.0.clone();
        let claimed = port.change(Change::ClaimLog { owner, claim: Claim::Tenure(tenure) }).await?;
        let state = &claimed.logs[&owner];
        let log = Arc::new(OpenLog { port: port.clone(), owner, generation: state.claimed });
        let fence = |(open, records): &mut (u64, Vec<Bytes>)| {
            *open = state.claimed;
            if state.generation == 0 {
                records.clear();
            }
            records[state.first.0 as usize..].to_vec()
        };
        let records = log.unless_fenced(fence).await?;
        port.change(Change::SwitchLog { owner, generation: state.claimed, disks: Vec::new() }).await?;
        Ok(Recovered { root: state.root, first: state.first, records, log })
    }
}

impl OpenLog {
    async fn unless_fenced<T>(&self, act: impl FnOnce(&mut (u64, Vec<Bytes>)) -> T) -> Result<T> {
        let on_disks = |world: &World| {
            let mut logs = world.logs.lock();
            let log = logs.entry(self.owner).or_default();
            if self.generation < log.0 { Err(Error::Deposed) } else { Ok(act(log)) }
        };
        self.port.there_and_back(on_disks).await
    }
}

#[async_trait]
impl Log for OpenLog {
    fn generation(&self) -> u64 {
        self.generation
    }

    async fn append(&self, record: Bytes) -> Result<RecordNumber> {
        let append = |(_, records): &mut (u64, Vec<Bytes>)| {
            records.push(record);
            RecordNumber(records.len() as u64 - 1)
        };
        self.unless_fenced(append).await
    }

    async fn confirm(&self) -> Result<()> {
        self.unless_fenced(|_| ()).await
    }

    async fn checkpoint(&self, root: Option<Address>, next: RecordNumber) -> Result<()> {
        let Self { owner, generation, .. } = *self;
        self.port.change(Change::Checkpoint { owner, generation, root, next }).await.map(drop)
    }
}
