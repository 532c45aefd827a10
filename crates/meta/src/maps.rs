//! What the maps of one node share: the cache of tree nodes, and the memory for logs.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::{Address, BlockStore, LogStore, OwnerId, Result, Tenure};
use onefold_env::Env;
use tokio::sync::{Semaphore, watch};

use crate::log::Owner;
use crate::tree::{Nodes, Tree};
use crate::{Gap, Map, Pruned, Snapshot};

/// Larger nodes make scattered changes dearer to merge, and smaller ones make more inner nodes to cache.
const NODE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Config {
    /// Each open map has an equal share of this. A merge starts when its log takes that much memory, and at
    /// about twice that, writers wait.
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

pub struct Maps {
    nodes: Arc<Nodes>,
    logs: Arc<dyn LogStore>,
    config: Config,
    open: watch::Sender<usize>,
}

/// One map's part of the memory for logs, for as long as it is kept.
pub(crate) struct Share {
    total: usize,
    count: watch::Sender<usize>,
    seen: watch::Receiver<usize>,
}

impl Maps {
    pub fn new(blocks: Arc<dyn BlockStore>, logs: Arc<dyn LogStore>, env: &Env, config: Config) -> Self {
        Self::on(Nodes::new(blocks, env.cpu.clone(), NODE_BYTES, config.cache_bytes), logs, config)
    }

    pub(crate) fn on(nodes: Nodes, logs: Arc<dyn LogStore>, config: Config) -> Self {
        Self { nodes: Arc::new(nodes), logs, config, open: watch::Sender::new(0) }
    }

    /// Takes over the log and replays it.
    pub async fn open(&self, id: OwnerId, tenure: Tenure) -> Result<Map> {
        self.open.send_modify(|count| *count += 1);
        let share =
            Share { total: self.config.log_bytes, count: self.open.clone(), seen: self.open.subscribe() };
        let (logs, nodes, merge_interval) =
            (self.logs.clone(), self.nodes.clone(), self.config.merge_interval);
        Map::start(Owner { id, tenure, logs, nodes, merge_interval, share, stats: Arc::default() }).await
    }

    /// The trees of the keys before `at` and of the rest. It reads and writes only a few paths.
    pub async fn cut(&self, root: Option<Address>, at: &[u8]) -> Result<[Option<Address>; 2]> {
        Ok(self.tree(root).cut(at).await?.map(|half| half.root))
    }

    /// The tree of two whose keys do not interleave. It reads and writes only their facing edges.
    pub async fn combine(&self, lower: Option<Address>, upper: Option<Address>) -> Result<Option<Address>> {
        Ok(self.tree(lower).combine(&self.tree(upper)).await?.root)
    }

    /// Where the tree has lost nodes within `span`, in order. It reads every node there, past the cache.
    pub async fn gaps(&self, root: Option<Address>, span: Range<Bytes>) -> Result<Vec<Gap>> {
        self.tree(root).gaps(span).await
    }

    /// The tree of the keys in `span` without the nodes that it has lost within `suspects`, if there are any.
    pub async fn prune(
        &self,
        root: Option<Address>,
        span: Range<Bytes>,
        suspects: &[Gap],
    ) -> Result<Option<Pruned>> {
        self.tree(root).prune(span, suspects).await
    }

    /// The entries of any tree. The caller must keep it from being collected.
    pub fn view(&self, root: Option<Address>) -> Snapshot {
        Snapshot::new(Default::default(), self.tree(root))
    }

    pub fn cache_bytes(&self) -> u64 {
        self.nodes.cache_bytes()
    }

    fn tree(&self, root: Option<Address>) -> Tree {
        Tree { nodes: self.nodes.clone(), root }
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        (self.total / *self.seen.borrow()).clamp(1, Semaphore::MAX_PERMITS / 4)
    }

    pub async fn changed(&mut self) {
        self.seen.changed().await.expect("a share keeps a sender");
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.count.send_modify(|count| *count -= 1);
    }
}
