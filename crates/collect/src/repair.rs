//! The leader's part in a survey: when to run one, and its passes, the least protected runs first.
//!
//! What a survey has settled stays settled, so the next one, on whichever node, finds only the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use onefold_block::{DiskId, Error, Result};
use onefold_control::{Change, Repair, Residue, State, Survey};
use onefold_engine::{Margin, Pass, Tally};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::replan::TICK;
use crate::work::Work;
use crate::{Collector, Task};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// After a survey that was held up. The pause doubles for as long as nothing changes.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// While one stretch waits for its reads, the other writes.
const STRETCHES_AT_ONCE: usize = 2;
/// Moves leave each disk a half of the mean leeway, and then less whenever they stall.
const LEEWAY_PARTS: [u64; 3] = [2, 8, u64::MAX];
/// A pass has stalled if it settled no more than this part of what it passed over.
const STALLED_AT: u64 = 8;

/// What a survey depends on, apart from the runs.
type Conditions = (u64, BTreeSet<DiskId>);

struct Surveyor {
    collector: Arc<Collector>,
    survey: Survey,
    began: Instant,
    progress: Mutex<Repair>,
}

impl Collector {
    pub(crate) async fn survey_forever(self: Arc<Self>) {
        let mut states = self.parts.control.watch();
        let (mut covered, mut pause) = (None, FIRST_PAUSE);
        loop {
            drop(timeout(TICK, states.changed()).await);
            let (state, conditions) = (self.parts.control.state(), self.conditions());
            if !self.parts.control.leads() {
                covered = None;
            } else if is_due(&state, &conditions, covered.as_ref()) {
                let Err(error) = self.survey().await else {
                    (covered, pause) = (Some(conditions), FIRST_PAUSE);
                    continue;
                };
                let resume = Instant::now() + pause;
                if error != Error::Deposed && self.conditions() == conditions {
                    tracing::warn!(%error, "repair is held up");
                    pause = LONGEST_PAUSE.min(2 * pause);
                }
                while Instant::now() < resume && self.conditions() == conditions {
                    drop(timeout(TICK, states.changed()).await);
                }
            }
        }
    }

    fn conditions(&self) -> Conditions {
        (self.parts.control.state().map.version, self.parts.engine.down())
    }

    async fn survey(self: &Arc<Self>) -> Result<()> {
        let survey = self.parts.engine.begin_survey().await?;
        let surveyor =
            Surveyor { collector: self.clone(), survey, began: Instant::now(), progress: Mutex::default() };
        let outcome = tokio::select! {
            biased;
            outcome = surveyor.run() => outcome,
            () = surveyor.report_while_leading() => Err(Error::Deposed),
        };
        if let Err(error) = &outcome
            && *error != Error::Deposed
        {
            let progress = surveyor.progress.lock().clone();
            drop(
                surveyor
                    .report(Repair { held_up: Some(error.clone()), seconds_left: None, ..progress })
                    .await,
            );
        }
        outcome
    }
}

fn is_due(state: &State, conditions: &Conditions, covered: Option<&Conditions>) -> bool {
    let is_new = covered != Some(conditions);
    match waits_for_disk(state, &conditions.1) {
        // It cannot finish, and is of use only to a disk that has replaced another.
        true => is_new && state.disks.values().any(|disk| disk.refilling),
        false => is_new || state.upkeep.wanted > state.upkeep.done,
    }
}

fn waits_for_disk(state: &State, down: &BTreeSet<DiskId>) -> bool {
    down.iter().any(|&disk| state.map.uses(disk))
}

impl Surveyor {
    async fn run(&self) -> Result<()> {
        let (control, rest) = (&self.collector.parts.control, self.collector.pace.rest);
        let mut last = self.pass(Pass::Count, rest).await?;
        let backlog = std::mem::take(&mut last.bytes);
        let total_bytes = backlog.values().sum();
        let exposed_bytes = backlog.range(..Margin::Safe).map(|(_, bytes)| bytes).sum();
        *self.progress.lock() = Repair { total_bytes, exposed_bytes, ..Repair::default() };

        let mut margins = backlog.into_keys().peekable();
        while let Some(margin) = margins.next() {
            // The nearer to loss, the less it gives way to clients.
            let rest = rest.min(if let Margin::Exposed(disks) = margin { 1 + 2 * disks } else { u32::MAX });
            last = self.settle(margins.peek().map_or(Margin::Safe, |_| margin), rest).await?;
        }
        let state = control.state();
        if waits_for_disk(&state, &self.survey.absent) {
            return self.report(Repair::default()).await;
        } else if let Some(error) = last.trouble {
            return Err(error);
        }

        let has_shards = state.nodes.values().all(|node| node.up || node.shard.is_none());
        let indexed = has_shards && state.upkeep.index_emptied > state.upkeep.indexed;
        if indexed {
            self.pass(Pass::Index, rest).await?;
        }
        let residue = Residue { undecodable: last.undecodable, littered: last.littered, indexed };
        control.change(Change::Surveyed(self.survey.clone(), residue)).await?;
        if total_bytes > 0 {
            tracing::info!(
                bytes = total_bytes,
                millis = self.began.elapsed().as_millis(),
                "repaired or moved runs"
            );
        }
        Ok(())
    }

    /// The runs that are passed over find room once others have left their disks.
    async fn settle(&self, margin: Margin, rest: u32) -> Result<Tally> {
        for parts in LEEWAY_PARTS {
            loop {
                let leeway = self.collector.parts.engine.mean_leeway().await.divided_by(parts);
                let tally = self.pass(Pass::Settle(margin, Some(leeway)), rest).await?;
                if tally.deferred == 0 {
                    return Ok(tally);
                } else if tally.bytes.values().sum::<u64>() <= tally.deferred / STALLED_AT {
                    break;
                }
            }
        }
        self.pass(Pass::Settle(margin, None), rest).await
    }

    /// No task is sent twice: the first might still be discarding what the second counts on.
    async fn pass(&self, pass: Pass, rest: u32) -> Result<Tally> {
        let (mut work, tally) =
            (Work::begin(&self.collector, Arc::default(), false).await, Mutex::new(Tally::default()));
        work.rest = rest;
        let step = |node, span| async move {
            let task = Task::Survey(self.survey.clone(), pass, span);
            self.collector.ask(node, &task).await
        };
        let take = |step: Tally| {
            if let Pass::Settle(..) = pass {
                self.advance(&step);
            }
            tally.lock().add(step);
        };
        work.over_stretches(STRETCHES_AT_ONCE, step, take).await?;
        match self.collector.parts.control.state().map.version == self.survey.version {
            true => Ok(tally.into_inner()),
            false => Err(Error::Deposed),
        }
    }

    fn advance(&self, step: &Tally) {
        let progress = &mut *self.progress.lock();
        let exposed: u64 = step.bytes.range(..Margin::Safe).map(|(_, bytes)| bytes).sum();
        progress.exposed_bytes = progress.exposed_bytes.saturating_sub(exposed);
        progress.done_bytes += step.bytes.values().sum::<u64>();
        progress.total_bytes = progress.total_bytes.max(progress.done_bytes);
        let left = u128::from(progress.total_bytes - progress.done_bytes) * self.began.elapsed().as_millis();
        progress.seconds_left =
            left.checked_div(1000 * u128::from(progress.done_bytes)).map(|left| left as u64);
    }

    async fn report(&self, repair: Repair) -> Result<()> {
        self.collector
            .parts
            .control
            .change(Change::Surveying { term: self.survey.term, repair })
            .await
            .map(drop)
    }

    async fn report_while_leading(&self) {
        let mut reported = Repair::default();
        while self.collector.parts.control.leads() {
            sleep(REPORT_INTERVAL).await;
            let progress = self.progress.lock().clone();
            if progress != reported && self.report(progress.clone()).await.is_ok() {
                reported = progress;
            }
        }
    }
}
