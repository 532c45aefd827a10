//! One node's part in collection, and what an operator may ask of any node.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Handler, Messenger, NodeId, Result};
use onefold_control::{Change, Control};
use onefold_disk::{LocalDisk, SegmentId};
use onefold_engine::{Engine, LocalShard};
use onefold_env::Env;
use onefold_objects::{BucketUsage, Objects};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::crew::Role;
use crate::jobs::Jobs;
use crate::{Inquiry, Job, Task, Ticket};

/// The layers of the node.
pub struct Parts {
    pub node: NodeId,
    pub control: Arc<dyn Control>,
    pub messenger: Arc<dyn Messenger>,
    pub engine: Engine,
    pub objects: Option<Objects>,
    /// Whether it is a storage node.
    pub stores: bool,
    pub env: Env,
    /// Ends its background work.
    pub stop: CancellationToken,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// While the node leads, it runs a cycle at least this often if anything has changed.
    pub interval: Duration,
    /// While clients are active, each step is followed by a rest this many times as long.
    pub rest: u32,
    /// How long a disk may be down, as in a reboot, before others stand in for it.
    pub grace: Duration,
    /// While the node leads, it begins a scrub this long after the last began.
    pub scrub_interval: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(3600),
            rest: 9,
            grace: Duration::from_secs(600),
            scrub_interval: Duration::from_secs(7 * 86_400),
        }
    }
}

pub struct Collector {
    pub(crate) pace: Pace,
    pub(crate) parts: Parts,
    pub(crate) jobs: Jobs,
    pub(crate) disks: Mutex<Vec<LocalDisk>>,
    shard: Mutex<Option<Arc<LocalShard>>>,
    /// The segments of this node's disks that are still to be compacted.
    pub(crate) plan: Mutex<VecDeque<(LocalDisk, SegmentId)>>,
}

impl Collector {
    pub fn start(parts: Parts, pace: Pace) -> Arc<Self> {
        let (jobs, disks, shard, plan) = Default::default();
        let collector = Arc::new(Self { pace, parts, jobs, disks, shard, plan });
        if collector.parts.stores {
            collector.spawn(collector.clone().collect_forever());
            collector.spawn(collector.clone().replan_forever());
            collector.spawn(collector.clone().survey_forever());
            collector.spawn(collector.clone().scrub_forever());
        }
        collector
    }

    /// Tells it which disks and shard the node has now. It lets go of the others.
    pub fn hold(&self, disks: Vec<LocalDisk>, shard: Option<Arc<LocalShard>>) {
        self.plan.lock().retain(|(planned, _)| disks.iter().any(|disk| disk.label() == planned.label()));
        *self.disks.lock() = disks;
        *self.shard.lock() = shard;
    }

    /// Takes other nodes' messages of the collection topic.
    pub fn handler(self: &Arc<Self>) -> Arc<dyn Handler> {
        Arc::new(Desk(self.clone()))
    }

    /// Asks for a whole cycle. It has ended once the state's last outcome answers this number or a higher.
    pub async fn request(&self) -> Result<u64> {
        Ok(self.parts.control.change(Change::WantCollection).await?.collection.wanted)
    }

    /// Has an access node begin the inquiry.
    pub async fn inquire(self: &Arc<Self>, inquiry: Inquiry) -> Result<Ticket> {
        self.ask_any(Role::Access, 0, &Task::Inquire(inquiry)).await
    }

    /// None if its node has no such job, or no longer.
    pub async fn job(self: &Arc<Self>, ticket: Ticket) -> Result<Option<Job>> {
        self.ask(ticket.node, &Task::Poll(ticket)).await
    }

    pub async fn buckets(self: &Arc<Self>) -> Result<Vec<BucketUsage>> {
        self.ask_any(Role::Access, 0, &Task::Buckets).await
    }

    pub(crate) fn shard(&self) -> Option<Arc<LocalShard>> {
        self.shard.lock().clone()
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.parts.stop.clone().run_until_cancelled_owned(work));
    }
}

struct Desk(Arc<Collector>);

#[async_trait]
impl Handler for Desk {
    async fn handle(&self, message: Bytes) -> Result<Bytes> {
        Ok(self.0.perform(Task::decode(&message)?).await.into())
    }
}
