//! The leader keeps the map on course: towards the target, and around disks that stay down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use onefold_block::{DiskId, Error, Result};
use onefold_control::{Alteration, Objection, State};
use tokio::time::{Instant, sleep, timeout};

use crate::Collector;
use crate::crew::RETRY;

pub(crate) const TICK: Duration = Duration::from_millis(250);

impl Collector {
    pub(crate) async fn replan_forever(self: Arc<Self>) {
        let (control, mut down_since) = (&self.parts.control, BTreeMap::new());
        let mut states = control.watch();
        loop {
            drop(timeout(TICK, states.changed()).await);
            // Every storage node keeps the times, so that a new leader does not begin the grace again.
            let state = control.state();
            let down = reported_down(&state);
            down_since.retain(|disk, _| down.contains(disk));
            let is_failed = |disk: &DiskId| {
                let since: &mut Instant = down_since.entry(*disk).or_insert_with(Instant::now);
                since.elapsed() >= self.pace.grace
                    || state.failed().contains(disk)
                    || state.disks[disk].leaving
            };
            let failed: BTreeSet<DiskId> = down.into_iter().filter(is_failed).collect();
            if !control.leads() || !state.needs_plan(&failed) {
                continue;
            }
            for disk in &failed - state.failed() {
                tracing::warn!(path = state.disks[&disk].path, %disk, "others stand in for a disk that is down");
            }
            let change = self.parts.env.cpu.run(move || state.replan(&failed)).await;
            match control.change(change).await {
                Ok(_) | Err(Error::Deposed) => {}
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// Commits the alteration, unless it is unsafe. The leader then carries it out.
    pub async fn alter(&self, alteration: Alteration) -> Result<Result<(), Objection>> {
        loop {
            let (state, report) = (self.parts.control.current().await?, self.parts.engine.report().await);
            let room = report
                .usage
                .iter()
                .map(|(&disk, usage)| (disk, usage.raw_bytes + usage.free_bytes))
                .collect();
            let alteration = alteration.clone();
            let change =
                match self.parts.env.cpu.run(move || state.vet(alteration, report.stored_bytes, &room)).await
                {
                    Ok(change) => change,
                    Err(objection) => return Ok(Err(objection)),
                };
            match self.parts.control.change(change).await {
                Err(Error::Deposed) => {}
                changed => return changed.map(|_| Ok(())),
            }
        }
    }
}

/// Not what this node can reach, so that leaders with different views do not undo each other's stand-ins.
fn reported_down(state: &State) -> BTreeSet<DiskId> {
    state.disks.keys().copied().filter(|&disk| state.is_down(disk)).collect()
}
