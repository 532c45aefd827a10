//! The answering side. It listens first and is given what to serve later, as the node starts.

mod accept;
mod calls;
mod disks;
mod gate;
mod refusals;
mod services;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use onefold_block::{ClusterId, DiskId, Handler, NodeId, Shard, Topic};
use onefold_disk::Disk;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::refusals::Refusals;
use crate::Transport;

/// The most that unanswered requests may hold. It is reached only if a disk hangs and its callers move on.
const REQUEST_BYTES: usize = 512 << 20;

/// Dropping it closes the port and its connections. Changes that a disk has begun still finish.
pub struct Server {
    address: String,
    served: Arc<Served>,
    _stop: DropGuard,
}

struct Served {
    transport: Transport,
    identity: OnceLock<(ClusterId, NodeId)>,
    era: AtomicU64,
    handlers: RwLock<BTreeMap<Topic, Arc<dyn Handler>>>,
    disks: RwLock<BTreeMap<DiskId, Arc<dyn Disk>>>,
    shard: RwLock<Option<Arc<dyn Shard>>>,
    request_bytes: Semaphore,
    refusals: Refusals,
    calls: AtomicU64,
    stop: CancellationToken,
}

impl Server {
    pub async fn listen(transport: Transport, address: &str) -> io::Result<Self> {
        let listener = transport.network.listen(address).await?;
        let (address, stop) = (listener.address()?, CancellationToken::new());
        let served = Arc::new(Served {
            transport,
            identity: OnceLock::new(),
            era: AtomicU64::new(0),
            handlers: RwLock::default(),
            disks: RwLock::default(),
            shard: RwLock::default(),
            request_bytes: Semaphore::new(REQUEST_BYTES),
            refusals: Refusals::default(),
            calls: AtomicU64::new(0),
            stop: stop.clone(),
        });
        tokio::spawn(stop.clone().run_until_cancelled_owned(accept::accept_all(listener, served.clone())));
        Ok(Self { address, served, _stop: stop.drop_guard() })
    }

    /// Where it listens.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Until this is said, once and for good, it takes only [`Topic::Control`], from callers that name no node.
    pub fn identify(&self, cluster: ClusterId, node: NodeId) {
        let known = *self.served.identity.get_or_init(|| (cluster, node));
        assert_eq!(known, (cluster, node), "a node has one identity");
    }

    /// From now on it takes only [`Topic::Control`] from callers of an earlier era.
    pub fn enter(&self, era: u64) {
        self.served.era.fetch_max(era, Relaxed);
    }

    /// Replaces the topic's handler, if it had one.
    pub fn handle(&self, topic: Topic, handler: Arc<dyn Handler>) {
        self.served.handlers.write().insert(topic, handler);
    }

    pub fn serve_disk(&self, id: DiskId, disk: Arc<dyn Disk>) {
        self.served.disks.write().insert(id, disk);
    }

    pub fn withdraw_disk(&self, id: DiskId) {
        self.served.disks.write().remove(&id);
    }

    pub fn withdraw_shard(&self) {
        self.served.shard.write().take();
    }

    pub fn serve_shard(&self, shard: Arc<dyn Shard>) {
        *self.served.shard.write() = Some(shard);
    }

    /// How many calls it has admitted, not counting keepalives.
    pub fn calls(&self) -> u64 {
        self.served.calls.load(Relaxed)
    }
}
