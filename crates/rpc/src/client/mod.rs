//! The calling side: other nodes' disks, shards and handlers.
//!
//! A peer has up to two connections, each opened by its first use: one for Raft and control, and one for
//! the rest. No call is ever sent twice.

mod channel;
mod disk;
mod link;
mod shard;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{CallError, ClusterId, DiskId, Messenger, Peer, Shard, Topic};
use onefold_disk::Disk;
use onefold_env::waking_time;
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::channel::with_bulk;
use self::disk::RemoteDisk;
use self::link::Link;
use self::shard::RemoteShard;
use crate::framing::Bulk;
use crate::proto::Opaque;
use crate::proto::node_client::NodeClient;
use crate::{Transport, status};

/// A connection goes once it has had no user for between one and two of these.
const UNUSED: Duration = Duration::from_secs(30);

/// Dropping the last clone closes its connections.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    caller: Arc<Caller>,
    links: [Mutex<BTreeMap<Peer, Entry>>; 2],
    stop: CancellationToken,
    _stop: DropGuard,
}

/// What all of a client's links share.
struct Caller {
    transport: Transport,
    cluster: OnceLock<ClusterId>,
    era: AtomicU64,
    calls: AtomicU64,
}

#[derive(Clone, Copy)]
enum Lane {
    Control,
    Data,
}

struct Entry {
    link: Arc<Link>,
    used: bool,
    _close: DropGuard,
}

impl Client {
    /// Call it inside a tokio runtime.
    pub fn new(transport: Transport) -> Self {
        let caller = Arc::new(Caller {
            transport,
            cluster: OnceLock::new(),
            era: AtomicU64::new(0),
            calls: AtomicU64::new(0),
        });
        let stop = CancellationToken::new();
        let inner = Inner { caller, links: Default::default(), _stop: stop.clone().drop_guard(), stop };
        let client = Self(Arc::new(inner));
        let weak = Arc::downgrade(&client.0);
        tokio::spawn(client.0.stop.clone().run_until_cancelled_owned(async move {
            loop {
                waking_time(UNUSED).await;
                let Some(inner) = weak.upgrade() else { return };
                for links in &inner.links {
                    links.lock().retain(|_, entry| std::mem::take(&mut entry.used) || entry.link.is_held());
                }
            }
        }));
        client
    }

    /// Until this is said, once and for good, peers take only [`Topic::Control`].
    pub fn identify(&self, cluster: ClusterId) {
        let known = *self.0.caller.cluster.get_or_init(|| cluster);
        assert_eq!(known, cluster, "a node belongs to one cluster");
    }

    /// Says on every call that this node has heard of that recovery.
    pub fn enter(&self, era: u64) {
        self.0.caller.era.fetch_max(era, Relaxed);
    }

    /// Its `is_up` is false while the peer is suspect, or says that the disk is out of service.
    pub fn disk(&self, peer: &Peer, id: DiskId) -> Arc<dyn Disk> {
        Arc::new(RemoteDisk { link: self.link(peer, Lane::Data), id })
    }

    pub fn shard(&self, peer: &Peer) -> Arc<dyn Shard> {
        Arc::new(RemoteShard(self.link(peer, Lane::Data)))
    }

    /// False while the peer is suspect. One that was never tried counts as up.
    pub fn is_up(&self, peer: &Peer) -> bool {
        self.link(peer, Lane::Data).is_up()
    }

    /// How many calls it has sent, not counting keepalives.
    pub fn calls(&self) -> u64 {
        self.0.caller.calls.load(Relaxed)
    }

    fn link(&self, peer: &Peer, lane: Lane) -> Arc<Link> {
        let mut links = self.0.links[lane as usize].lock();
        if let Some(entry) = links.get_mut(peer) {
            entry.used = true;
            return entry.link.clone();
        }
        let close = self.0.stop.child_token();
        let link = Link::open(self.0.caller.clone(), peer.clone(), close.clone());
        links.insert(peer.clone(), Entry { link: link.clone(), used: true, _close: close.drop_guard() });
        link
    }
}

#[async_trait]
impl Messenger for Client {
    async fn call(
        &self,
        peer: &Peer,
        topic: Topic,
        message: Bytes,
        deadline: Duration,
    ) -> Result<Bytes, CallError> {
        let lane = match topic {
            Topic::Raft | Topic::Control => Lane::Control,
            Topic::Metadata | Topic::Status | Topic::Collection => Lane::Data,
        };
        let request = with_bulk(Opaque::default(), Bulk(vec![message]));
        let send = |channel| async move {
            let mut node = NodeClient::new(channel);
            match topic {
                Topic::Raft => node.raft(request).await,
                Topic::Control => node.control(request).await,
                Topic::Metadata => node.metadata(request).await,
                Topic::Status => node.status(request).await,
                Topic::Collection => node.collection(request).await,
            }
        };
        match self.link(peer, lane).call(deadline, send).await {
            Ok(mut reply) => Ok(Bulk::arrived(reply.extensions_mut())),
            Err(failure) => Err(status::to_call(&failure, &peer.address)),
        }
    }
}
