//! Machines that run control and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use futures::future::join_all;
use onefold_block::{CallError, ClusterId, DiskId, Handler, Messenger, NodeId, Peer, Topic};
use onefold_disk::fs::{FaultyDisk, Power};
use onefold_disk::{Label, LocalDisk, Options};
use onefold_env::{Env, Pool};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Cluster, Control, DiskInfo, Enrolment, JoinError, NodeInfo, Register, Settings, State};

#[derive(Default)]
pub struct Wires {
    handlers: BTreeMap<(String, Topic), Arc<dyn Handler>>,
    /// These reach only each other.
    pub cut_off: BTreeSet<String>,
    /// Every call: when, and from where.
    pub calls: Vec<(Instant, String)>,
}

#[derive(Default)]
pub struct Port(Arc<Mutex<Wires>>, String);

#[async_trait]
impl Messenger for Port {
    async fn call(
        &self,
        peer: &Peer,
        topic: Topic,
        message: Bytes,
        deadline: Duration,
    ) -> Result<Bytes, CallError> {
        let Self(wires, own) = self;
        let travel = || async {
            sleep(Duration::from_millis(1)).await;
            let is_cut = |wires: &Wires| wires.cut_off.contains(own) != wires.cut_off.contains(&peer.address);
            if is_cut(&wires.lock()) {
                std::future::pending::<()>().await;
            }
        };
        let call = async {
            wires.lock().calls.push((Instant::now(), own.clone()));
            travel().await;
            let handler = wires.lock().handlers.get(&(peer.address.clone(), topic)).cloned();
            let reply =
                handler.ok_or(CallError::NotDelivered("nothing listens".into()))?.handle(message).await;
            travel().await;
            reply.map_err(|error| CallError::NoAnswer(error.to_string()))
        };
        timeout(deadline, call).await.unwrap_or(Err(CallError::NoAnswer("timed out".into())))
    }
}

#[derive(Default)]
pub struct Bay {
    pub disk: FaultyDisk,
    label: Option<Label>,
}

pub fn open_disk(disk: &FaultyDisk, power: &Power, label: Label) -> LocalDisk {
    let options = Options::new(String::new(), None);
    LocalDisk::open(disk.mount(power), Arc::new(disk.index("")), label, Pool::Tasks, options).unwrap()
}

#[derive(Default)]
pub struct Machine {
    pub name: String,
    pub address: String,
    pub join: Vec<String>,
    pub init: bool,
    pub bays: Vec<Bay>,
    pub running: Option<Arc<Cluster>>,
    rng: Rng,
    wires: Arc<Mutex<Wires>>,
    power: Power,
    stop: CancellationToken,
}

impl Machine {
    pub async fn start(&mut self) -> Result<(), JoinError> {
        let (name, address) = (self.name.clone(), self.address.clone());
        let (join, init) = (self.join.clone(), self.init);
        let settings =
            Settings { name: name.clone(), address: address.clone(), join, init, first_survive: 2 };
        let port = Arc::new(Port(self.wires.clone(), address.clone()));
        let cluster = Cluster::new(settings, port, &Env::simulated(self.rng.u64(..)), &self.stop);
        let handlers = cluster.handlers().map(|(topic, handler)| ((address.clone(), topic), handler));
        self.wires.lock().handlers.extend(handlers);

        let open = |bay: &Bay| Some(open_disk(&bay.disk, &self.power, bay.label?));
        let mut disks: Vec<_> = self.bays.iter().filter_map(open).collect();
        let node = cluster.find(&disks, !self.bays.is_empty()).await?;
        for bay in self.bays.iter_mut().filter(|bay| bay.label.is_none()) {
            let label =
                Label { cluster: cluster.state().cluster, node, disk: DiskId(self.rng.u64(..)), salt: 1 };
            disks.push(open_disk(&bay.disk, &self.power, *bay.label.insert(label)));
        }
        if !disks.is_empty() {
            cluster.open(node, disks, &[], BTreeMap::new()).await?;
        }
        let describe = |(at, bay): (usize, &Bay)| {
            let (path, mount) = (at.to_string(), String::new());
            (
                bay.label.unwrap().disk,
                DiskInfo {
                    node,
                    path,
                    size: 1,
                    mount,
                    refilling: false,
                    problem: None,
                    leaving: false,
                    added: None,
                },
            )
        };
        let disks = self.bays.iter().enumerate().map(describe).collect();
        let info = NodeInfo {
            name,
            address,
            rack: String::new(),
            access: self.bays.is_empty(),
            up: true,
            shard: None,
        };
        cluster.enrol(Enrolment { node, info, disks, survive: None }).await?;
        self.running = Some(cluster);
        Ok(())
    }

    pub fn cut_power(&mut self) {
        std::mem::take(&mut self.power).fail_after(0);
        std::mem::take(&mut self.stop).cancel();
        self.wires.lock().handlers.retain(|(address, _), _| *address != self.address);
        self.bays.iter().for_each(|bay| bay.disk.lose_unsynced(&mut self.rng));
        self.running = None;
    }

    /// `onefold recover`, on a stopped machine.
    pub async fn give_word(&self) {
        let open = |bay: &Bay| Some(open_disk(&bay.disk, &self.power, bay.label?));
        Register::give_word(&self.bays.iter().filter_map(open).collect::<Vec<_>>()).await.unwrap();
    }

    /// The power fails by itself after so many more writes and syncs.
    pub fn fail_after(&self, steps: u64) {
        self.power.fail_after(steps);
    }

    pub fn control(&self) -> Arc<Cluster> {
        self.running.clone().unwrap()
    }

    pub fn id(&self) -> NodeId {
        self.bays
            .first()
            .map_or_else(|| *self.control().link.node.get().unwrap(), |bay| bay.label.unwrap().node)
    }
}

pub struct World {
    pub machines: Vec<Machine>,
    pub wires: Arc<Mutex<Wires>>,
    pub rng: Rng,
}

impl World {
    /// One machine for each number of disks. The first founds the cluster, and the others join it.
    pub fn new(seed: u64, disks: &[usize]) -> Self {
        let mut world = Self { machines: Vec::new(), wires: Arc::default(), rng: Rng::with_seed(seed) };
        disks.iter().for_each(|&disks| _ = world.add(disks));
        world
    }

    pub async fn started(seed: u64, disks: &[usize]) -> Self {
        let mut world = Self::new(seed, disks);
        world.start_all().await;
        world.settled().await;
        world
    }

    pub fn add(&mut self, disks: usize) -> &mut Machine {
        let number = self.machines.len();
        self.machines.push(Machine {
            name: format!("node{number}"),
            address: format!("host{number}"),
            join: if number == 0 { Vec::new() } else { vec!["host0".into()] },
            init: number == 0,
            bays: (0..disks).map(|_| Bay::default()).collect(),
            rng: self.rng.fork(),
            wires: self.wires.clone(),
            ..Machine::default()
        });
        &mut self.machines[number]
    }

    /// Starts those that are not running, in a random order.
    pub async fn start_all(&mut self) {
        let stopped = self.machines.iter_mut().filter(|machine| machine.running.is_none());
        let starts = stopped.map(|machine| async {
            sleep(Duration::from_millis(machine.rng.u64(..4) * 150)).await;
            machine.start().await.unwrap();
        });
        timeout(Duration::from_secs(30), join_all(starts)).await.expect("the machines start");
    }

    pub fn leader(&self) -> Option<usize> {
        self.machines.iter().position(|machine| machine.running.as_ref().is_some_and(|node| node.leads()))
    }

    /// Waits for a leader whose state meets the condition.
    pub async fn until(&self, seconds: u64, condition: impl Fn(&State) -> bool) -> Arc<State> {
        let began = Instant::now();
        loop {
            let state = self.leader().map(|leader| self.machines[leader].control().state());
            match state {
                Some(state) if condition(&state) => return state,
                _ if began.elapsed() < Duration::from_secs(seconds) => sleep(Duration::from_millis(20)).await,
                state => panic!(
                    "not within {seconds} s: {:?}",
                    state.map(|state| (state.nodes.clone(), state.voters.clone()))
                ),
            }
        }
    }

    pub async fn settled(&self) -> Arc<State> {
        self.until(10, |state| state.voters_are_settled() && state.nodes.values().all(|node| node.up)).await
    }

    pub fn clusters(&self) -> BTreeSet<ClusterId> {
        self.machines.iter().map(|machine| machine.control().state().cluster).collect()
    }
}
