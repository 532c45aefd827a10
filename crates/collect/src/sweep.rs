//! Carrying out a final verdict, the cheapest gains first: dead runs, sparse runs, and then each node's own
//! segments and shard of the dedup index.

use std::time::Duration;

use futures::future::join_all;
use onefold_block::{NodeId, Result};
use onefold_control::{Outcome, Phase, Verdict};
use onefold_engine::Swept;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::Task;
use crate::crew::Role;
use crate::work::Work;

/// A run is rewritten if one byte in this many is dead.
const ODDS: u32 = 8;
const ODDS_WHEN_URGENT: u32 = 32;
/// Long enough for a disk to top up its reserve, and for the next heartbeat to tell of that.
const ROOM_NOTICED: Duration = Duration::from_secs(2);

impl Work {
    pub async fn sweep(&self, verdict: Verdict, outcome: &mut Outcome) -> Result<()> {
        let outcome = Mutex::new(outcome);
        let take = |swept: Swept| {
            let mut outcome = outcome.lock();
            outcome.freed_bytes += swept.freed_bytes;
            outcome.missed |= swept.missed;
        };
        let odds = if self.is_urgent { ODDS_WHEN_URGENT } else { ODDS };
        self.over_runs(Phase::Discarding, |span| Task::Discard(verdict, span), take).await?;
        // Rewriting runs takes room, which some file systems give back only with a whole segment.
        if self.is_urgent {
            self.tidy_all(None).await;
        }
        self.over_runs(Phase::CompactingRuns, |span| Task::CompactRuns(verdict, odds, span), take).await?;
        take(Swept { freed_bytes: 0, missed: !self.tidy_all(Some(verdict)).await });

        // So that whoever asked for the cycle can write as soon as it ends.
        if outcome.lock().freed_bytes > 0 {
            let mut states = self.collector.parts.control.watch();
            drop(timeout(ROOM_NOTICED, states.wait_for(|state| state.full.is_empty())).await);
        }
        Ok(())
    }

    /// Whether every storage node that is up did its part.
    async fn tidy_all(&self, purge: Option<Verdict>) -> bool {
        self.enter(Phase::CompactingDisks, Some(0));
        let tidy = |node| async move {
            let tidied = self.tidy(node, purge).await;
            tidied.inspect_err(|error| tracing::warn!(%error, "a node did not compact its disks")).is_ok()
        };
        join_all(self.collector.crew(Role::Storage).into_iter().map(tidy)).await.into_iter().all(|ok| ok)
    }

    async fn tidy(&self, node: NodeId, purge: Option<Verdict>) -> Result<()> {
        let planned: u64 = self.paced(self.collector.ask(node, &Task::PlanSegments)).await?;
        self.progress.lock().total.iter_mut().for_each(|total| *total += planned);
        for _ in 0..planned {
            self.paced(self.collector.ask::<()>(node, &Task::CompactSegment)).await?;
            self.advance(1);
        }
        let mut next = Some(Vec::new());
        while let Some((verdict, from)) = purge.zip(next) {
            next = self.paced(self.collector.ask(node, &Task::Purge(verdict, from))).await?;
        }
        Ok(())
    }
}
