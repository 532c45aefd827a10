//! A cluster of real processes on loopback. A node keeps its ports and its command line for life.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::daemon::{Daemon, wipe};
use crate::{Admin, Authority, Binaries, Client, Exit, Keys, PATIENCE, Port, Process, wait_for};

pub const SECRET: &str = "the secret of a test cluster";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `onefold storage-node`, with one disk.
    Storage,
    /// `onefold access-node`.
    Access,
    /// `onefold serve`, with one disk.
    Serve,
}

/// All that goes into a node's command line.
struct Plan {
    binaries: Binaries,
    role: Role,
    secret: Option<&'static str>,
    name: String,
    dir: PathBuf,
    /// The size of each disk. None leaves it uncapped.
    sizes: Vec<Option<usize>>,
    /// Empty for the founder.
    join: Vec<SocketAddr>,
    s3: Option<Port>,
    rpc: Port,
    admin: Port,
    tls: Option<Authority>,
    env: Vec<(String, String)>,
}

impl Plan {
    fn disk(&self, number: usize) -> PathBuf {
        self.dir.join(if number == 0 { self.name.clone() } else { format!("{}.{number}", self.name) })
    }

    fn command(&self) -> Command {
        let mut command = self.binaries.onefold();
        command.current_dir(&self.dir).envs(self.secret.map(|secret| ("ONEFOLD_CLUSTER_SECRET", secret)));
        match self.role {
            Role::Storage => command.args(["storage-node", "--name", &self.name]),
            Role::Access => command.arg("access-node"),
            Role::Serve => command.arg("serve"),
        };
        for (number, size) in self.sizes.iter().enumerate() {
            let cap = size.map(|size| format!("={size}")).unwrap_or_default();
            command.arg("--disk").arg(format!("{}{cap}", self.disk(number).display()));
        }
        if self.role == Role::Storage && self.join.is_empty() {
            command.arg("--init");
        }
        command.args(self.tls.iter().flat_map(Authority::flags)).envs(self.env.iter().cloned());
        let own = [("--rpc", &self.rpc), ("--admin", &self.admin)].into_iter();
        let own =
            own.chain(self.s3.iter().map(|port| ("--s3", port))).map(|(flag, port)| (flag, port.address()));
        for (flag, address) in own.chain(self.join.iter().map(|&seed| ("--join", seed))) {
            command.arg(flag).arg(address.to_string());
        }
        command
    }
}

pub struct Node {
    daemon: Daemon,
    plan: Plan,
}

impl Node {
    fn spawn(plan: Plan) -> Self {
        Self { daemon: Daemon::spawn(&plan.name, plan.command()), plan }
    }

    pub fn role(&self) -> Role {
        self.plan.role
    }

    pub fn rpc(&self) -> SocketAddr {
        self.plan.rpc.address()
    }

    pub fn admin(&self) -> SocketAddr {
        self.plan.admin.address()
    }

    /// None for a storage node.
    pub fn s3(&self) -> Option<SocketAddr> {
        self.plan.s3.as_ref().map(Port::address)
    }

    /// A client with the root key.
    pub fn client(&self) -> Client {
        Client::new(self.s3().expect("a node that serves S3"), Keys::root()).over(self.plan.tls.as_ref())
    }

    pub fn operator(&self) -> Admin {
        Admin { binaries: self.plan.binaries, address: self.admin(), tls: self.plan.tls.clone() }
    }

    pub fn pid(&self) -> u32 {
        self.daemon.process.pid()
    }

    /// The latest process, to kill, stop, freeze or wake.
    pub fn process(&mut self) -> &mut Process {
        &mut self.daemon.process
    }

    /// Sets a variable for the next start.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.plan.env.push((name.into(), value.into()));
    }

    /// Kills the process if it still runs, and starts another without waiting for it.
    pub fn respawn(&mut self) {
        self.daemon.respawn(self.plan.command());
    }

    pub fn wait_ready(&mut self) {
        if let Err(exit) = self.daemon.announced("Admin:") {
            panic!("{} did not start: {exit}", self.plan.name);
        }
    }

    pub fn disk(&self, number: usize) -> PathBuf {
        self.plan.disk(number)
    }

    /// Leaves an empty folder where each of its disks was.
    pub fn wipe(&self) {
        (0..self.plan.sizes.len()).for_each(|number| wipe(&self.plan.disk(number)));
    }

    /// Runs `onefold recover` on its first disk.
    pub fn recover(&self) -> Exit {
        Process::run(self.plan.binaries.onefold().args(["recover", "--disk"]).arg(self.disk(0)))
    }

    /// The standard error of every process so far.
    pub fn log(&self) -> String {
        self.daemon.log()
    }
}

/// Nodes are numbered in the order of their adding. Dropping it kills them and removes their disks.
pub struct Cluster {
    // Declared before `dir`, so that the processes die before their disks go.
    pub nodes: Vec<Node>,
    binaries: Binaries,
    dir: TempDir,
}

impl Cluster {
    /// Starts the nodes all at once, with their disks under `parent`, and waits until they are settled.
    /// The first founds the cluster, which is to survive two failures.
    pub fn start(binaries: Binaries, parent: &Path, roles: &[(Role, usize)]) -> Self {
        let mut cluster = Self::empty(binaries, parent);
        cluster.grow(roles);
        cluster
    }

    pub fn empty(binaries: Binaries, parent: &Path) -> Self {
        let dir = TempDir::with_prefix_in("onefold-", parent).expect("a folder for the disks");
        Self { nodes: Vec::new(), binaries, dir }
    }

    /// Starts a node with disks of these sizes, and does not wait for it.
    pub fn add(&mut self, role: Role, sizes: &[usize]) {
        self.nodes
            .push(Node::spawn(Plan { sizes: sizes.iter().copied().map(Some).collect(), ..self.plan(role) }));
    }

    /// Starts a node whose S3 and admin ports serve TLS, and does not wait for it.
    pub fn add_with_tls(&mut self, role: Role, authority: &Authority) {
        self.nodes.push(Node::spawn(Plan { tls: Some(authority.clone()), ..self.plan(role) }));
    }

    /// Adds so many nodes of each role, and waits until the cluster is settled.
    pub fn grow(&mut self, roles: &[(Role, usize)]) {
        for role in roles.iter().flat_map(|&(role, count)| std::iter::repeat_n(role, count)) {
            self.nodes.push(Node::spawn(self.plan(role)));
        }
        self.settle();
    }

    /// Starts a node that tries to join with another secret, or none. It is not counted among the nodes.
    pub fn outsider(&self, role: Role, secret: Option<&'static str>) -> Node {
        Node::spawn(Plan { secret, ..self.plan(role) })
    }

    fn plan(&self, role: Role) -> Plan {
        Plan {
            binaries: self.binaries,
            role,
            secret: Some(SECRET),
            name: format!("{role:?}-{}", self.nodes.len()).to_lowercase(),
            dir: self.dir.path().into(),
            sizes: vec![None; usize::from(role != Role::Access)],
            join: self.nodes.iter().filter(|node| node.role() != Role::Access).map(Node::rpc).collect(),
            s3: (role != Role::Storage).then(Port::reserve),
            rpc: Port::reserve(),
            admin: Port::reserve(),
            tls: None,
            env: Vec::new(),
        }
    }

    /// Waits until every node is up, and no repair or move is pending.
    pub fn settle(&mut self) {
        self.nodes.iter_mut().for_each(Node::wait_ready);
        let (nodes, patience) = (self.nodes.len().to_string(), format!("{}s", PATIENCE.as_secs() - 10));
        self[0].operator().nodectl(&["wait", "--nodes", &nodes, "--timeout", &patience]).success();
    }

    /// The number of the Raft leader, as the last node knows it.
    pub fn leader(&self) -> usize {
        wait_for("a leader", || {
            let status = self.nodes.last()?.operator().status();
            let leader = status["nodes"].as_array()?.iter().find(|node| node["leader"] == true)?;
            self.nodes.iter().position(|node| leader["address"] == node.rpc().to_string())
        })
    }
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, node: usize) -> &Node {
        &self.nodes[node]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, node: usize) -> &mut Node {
        &mut self.nodes[node]
    }
}
