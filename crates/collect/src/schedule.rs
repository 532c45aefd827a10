//! When the leader runs a cycle: when asked, after one was cut short, on a timer, and sooner as disks fill.
//!
//! Only the first two run on a store in which nothing has changed. What this remembers is lost with the
//! lead, which costs one cycle that may find nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use onefold_block::{Address, Error, NodeId};
use onefold_control::State;
use tokio::time::{Instant, timeout};

use crate::Collector;

const TICK: Duration = Duration::from_millis(500);
const SPACE_INTERVAL: Duration = Duration::from_secs(5);
/// The least time before a cycle that nobody asked for, and the same after one that failed or missed a disk.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(10);
/// A disk is nearly full when it holds this many times what it has free.
const NEARLY_FULL: u64 = 9;
/// Keeps any interval from overflowing the clock.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10 * 365 * 86_400);

/// No garbage can arise unless this changes. An upload that fails changes no root, but writes runs.
#[derive(PartialEq, Eq)]
struct Activity {
    roots: BTreeSet<Address>,
    incarnation: u32,
    runs: BTreeMap<NodeId, u64>,
}

struct Space {
    least_free: u64,
    is_tight: bool,
}

struct Schedule {
    collector: Arc<Collector>,
    interval: Duration,
    due: Instant,
    not_before: Instant,
    look_at_space: Instant,
    /// On the fullest disk, after the last cycle.
    free: u64,
    /// What the last cycle covered, unless it may have left garbage that the next would find at once.
    covered: Option<Activity>,
    missed: bool,
}

impl Collector {
    pub(crate) async fn collect_forever(self: Arc<Self>) {
        let (mut states, mut schedule) = (self.parts.control.watch(), None);
        loop {
            drop(timeout(TICK, states.changed()).await);
            if !self.parts.control.leads() {
                schedule = None;
                continue;
            }
            let schedule = schedule.get_or_insert_with(|| Schedule::new(self.clone()));
            if schedule.is_due(&self.parts.control.state()).await {
                schedule.run().await;
            }
        }
    }

    async fn activity(self: &Arc<Self>) -> Activity {
        let state = self.parts.control.state();
        let runs = self.pulses().await.into_iter().map(|(node, pulse)| (node, pulse.runs)).collect();
        Activity {
            roots: state.logs.values().filter_map(|log| log.root).collect(),
            incarnation: state.incarnation,
            runs,
        }
    }

    async fn space(&self) -> Space {
        let disks = self.parts.engine.fullness().await;
        Space {
            least_free: disks.values().map(|disk| disk.spare).min().unwrap_or(0),
            is_tight: disks.values().any(|disk| disk.used / NEARLY_FULL > disk.spare),
        }
    }
}

impl Schedule {
    fn new(collector: Arc<Collector>) -> Self {
        let (now, interval) = (Instant::now(), collector.pace.interval.min(LONGEST_INTERVAL));
        // So that restarts and elections do not put the timer back.
        let ended = collector.parts.control.state().collection.last.as_ref().map(|last| last.ended);
        let ended = ended.map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        let since = ended.and_then(|ended| collector.parts.env.clock.now().duration_since(ended).ok());
        let due = now + interval.saturating_sub(since.unwrap_or_default());
        Self {
            collector,
            interval,
            due,
            not_before: now + PAUSE,
            look_at_space: now,
            free: 0,
            covered: None,
            missed: false,
        }
    }

    async fn is_due(&mut self, state: &State) -> bool {
        let now = Instant::now();
        if state.collection.cycle.is_some() || state.collection.is_wanted() {
            return true;
        } else if now < self.not_before || state.ranges.is_empty() {
            return false;
        }
        let is_time = now >= self.due;
        if !is_time && state.full.is_empty() && !self.space_has_halved().await {
            return false;
        }
        self.not_before = now + PAUSE;
        if is_time {
            self.due = now + self.interval;
        }
        (is_time && self.missed) || self.covered != Some(self.collector.activity().await)
    }

    async fn space_has_halved(&mut self) -> bool {
        if Instant::now() < self.look_at_space {
            return false;
        }
        self.look_at_space = Instant::now() + SPACE_INTERVAL;
        let free = self.collector.space().await.least_free;
        self.free = self.free.max(free);
        free < self.free / 2
    }

    async fn run(&mut self) {
        let (collector, began) = (&self.collector, Instant::now());
        let state = collector.parts.control.state();
        // A pause that a dead leader left behind ends only with the next cycle's start, so that must not wait.
        let (before, is_tight) = match state.collection.open < state.collection.closing {
            true => (None, false),
            false => (Some(collector.activity().await), collector.space().await.is_tight),
        };
        let harvest = collector.cycle(is_tight || !state.full.is_empty()).await;
        if let Err(error) = &harvest
            && *error != Error::Deposed
        {
            tracing::warn!(%error, "garbage collection stopped short");
        }

        let harvest = harvest.ok();
        self.missed = harvest.as_ref().is_none_or(|harvest| harvest.missed);
        let whole = harvest.filter(|harvest| !harvest.was_held).zip(before);
        self.covered =
            whole.map(|(harvest, before)| Activity { roots: harvest.roots.into_iter().collect(), ..before });
        self.free = collector.space().await.least_free;
        let now = Instant::now();
        self.due = now + self.interval;
        self.not_before = now + began.elapsed() + if self.missed { PAUSE_AFTER_TROUBLE } else { PAUSE };
    }
}
