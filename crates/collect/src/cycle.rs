//! One cycle of garbage collection, in the order that makes it safe.
//!
//! 1. Mark from the ranges' roots. This is only a guess, since clients go on.
//! 2. Condemn the rest: from then on it gives no dedup hits. Updates that carry addresses pause.
//! 3. Close every range. Its root then holds every update that was admitted before.
//! 4. Only then take the census of what operations in flight hold, and end the pause.
//! 5. Mark on from both. No way is left to learn of an unmarked old block, so the verdict is final.
//! 6. Sweep.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use onefold_block::{Address, Epoch, Error, Result};
use onefold_control::{Change, Outcome, Progress, Step, Verdict};
use onefold_engine::{Census, Marks};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::crew::{RETRY, Role};
use crate::work::Work;
use crate::{Collector, Task, unavailable};

/// How many seconds each attempt to close may pause writers. They wait for longer than the last.
const PAUSES: [u64; 5] = [2, 2, 3, 4, 5];
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// What a cycle leaves for the schedule to know.
pub(crate) struct Harvest {
    /// The ranges' roots at its start. What was deleted after that may have been marked already.
    pub roots: Vec<Address>,
    /// Operations in flight kept blocks, which may be garbage once they end.
    pub was_held: bool,
    pub missed: bool,
}

struct Cycle {
    work: Work,
    horizon: Epoch,
    /// The latest that this cycle has begun.
    epoch: Mutex<Epoch>,
}

impl Collector {
    /// Runs a cycle in place of any other. After `Deposed` it is another node's business.
    pub(crate) async fn cycle(self: &Arc<Self>, is_urgent: bool) -> Result<Harvest> {
        let (control, began) = (&self.parts.control, Instant::now());
        let state = control.change(Change::Collect(control.state().collection.epoch, Step::Begin)).await?;
        let (horizon, answers) = (state.collection.epoch, state.collection.wanted);
        let work = Work::begin(self, Arc::default(), is_urgent).await;
        let cycle = Cycle { work, horizon, epoch: horizon.into() };
        let mut outcome = Outcome { answers, ..Outcome::default() };
        let harvest = tokio::select! {
            biased;
            harvest = cycle.run(&mut outcome) => harvest,
            () = cycle.report_while_leading() => Err(Error::Deposed),
        };
        if !matches!(harvest, Err(Error::Deposed)) {
            (outcome.ended, outcome.millis) = (self.seconds(), began.elapsed().as_millis() as u64);
            outcome.error = harvest.as_ref().err().map(Error::to_string);
            let Outcome { freed_bytes, live_blocks, millis, ref error, .. } = outcome;
            error.is_none().then(|| tracing::info!(freed_bytes, live_blocks, millis, "collected garbage"));
            cycle.step(Step::End(outcome)).await?;
        }
        harvest
    }
}

impl Cycle {
    async fn run(&self, outcome: &mut Outcome) -> Result<Harvest> {
        let (mut marks, engine) = (Marks::default(), &self.work.collector.parts.engine);
        let first_roots = self.guess(&mut marks).await?;
        let (roots, censuses) = self.close(&mut marks).await?;

        let given_up = self.work.collector.parts.control.state().losses.blocks;
        let trees = censuses.iter().flat_map(|census| &census.trees).chain(&given_up);
        self.work.mark(&mut marks, &roots.iter().chain(trees).copied().collect::<Vec<_>>()).await?;
        // These come last, since marking would take one of them for a subtree that it has seen.
        censuses.iter().for_each(|census| _ = marks.merge(&census.blocks));
        let was_held = censuses.iter().any(|census| !census.trees.is_empty() || census.blocks.count() > 0);
        let root = engine.publish(&marks).await?;
        outcome.live_blocks = marks.count();
        drop(marks);
        self.step(Step::Finalize { root }).await?;

        self.work.sweep(Verdict { horizon: self.horizon, root, is_final: true }, outcome).await?;
        Ok(Harvest { roots: first_roots, was_held, missed: outcome.missed })
    }

    /// Returns the roots that it marked from.
    async fn guess(&self, marks: &mut Marks) -> Result<Vec<Address>> {
        let roots = self.roots().await?;
        self.work.mark(marks, &roots).await.map(|()| roots)
    }

    /// The ranges' last roots of the old epoch, and what was held after that.
    async fn close(&self, marks: &mut Marks) -> Result<(Vec<Address>, Vec<Census>)> {
        let mut why = Error::Deposed;
        for pause in PAUSES.map(Duration::from_secs) {
            // Catching up leaves little to merge during the pause, and few live blocks condemned.
            self.guess(marks).await?;
            let root = self.work.collector.parts.engine.publish(marks).await?;
            let epoch = self.step(Step::Condemn { horizon: self.horizon, root }).await?;
            let count = async {
                let roots = self.roots().await?;
                Ok((roots, self.census(epoch).await?))
            };
            match timeout(pause, count).await.unwrap_or_else(|_| Err(unavailable("a node was too slow"))) {
                Ok((roots, censuses)) => {
                    let heard: BTreeSet<u32> = censuses.iter().map(|census| census.incarnation).collect();
                    return self.step(Step::Counted(heard)).await.map(|_| (roots, censuses));
                }
                Err(error) => why = error,
            }
            self.step(Step::Abandon).await?;
            tracing::debug!(%why, "an epoch did not close");
            sleep(RETRY).await;
        }
        Err(unavailable(format!("the access nodes did not close the epoch ({why})")))
    }

    async fn roots(&self) -> Result<Vec<Address>> {
        let epoch = *self.epoch.lock();
        self.work.collector.ask_any(Role::Access, epoch.0 as usize, &Task::Roots(epoch)).await
    }

    /// A node that is down is not waited for. Its holds become void.
    async fn census(&self, epoch: Epoch) -> Result<Vec<Census>> {
        let (collector, task) = (&self.work.collector, &Task::Census(epoch));
        try_join_all(collector.crew(Role::Access).into_iter().map(|node| collector.ask(node, task))).await
    }

    /// Returns the epoch after it.
    async fn step(&self, step: Step) -> Result<Epoch> {
        let change = Change::Collect(*self.epoch.lock(), step);
        let made = self.work.collector.parts.control.change(change).await?.collection.epoch;
        let mut epoch = self.epoch.lock();
        *epoch = made.max(*epoch);
        Ok(*epoch)
    }

    async fn report_while_leading(&self) {
        let mut reported = Progress::default();
        while self.work.collector.parts.control.leads() {
            sleep(REPORT_INTERVAL).await;
            let progress = *self.work.progress.lock();
            if progress != reported && self.step(Step::Report(progress)).await.is_ok() {
                reported = progress;
            }
        }
    }
}
