//! The simulated hosts, and what can be done to them from outside.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::LocalBoxFuture;
use onefold_block::Topic;
use onefold_collect::Pace;
use onefold_control::{Control, JoinError};
use onefold_derrick::Survives;
use onefold_engine::Health;
use onefold_objects::Balance;
use onefold_rpc::Transport;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep;
use turmoil::Sim;

use super::history::History;
use super::meddling::{Meddling, Stall};
use super::network::{PORT, Simulated, Trace};
use super::shunning::{Shunned, Shunning};
use super::unfenced::Unfenced;
use super::workload::{KEYS, Workload};
use crate::tests::machine::{Bay, Client, Machine};
use crate::{Config, Node, Rpc, StartError};

const TICK: Duration = Duration::from_millis(5);
const CLIENTS_EACH: usize = 3;
pub const RACKS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Shape {
    pub storage: usize,
    pub disks_each: usize,
    pub access: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NoFences,
    NoSyncs,
    HiddenHolds,
}

type Job = Box<dyn FnOnce(Rc<Node>) -> LocalBoxFuture<'static, ()>>;

pub type Pending<T> = Rc<Cell<Option<T>>>;

/// What outlasts a host's process.
pub struct Host {
    name: String,
    machine: RefCell<Machine>,
    pub network: Simulated,
    /// The running process, once it has started.
    process: RefCell<Option<(Weak<Node>, mpsc::UnboundedSender<Job>)>>,
}

impl Host {
    /// Only to look at. Out here tokio's clock is the machine's, so what may read it goes through `begin`.
    pub fn node(&self) -> Option<Rc<Node>> {
        self.process.borrow().as_ref()?.0.upgrade()
    }
}

#[derive(Clone)]
struct Shared {
    shape: Shape,
    flaw: Option<Flaw>,
    history: Rc<RefCell<History>>,
    clients_run: Rc<Cell<bool>>,
    /// None unless it is set, so that many cycles fit among the faults.
    rest: Rc<Cell<u32>>,
    grace: Rc<Cell<Duration>>,
    /// The hosts that have not joined yet, or have been removed.
    outsiders: Rc<RefCell<BTreeSet<usize>>>,
    shunned: Shunned,
    stall: Arc<Mutex<Option<Stall>>>,
}

pub struct World {
    sim: Sim<'static>,
    pub hosts: Vec<Rc<Host>>,
    pub trace: Trace,
    shared: Shared,
}

impl Shared {
    fn storage(&self) -> Vec<usize> {
        (0..self.shape.storage).filter(|host| !self.outsiders.borrow().contains(host)).collect()
    }
}

fn address(host: usize) -> String {
    format!("host{host}:{PORT}")
}

/// Every host starts with the same command line each time, and the first three may each found the cluster.
async fn process(number: usize, host: Rc<Host>, shared: Shared) -> turmoil::Result {
    while shared.outsiders.borrow().contains(&number) {
        sleep(Duration::from_millis(100)).await;
    }
    let transport = Transport::insecure(Arc::new(host.network.clone()));
    let rpc = Some(Rpc::listen(transport, &address(number), None).await?);
    let (config, env) = host.machine.borrow_mut().config();
    let (access, join) =
        (number >= shared.shape.storage, shared.storage().into_iter().take(3).map(address).collect());
    // Eager, so that ranges split, move and join in the midst of the faults.
    let balance =
        Balance { interval: Duration::from_millis(500), busy: 2.0, imbalance: 1.3, ranges_per_node: 1 };
    let gc = Pace { rest: shared.rest.get(), grace: shared.grace.get(), ..Pace::default() };
    let config = Config {
        name: host.name.clone(),
        rack: (number % RACKS).to_string(),
        access,
        rpc,
        join,
        init: number < 3,
        balance,
        gc,
        ..config
    };
    let node = match Node::start(config, env.clone()).await {
        Err(StartError::Join(JoinError::Removed)) => std::future::pending().await,
        node => Rc::new(node?),
    };

    let rpc = node.rpc.as_ref().unwrap();
    for (topic, handler) in node.control.handlers().into_iter().filter(|(topic, _)| *topic == Topic::Control)
    {
        rpc.server.handle(topic, Arc::new(Shunning(handler, shared.shunned.clone())));
    }
    let (stall, hides_holds) = (shared.stall.clone(), shared.flaw == Some(Flaw::HiddenHolds));
    let meddling = Meddling { handler: node.collector.handler(), host: number, stall, hides_holds };
    rpc.server.handle(Topic::Collection, Arc::new(meddling));
    if shared.flaw == Some(Flaw::NoFences) {
        for disk in node.storage.local_disks() {
            rpc.server.serve_disk(disk.label().disk, Arc::new(Unfenced(Arc::new(disk))));
        }
    }
    for client in 0..CLIENTS_EACH * usize::from(access) {
        tokio::task::spawn_local(run_client(
            node.clone(),
            shared.clone(),
            Rng::with_seed(env.random.u64()),
            client == 0,
        ));
    }
    let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
    host.process.replace(Some((Rc::downgrade(&node), jobs)));
    while let Some(job) = queue.recv().await {
        tokio::task::spawn_local(job(node.clone()));
    }
    Ok(())
}

pub async fn client_of(node: &Node) -> Client {
    loop {
        match Client::of(node).await {
            Ok(client) => return client,
            Err(_) => sleep(Duration::from_millis(200)).await,
        }
    }
}

async fn run_client(node: Rc<Node>, shared: Shared, rng: Rng, dawdles: bool) {
    let mut workload = Workload { client: client_of(&node).await, history: shared.history, rng, dawdles };
    loop {
        if shared.clients_run.get() && workload.rng.u8(..64) == 0 {
            drop(node.collector.request().await);
        }
        if shared.clients_run.get() { workload.step().await } else { sleep(Duration::from_millis(100)).await }
    }
}

impl World {
    pub fn new(seed: u64, shape: Shape, flaw: Option<Flaw>) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .enable_random_order()
            .tick_duration(TICK)
            .max_message_latency(Duration::from_millis([5, 20, 60][rng.usize(..3)]))
            .tcp_capacity(4096)
            .simulation_duration(Duration::MAX)
            .build();
        let shared = Shared {
            shape,
            flaw,
            history: Rc::default(),
            clients_run: Rc::default(),
            rest: Rc::default(),
            grace: Rc::new(Pace::default().grace.into()),
            outsiders: Rc::default(),
            shunned: Shunned::default(),
            stall: Arc::default(),
        };
        let (mut hosts, trace) = (Vec::new(), Trace::default());
        for number in 0..shape.storage + shape.access {
            let machine =
                Machine::new(rng.u64(..), if number < shape.storage { shape.disks_each } else { 0 });
            machine
                .bays
                .iter()
                .filter(|_| flaw == Some(Flaw::NoSyncs))
                .for_each(|bay| bay.disk.ignore_syncs());
            let (name, network) = (format!("host{number}"), Simulated::new(number, trace.clone()));
            let host = Rc::new(Host { name, machine: machine.into(), network, process: RefCell::default() });
            let (its, shared) = (host.clone(), shared.clone());
            sim.host(&*host.name, move || process(number, its.clone(), shared.clone()));
            hosts.push(host);
        }
        Self { sim, hosts, trace, shared }
    }

    pub fn storage(&self) -> Vec<usize> {
        self.shared.storage()
    }

    pub fn access(&self) -> Vec<usize> {
        (self.shared.shape.storage..self.hosts.len()).collect()
    }

    /// Takes a step, since a leader's lease is measured by its host's clock.
    pub fn leader(&mut self) -> Result<Option<usize>, String> {
        let leads = async |node: &Node| node.control.leader() == Some(node.storage.node);
        let answers: Vec<_> = (0..self.hosts.len()).map(|host| self.begin(host, leads)).collect();
        self.step()?;
        Ok(answers.iter().position(|answer| answer.take() == Some(true)))
    }

    pub fn history(&self) -> std::cell::Ref<'_, History> {
        self.shared.history.borrow()
    }

    pub fn stall(&self) -> &Mutex<Option<Stall>> {
        &self.shared.stall
    }

    /// For the nodes that start from now on.
    pub fn set_rest(&self, rest: u32) {
        self.shared.rest.set(rest);
    }

    /// Likewise, so that some faults outlast it.
    pub fn shorten_grace(&self) {
        self.shared.grace.set(Duration::from_secs(2));
    }

    pub fn set_clients(&self, run: bool) {
        self.shared.clients_run.set(run);
    }

    /// A host that is no member does not start.
    pub fn set_member(&self, host: usize, is_member: bool) {
        let mut outsiders = self.shared.outsiders.borrow_mut();
        if is_member {
            outsiders.remove(&host)
        } else {
            outsiders.insert(host)
        };
    }

    pub fn equip(&self, host: usize, bays: Vec<Bay>) {
        self.hosts[host].machine.borrow_mut().bays = bays;
    }

    pub fn kill(&mut self, host: usize) {
        let host = &self.hosts[host];
        host.machine.borrow_mut().kill();
        host.network.while_dying(|| self.sim.crash(&*host.name));
        host.process.take();
    }

    pub fn cut_power(&mut self, host: usize) {
        self.kill(host);
        self.hosts[host].machine.borrow_mut().cut_power();
    }

    pub fn wipe(&mut self, host: usize) {
        self.kill(host);
        self.hosts[host].machine.borrow_mut().bays.iter_mut().for_each(|bay| bay.disk = Default::default());
    }

    fn links(&self, host: usize, others: &[usize], act: impl Fn(&Sim, &str, &str)) {
        let others = others.iter().filter(|&&other| other != host);
        others.for_each(|&other| act(&self.sim, &self.hosts[host].name, &self.hosts[other].name));
    }

    /// Holds the messages between them until the next mending.
    pub fn delay(&self, host: usize, others: &[usize]) {
        self.links(host, others, |sim, a, b| sim.hold(a, b));
    }

    /// Drops the messages between them.
    pub fn partition(&self, host: usize, others: &[usize]) {
        self.links(host, others, |sim, a, b| sim.partition(a, b));
    }

    pub fn shun(&self, host: usize) {
        self.shared.shunned.lock().push(address(host));
    }

    /// Restores every link and starts every host that is down.
    pub fn mend(&mut self) {
        self.shared.shunned.lock().clear();
        let all: Vec<usize> = (0..self.hosts.len()).collect();
        for &host in &all {
            self.links(host, &all[host..], |sim, a, b| {
                sim.release(a, b);
                sim.repair(a, b);
            });
            if !self.sim.is_host_running(&*self.hosts[host].name) {
                self.sim.bounce(&*self.hosts[host].name);
            }
        }
    }

    pub fn run_for(&mut self, time: Duration) -> Result<(), String> {
        (0..time.as_millis() / TICK.as_millis()).try_for_each(|_| self.step())
    }

    fn step(&mut self) -> Result<(), String> {
        self.sim.step().map(drop).map_err(|error| format!("a node stopped: {error}"))
    }

    /// Starts `job` in a host's process, if that runs, and does not wait for it.
    pub fn begin<T: 'static>(&self, host: usize, job: impl AsyncFnOnce(&Node) -> T + 'static) -> Pending<T> {
        let result = Rc::new(Cell::new(None));
        let slot = result.clone();
        if let Some((_, jobs)) = &*self.hosts[host].process.borrow() {
            drop(jobs.send(Box::new(|node| Box::pin(async move { slot.set(Some(job(&node).await)) }))));
        }
        result
    }

    /// Runs `job` in a host's process, once that has started.
    pub fn on<T: 'static>(
        &mut self,
        host: usize,
        what: &str,
        job: impl AsyncFnOnce(&Node) -> T + 'static,
    ) -> Result<T, String> {
        self.until(host, what, |world| world.hosts[host].node().map(drop))?;
        let pending = self.begin(host, job);
        self.finish(host, what, pending)
    }

    pub fn finish<T>(&mut self, host: usize, what: &str, pending: Pending<T>) -> Result<T, String> {
        self.until(host, what, |_| pending.take())
    }

    pub fn until<T>(
        &mut self,
        host: usize,
        what: &str,
        probe: impl Fn(&Self) -> Option<T>,
    ) -> Result<T, String> {
        let deadline = self.sim.elapsed() + PATIENCE;
        while self.sim.elapsed() < deadline {
            if let Some(result) = probe(self) {
                return Ok(result);
            }
            self.step()?;
        }
        let state = self.hosts[host].node().map(|node| node.control.state());
        Err(format!("host {host} did not get to {what}: {state:x?}"))
    }

    /// Waits until every access node finds the cluster whole and healthy. Returns what it survives.
    pub fn settle(&mut self) -> Result<Survives, String> {
        let hosts = self.storage().len() + self.access().len();
        let settled = async move |node: &Node| loop {
            client_of(node).await;
            let (report, state) = (node.engine.report().await, node.control.state());
            let up = state.nodes.values().filter(|node| node.up).count();
            if up == hosts && report.health == Health::Healthy && !report.repairing {
                return report.survives;
            }
            sleep(Duration::from_millis(200)).await;
        };
        self.access().into_iter().try_fold(Survives::default(), |_, host| self.on(host, "settle", settled))
    }

    /// Reads and lists every key through every access node, into the history.
    pub fn read_back(&mut self) -> Result<(), String> {
        for host in self.access() {
            let history = self.shared.history.clone();
            self.on(host, "read everything back", async |node: &Node| {
                let mut workload = Workload {
                    client: client_of(node).await,
                    history,
                    rng: Rng::with_seed(0),
                    dawdles: false,
                };
                for key in 0..KEYS {
                    while workload.get(key).await.and(workload.list().await).is_err() {
                        sleep(Duration::from_millis(200)).await;
                    }
                }
            })?;
        }
        Ok(())
    }
}
