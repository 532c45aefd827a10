//! Making this node's open ranges match the table, and taking those that have no owner.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use onefold_block::{NodeId, Tenure};
use onefold_control::{Change, Range, RangeChange, State};
use tokio::time::{sleep, timeout};
use tokio_util::sync::DropGuard;

use super::{Held, Ranges, candidates, is_candidate};
use crate::{Error, Result, catalog, layout};

const RETRY: Duration = Duration::from_millis(200);

impl Ranges {
    /// Runs one task for each of this node's tenures.
    pub(super) async fn keep(self: Arc<Self>) {
        let mut states = self.control.watch();
        let mut tasks = BTreeMap::<Tenure, DropGuard>::new();
        loop {
            let state = states.borrow_and_update().clone();
            let mut ended = std::mem::take(&mut tasks);
            for (start, range) in state.ranges.iter().filter(|(_, range)| range.owner == self.node) {
                let task = ended.remove(&range.tenure).unwrap_or_else(|| {
                    let end = state.ranges.next_start(start).unwrap_or(layout::END);
                    let (bounds, stop) = ([start, end].map(Bytes::copy_from_slice), self.stop.child_token());
                    tokio::spawn(stop.clone().run_until_cancelled_owned(self.clone().hold(range, bounds)));
                    stop.drop_guard()
                });
                tasks.insert(range.tenure, task);
            }
            drop(ended);
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    /// Keeps the range open. A log can be claimed only within its tenure, so the bounds are those of the claim.
    async fn hold(self: Arc<Self>, range: Range, bounds: [Bytes; 2]) {
        loop {
            match self.open(range, bounds.clone()).await {
                Ok(held) => {
                    tracing::debug!(log = %range.log, tenure = range.tenure.0, "opened a key range");
                    *self.holdings.problem.lock() = None;
                    let listed = self.holdings.list(held.clone());
                    held.map.ended().await;
                    drop(listed);
                    drop(held.reshaping.lock().await);
                }
                Err(Error::Store(error)) if error != onefold_block::Error::Deposed => {
                    if self.holdings.problem.lock().replace(error.clone()).as_ref() != Some(&error) {
                        tracing::warn!(%error, log = %range.log, "a key range does not open");
                    }
                }
                Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    async fn open(&self, range: Range, [start, end]: [Bytes; 2]) -> Result<Arc<Held>> {
        let map = self.maps.open(range.log, range.tenure).await?;
        // Read after the claim, this is at least any version that an earlier owner agreed to enforce.
        let floor = if start.is_empty() {
            self.restore_catalog(&map, &self.control.state().losses).await?;
            catalog::version_in(&map.snapshot().await?).await?
        } else {
            self.catch_up().await?
        };
        let (enforced, ranks, meter, reshaping) = Default::default();
        let (tenure, time, floor) = (range.tenure, self.time.clone(), floor.into());
        let control = self.control.clone();
        Ok(Arc::new(Held {
            start,
            end,
            tenure,
            map,
            time,
            control,
            floor,
            enforced,
            ranks,
            meter,
            reshaping,
        }))
    }

    /// Makes the first range, and takes this node's share of those whose owners are down or gone.
    pub(super) async fn adopt(self: Arc<Self>) {
        let mut states = self.control.watch();
        while !self.leaving.load(Ordering::Relaxed) {
            let state = states.borrow_and_update().clone();
            let changes = inheritance(&state, self.node).into_iter().map(Change::Ranges);
            let outcomes = join_all(changes.map(|change| self.control.change(change))).await;
            for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
                tracing::debug!(%error, "a key range was not taken over");
            }
            let changed = match outcomes.is_empty() {
                true => states.changed().await,
                false => timeout(RETRY, states.changed()).await.unwrap_or(Ok(())),
            };
            if changed.is_err() {
                return;
            }
        }
    }
}

fn inheritance(state: &State, node: NodeId) -> Vec<RangeChange> {
    if state.ranges.is_empty() {
        return Vec::from_iter(is_candidate(state, node).then_some(RangeChange::Found(node)));
    }
    let orphans = |range: &Range| !is_candidate(state, range.owner);
    let mine = heirs(state, candidates(state), orphans).into_iter().filter(|(_, heir)| *heir == node);
    mine.map(|(tenure, to)| RangeChange::Assign { tenure, to }).collect()
}

/// Deals the chosen ranges out, each to the node that has the fewest.
pub(super) fn heirs(
    state: &State,
    nodes: impl Iterator<Item = NodeId>,
    chosen: impl Fn(&Range) -> bool,
) -> Vec<(Tenure, NodeId)> {
    let ranges = || state.ranges.iter().map(|(_, range)| range);
    let mut counts: Vec<_> =
        nodes.map(|node| (ranges().filter(|it| it.owner == node).count(), node)).collect();
    let deal = |range: Range| {
        let (count, heir) = counts.iter_mut().min()?;
        *count += 1;
        Some((range.tenure, *heir))
    };
    ranges().filter(chosen).filter_map(deal).collect()
}
