//! Starting and stopping one access node's part of the store, and what it tells of itself.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;
use onefold_block::{BlockStore, Handler, LogStore, Messenger, NodeId};
use onefold_content::Contents;
use onefold_control::Control;
use onefold_env::Env;
use onefold_meta::Maps;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::checked::Caller;
use crate::quota::Meters;
use crate::ranges::{Inbox, Ranges, Timekeeper};
use crate::sweep::Task;
use crate::{Balance, Permit, Result, layout};

#[derive(Clone, Debug)]
pub struct Config {
    pub node: NodeId,
    /// Shared among the node's ranges. Merges start when their logs take this much, and twice this may be held.
    pub log_bytes: usize,
    /// Memory for tree nodes.
    pub cache_bytes: usize,
    /// The longest that a change waits for its merge to start.
    pub merge_interval: Duration,
    pub balance: Balance,
}

/// A handle to the store. The node's background work stops when the last one is dropped.
#[derive(Clone)]
pub struct Objects {
    pub(crate) service: Arc<Service>,
    pub(crate) caller: Option<Caller>,
    pub(crate) permit: Option<Arc<dyn Permit>>,
}

pub struct Service {
    pub(crate) ranges: Arc<Ranges>,
    pub(crate) contents: Contents,
    pub(crate) env: Env,
    pub(crate) meters: Meters,
    _stop: DropGuard,
}

impl Deref for Objects {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

/// Of the whole cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub buckets: u64,
    pub objects: u64,
    /// Of objects, and of the parts of unfinished uploads.
    pub logical_bytes: u64,
    /// The stored length of the blocks that ride in logs, and are in no run yet.
    pub carried_bytes: u64,
}

/// Of this node. The counts run from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub log_bytes: u64,
    pub carried_bytes: u64,
    pub merges: u64,
    pub merge_failures: u64,
    pub cache_bytes: u64,
    /// The ranges that it has open.
    pub ranges: u64,
    /// Calls sent to other owners.
    pub forwarded: u64,
}

impl Objects {
    /// Returns at once. Ranges open in the background, and requests wait for them while `is_available`.
    #[expect(clippy::too_many_arguments, reason = "each is one boundary of the layer")]
    pub fn start(
        config: Config,
        control: Arc<dyn Control>,
        blocks: Arc<dyn BlockStore>,
        logs: Arc<dyn LogStore>,
        messenger: Arc<dyn Messenger>,
        is_available: impl Fn() -> bool + Send + Sync + 'static,
        contents: Contents,
        env: Env,
    ) -> Self {
        let Config { node, log_bytes, cache_bytes, merge_interval, balance } = config;
        let stop = CancellationToken::new();
        let ranges = Arc::new(Ranges {
            node,
            time: Timekeeper::new(&control.state(), &env).into(),
            control,
            messenger,
            is_available: Box::new(is_available),
            maps: Maps::new(
                blocks,
                logs,
                &env,
                onefold_meta::Config { log_bytes, cache_bytes, merge_interval },
            ),
            holdings: Default::default(),
            catalog: Default::default(),
            vault: Default::default(),
            env: env.clone(),
            forwarded: 0.into(),
            leaving: false.into(),
            stop: stop.clone(),
        });
        ranges.start(balance);
        Self {
            service: Arc::new(Service {
                ranges,
                contents,
                env,
                meters: Meters::default(),
                _stop: stop.drop_guard(),
            }),
            caller: None,
            permit: None,
        }
    }

    /// Takes other nodes' messages of the metadata topic.
    pub fn handler(&self) -> Arc<dyn Handler> {
        Arc::new(Inbox(Arc::downgrade(&self.ranges)))
    }

    pub async fn usage(&self) -> Result<Usage> {
        let found = self.ranges.sweep(layout::everything(), Task::Measure).await?;
        let buckets = self.read_fresh(|state| state.buckets.len() as u64).await?;
        let (tally, carried_bytes) = (found.tally, found.carried_bytes);
        Ok(Usage { buckets, objects: tally.objects, logical_bytes: tally.bytes, carried_bytes })
    }

    pub fn stats(&self) -> Stats {
        let Ranges { maps, holdings, forwarded, .. } = &*self.ranges;
        Stats {
            cache_bytes: maps.cache_bytes(),
            forwarded: forwarded.load(Ordering::Relaxed),
            ..holdings.stats()
        }
    }

    /// Merges the logs of the ranges that this node has open.
    pub async fn merge(&self) -> Result<()> {
        try_join_all(self.ranges.holdings.all().iter().map(|held| held.map.merge())).await?;
        Ok(())
    }

    /// Hands this node's ranges over if another access node is up, and closes them.
    pub async fn stop(&self) {
        self.ranges.leave().await;
    }
}
