//! What a node is started with.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{CallError, Messenger, Peer, Topic};
use onefold_collect::Pace;
use onefold_objects::Balance;
use onefold_rpc::{Client, Server, Transport};

use crate::{Drive, Memory};

const DEFAULT_SURVIVE: u32 = 2;

pub struct Config {
    pub name: String,
    pub rack: String,
    /// Empty on a node that only serves objects.
    pub drives: Vec<Arc<dyn Drive>>,
    /// Whether it serves objects, and so owns key ranges.
    pub access: bool,
    /// None for a machine that serves alone.
    pub rpc: Option<Rpc>,
    pub join: Vec<String>,
    /// Whether to found a cluster if neither the drives nor the nodes in `join` know of one.
    pub init: bool,
    pub survive: Survive,
    pub memory: Memory,
    pub balance: Balance,
    pub gc: Pace,
}

impl Config {
    /// A whole store on one machine.
    pub fn alone(name: String, drives: Vec<Arc<dyn Drive>>, memory: Memory) -> Self {
        let survive = Survive::default();
        Self {
            name,
            rack: String::new(),
            drives,
            access: true,
            rpc: None,
            join: Vec::new(),
            init: true,
            survive,
            memory,
            balance: Balance::default(),
            gc: Pace::default(),
        }
    }
}

/// How many failures the cluster is to survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survive {
    /// A cluster that exists keeps what it has.
    AtFounding(u32),
    /// Likewise, unless the node was last started with something else.
    WhenChanged(u32),
}

impl Default for Survive {
    fn default() -> Self {
        Self::AtFounding(DEFAULT_SURVIVE)
    }
}

/// A node's port for other nodes, and its connections to theirs.
pub struct Rpc {
    pub server: Server,
    pub client: Client,
    /// Where other nodes reach the port.
    pub address: String,
}

impl Rpc {
    pub async fn listen(transport: Transport, address: &str, advertise: Option<String>) -> io::Result<Self> {
        let server = Server::listen(transport.clone(), address).await?;
        let address = advertise.unwrap_or_else(|| server.address().into());
        Ok(Self { server, client: Client::new(transport), address })
    }

    /// From now on its disks and keys are closed to nodes that have not heard of this recovery.
    pub(crate) fn enter(&self, era: u64) {
        self.client.enter(era);
        self.server.enter(era);
    }
}

/// The messenger of a node without an [`Rpc`].
pub(crate) struct Unconnected;

#[async_trait]
impl Messenger for Unconnected {
    async fn call(&self, _: &Peer, _: Topic, _: Bytes, _: Duration) -> Result<Bytes, CallError> {
        Err(CallError::NotDelivered("this node has no RPC port".into()))
    }
}
