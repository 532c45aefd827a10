//! Splitting, moving and joining the ranges that this node holds.
//!
//! Each seals the maps, makes the new trees, and takes effect in one control change. If that fails or its
//! outcome is unknown, the keeper opens the logs again, and its claims void the change should it come late.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use onefold_block::{NodeId, Result, Tenure};
use onefold_control::{Change, RangeChange};
use serde::{Deserialize, Serialize};
use tokio::sync::{MutexGuard, oneshot};
use tokio::time::timeout;

use super::keeper::heirs;
use super::{Held, Ranges, unavailable};

/// A log that takes longer to merge is handed over as it is.
const MERGE_BEFORE_MOVE: Duration = Duration::from_secs(2);
/// What has not been handed over by then is taken over once the node is found to be down.
const HAND_OVER: Duration = Duration::from_secs(6);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// `at` is the start of a family.
    Split {
        tenure: Tenure,
        at: Bytes,
        owners: [NodeId; 2],
    },
    Move {
        tenure: Tenure,
        to: NodeId,
    },
    Join {
        lower: Tenure,
        upper: Tenure,
    },
}

impl Ranges {
    /// Carries the order out even if the caller gives up.
    pub async fn obey(self: &Arc<Self>, order: Order) -> crate::Result<()> {
        let (ranges, (reply, outcome)) = (self.clone(), oneshot::channel());
        self.spawn(async move {
            drop(reply.send(match order {
                Order::Split { tenure, at, owners } => ranges.split(tenure, at, owners).await,
                Order::Move { tenure, to } => ranges.give(tenure, to).await,
                Order::Join { lower, upper } => ranges.join(lower, upper).await,
            }));
        });
        Ok(outcome.await.unwrap_or_else(|_| Err(unavailable("the node has stopped")))?)
    }

    async fn split(&self, tenure: Tenure, at: Bytes, owners: [NodeId; 2]) -> Result<()> {
        let held = self.holdings.of(tenure)?;
        let _reshaping = reserve(&held)?;
        let whole = held.map.seal().await?;
        let [lower, upper] = self.maps.cut(whole.root, &at).await?;
        let halves = [(owners[0], lower), (owners[1], upper)];
        self.commit(RangeChange::Split { whole, at: at.into(), halves }).await?;
        tracing::info!(log = %whole.log, lower = %owners[0], upper = %owners[1], "split a key range");
        Ok(())
    }

    async fn join(&self, lower: Tenure, upper: Tenure) -> Result<()> {
        let (lower, upper) = (self.holdings.of(lower)?, self.holdings.of(upper)?);
        let _reshaping = (reserve(&lower)?, reserve(&upper)?);
        // Neither is closed for as long as the other has much to merge.
        futures::try_join!(lower.map.merge(), upper.map.merge())?;
        let (lower, upper) = futures::try_join!(lower.map.seal(), upper.map.seal())?;
        let root = self.maps.combine(lower.root, upper.root).await?;
        self.commit(RangeChange::Join { lower, upper, root }).await?;
        tracing::info!(log = %lower.log, retired = %upper.log, "joined two key ranges");
        Ok(())
    }

    /// The new owner's claim makes a move safe. Sealing first spares it a replay, and leaves no update in doubt.
    async fn give(&self, tenure: Tenure, to: NodeId) -> Result<()> {
        let held = self.holdings.of(tenure).ok();
        let _reshaping = held.as_deref().map(reserve).transpose()?;
        if let Some(held) = &held {
            drop(timeout(MERGE_BEFORE_MOVE, held.map.seal()).await);
            held.map.close().await;
        }
        self.commit(RangeChange::Assign { tenure, to }).await?;
        tracing::info!(%to, "handed a key range over");
        Ok(())
    }

    async fn commit(&self, change: RangeChange) -> Result<()> {
        self.control.change(Change::Ranges(change)).await.map(drop)
    }

    /// Hands this node's ranges to those that will take them, closes the rest, and ends its tasks.
    pub async fn leave(&self) {
        self.leaving.store(true, Ordering::Relaxed);
        drop(timeout(HAND_OVER, self.hand_over()).await);
        let open = self.holdings.all();
        self.stop.cancel();
        join_all(open.iter().map(|held| held.map.close())).await;
    }

    async fn hand_over(&self) {
        loop {
            let willing = self.reports(&self.control.state()).await.into_iter().map(|(node, _)| node);
            let moves = heirs(&self.control.state(), willing, |range| range.owner == self.node);
            if moves.is_empty() {
                return;
            }
            join_all(moves.into_iter().map(|(tenure, to)| self.give(tenure, to))).await;
            // A range may have been in the middle of another step, or on its way here.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn reserve(held: &Held) -> Result<MutexGuard<'_, ()>> {
    held.reshaping.try_lock().map_err(|_| unavailable("the key range is being reshaped"))
}
