//! The map's handle and its settings.

use std::sync::Arc;
use std::time::Duration;

use onefold_block::{BlockStore, LogStore, OwnerId, Result};
use onefold_env::Env;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;

use crate::locks::Locks;
use crate::log::{Latest, Owner, Session};
use crate::tree::Nodes;
use crate::{Snapshot, Transaction};

/// Larger nodes make scattered changes dearer to merge, and smaller ones make more inner nodes to cache.
const NODE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Config {
    /// A merge starts when the log takes this much memory. At about twice this, writers wait.
    pub log_bytes: usize,
    /// Memory for tree nodes.
    pub cache_bytes: usize,
    /// The longest that a change waits for its merge to start. Until then it keeps what it deleted alive.
    pub merge_interval: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { log_bytes: 64 << 20, cache_bytes: 64 << 20, merge_interval: Duration::from_secs(60) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// The unmerged changes, as [`Config::log_bytes`] counts them.
    pub log_bytes: u64,
    /// The stored length of the distinct blocks that ride in the log.
    pub carried_bytes: u64,
    pub merges: u64,
    pub merge_failures: u64,
    pub cache_bytes: u64,
}

/// A handle to the map. Its background work stops when the last one is dropped.
///
/// After a failed append, calls fail with `Unavailable` until the log is open again. Once another owner has
/// taken over, they fail with `Deposed` for good.
#[derive(Clone)]
pub struct Map(Arc<Inner>);

struct Inner {
    latest: Latest,
    locks: Locks,
    nodes: Arc<Nodes>,
    stats: Arc<Mutex<Stats>>,
    /// Dropping it stops the task.
    stop: Mutex<Option<oneshot::Sender<()>>>,
    task: tokio::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Map {
    /// Takes over `owner`'s log and replays it.
    pub async fn open(
        blocks: Arc<dyn BlockStore>,
        logs: Arc<dyn LogStore>,
        owner: OwnerId,
        env: Env,
        config: Config,
    ) -> Result<Self> {
        Self::open_on(Nodes::new(blocks, env.cpu, NODE_BYTES, config.cache_bytes), logs, owner, config).await
    }

    pub(crate) async fn open_on(
        nodes: Nodes,
        logs: Arc<dyn LogStore>,
        id: OwnerId,
        mut config: Config,
    ) -> Result<Self> {
        config.log_bytes = config.log_bytes.clamp(1, Semaphore::MAX_PERMITS / 2);
        let (nodes, stats) = (Arc::new(nodes), Arc::<Mutex<Stats>>::default());
        let (stop, stopped) = oneshot::channel();
        let owner = Owner { id, logs, nodes: nodes.clone(), config, stats: stats.clone() };
        let (latest, task) = owner.start(stopped).await?;
        let (stop, task) = (Some(stop).into(), Some(task).into());
        Ok(Self(Arc::new(Inner { latest, locks: Locks::default(), nodes, stats, stop, task })))
    }

    /// Every commit that finished before the call, and nothing uncommitted.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let session = self.session();
        let view = session.view()?;
        session.confirm().await?;
        Ok(view)
    }

    /// Waits until no other transaction holds `family`. Take one lock at a time, or several in a fixed order.
    pub async fn lock(&self, family: &[u8]) -> Result<Transaction> {
        let guard = self.0.locks.lock(family).await;
        Transaction::begin(self.session(), guard)
    }

    /// Returns once everything committed before the call is in the tree, or an attempt at that has failed.
    pub async fn merge(&self) -> Result<()> {
        self.session().merge().await
    }

    pub fn stats(&self) -> Stats {
        Stats { cache_bytes: self.0.nodes.cache_bytes(), ..*self.0.stats.lock() }
    }

    /// Finishes the append under way, abandons any merge, and refuses later calls on every handle.
    pub async fn close(&self) {
        self.0.stop.lock().take();
        let mut task = self.0.task.lock().await;
        if let Some(running) = &mut *task
            && let Err(error) = running.await
        {
            tracing::error!(%error, "the metadata log's task failed");
        }
        *task = None;
    }

    fn session(&self) -> Arc<Session> {
        self.0.latest.lock().clone()
    }
}
