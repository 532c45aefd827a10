//! The engine's shared state, and the block store's entry points.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use onefold_block::{Address, Block, BlockStore, BlockWriter, Flow, Hold, Kind, Result, RunId, Serial};
use onefold_control::Control;
use onefold_derrick::Class;
use onefold_disk::Purpose;
use onefold_env::Env;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::Fleet;
use crate::allowance::Allowance;
use crate::fleet::View;
use crate::garbage::{Holds, Pages};
use crate::irregular::Irregular;
use crate::lane::Lane;
use crate::layout::Layouts;
use crate::placer::Placer;
use crate::writer::Writer;

pub struct Config {
    /// Granted to this process by the control state.
    pub incarnation: u32,
    /// For manifests, and as much again for the verdict.
    pub cache_bytes: usize,
    /// For runs between coding and sync, and as much again for those being repaired.
    pub write_bytes: usize,
}

/// Totals since the process started.
#[derive(Default)]
pub struct Counters {
    pub dedup_hits: AtomicU64,
    pub dedup_misses: AtomicU64,
    pub runs_written: AtomicU64,
    /// Runs of clients' blocks that it set out to write.
    pub client_runs: AtomicU64,
    /// It rises for as long as clients read or write.
    pub client_calls: AtomicU64,
    pub runs_repaired: AtomicU64,
    /// Reads that had to use parity.
    pub decoded_reads: AtomicU64,
    pub damaged_reads: AtomicU64,
}

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub env: Env,
    pub control: Arc<dyn Control>,
    pub fleet: Arc<dyn Fleet>,
    pub layouts: Layouts,
    pub pages: Pages,
    pub placer: Placer,
    pub holds: Holds,
    pub counters: Counters,
    /// One permit a run being written.
    pub writing: Semaphore,
    pub repairing: Allowance,
    pub shared_data: Arc<Lane>,
    pub shared_tree: Arc<Lane>,
    /// Runs in which a read met damage. They give no dedup hits until they are repaired.
    pub damaged: Mutex<BTreeSet<RunId>>,
    pub irregular: Irregular,
    pub stop: CancellationToken,
    pub incarnation: u32,
    /// Runs are counted apart, since marks are smallest when their serials have no gaps.
    pub runs_named: AtomicU64,
    pub generations_named: AtomicU64,
}

impl Engine {
    /// Its background work runs until `stop`.
    pub fn start(
        control: Arc<dyn Control>,
        fleet: Arc<dyn Fleet>,
        env: Env,
        config: Config,
        stop: CancellationToken,
    ) -> Self {
        let engine = Self(Arc::new(Shared {
            env,
            control,
            fleet,
            layouts: Layouts::new(config.cache_bytes),
            pages: Pages::new(config.cache_bytes),
            placer: Placer::default(),
            holds: Holds::default(),
            counters: Counters::default(),
            writing: Semaphore::new((config.write_bytes / (2 * crate::lane::RUN_BYTES)).max(2)),
            repairing: Allowance::new(config.write_bytes),
            shared_data: Lane::new(Class::Data, Flow::Shared, Purpose::Client),
            shared_tree: Lane::new(Class::Tree, Flow::Shared, Purpose::Client),
            damaged: Mutex::default(),
            irregular: Irregular::default(),
            stop,
            incarnation: config.incarnation,
            runs_named: AtomicU64::new(0),
            generations_named: AtomicU64::new(0),
        }));
        engine.spawn(engine.clone().mend_forever());
        engine
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.stop.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn view(&self) -> View {
        View { state: self.0.control.state(), fleet: self.0.fleet.clone() }
    }

    pub(crate) fn next_serial(&self, counter: &AtomicU64) -> Serial {
        Serial { incarnation: self.0.incarnation, count: counter.fetch_add(1, Relaxed) }
    }
}

#[async_trait]
impl BlockStore for Engine {
    fn hold(&self) -> Arc<dyn Hold> {
        Arc::new(self.open_hold())
    }

    fn upkeep_writer(&self) -> Box<dyn BlockWriter> {
        Box::new(Writer::upkeep(self.clone()))
    }

    async fn read(&self, addresses: &[Address]) -> Result<Vec<Block>> {
        self.count_read(addresses);
        self.read_blocks(addresses).await
    }

    async fn read_unchecked(&self, addresses: &[Address]) -> Result<Vec<Block>> {
        self.count_read(addresses);
        self.read_checking(addresses, |kind| kind != Kind::Data).await
    }
}

impl Engine {
    /// Merges and walks read trees too, but only clients read data.
    fn count_read(&self, addresses: &[Address]) {
        if addresses.first().is_some_and(|first| !first.run.is_tree()) {
            self.0.counters.client_calls.fetch_add(1, Relaxed);
        }
    }
}
