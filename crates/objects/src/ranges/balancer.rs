//! The owner of the first range measures every node's load and orders the steps that even it out.
//!
//! Nothing rests on there being only one: an order names tenures, and is void once they are over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use onefold_block::{NodeId, Tenure};
use onefold_control::{Range, State};
use serde::{Deserialize, Serialize};

use super::load::Load;
use super::plan::Measured;
use super::reshape::Order;
use super::{Balance, PATIENCE, Ranges, candidates, unavailable};
use crate::Result;

const REPORT_DEADLINE: Duration = Duration::from_secs(1);

/// Asks a node for the load of its ranges. One that answers is willing to take more.
#[derive(Serialize, Deserialize)]
pub struct Report;

impl Ranges {
    pub(super) async fn balance(self: Arc<Self>, balance: Balance) {
        let mut older = BTreeMap::<Tenure, Load>::new();
        loop {
            tokio::time::sleep(balance.interval).await;
            let state = self.control.state();
            if state.ranges.holding(&[]).is_none_or(|first| first.owner != self.node) {
                older.clear();
                continue;
            }
            let (nodes, loads): (Vec<_>, Vec<_>) = self.reports(&state).await.into_iter().unzip();
            let newer: BTreeMap<_, _> = loads.into_iter().flatten().map(|load| (load.tenure, load)).collect();
            let measure = |(start, Range { owner, tenure, .. })| {
                let loads = older.remove(&tenure).zip(newer.get(&tenure).cloned()).map(Into::into);
                Measured { start: Bytes::copy_from_slice(start), owner, loads }
            };
            let table: Vec<_> = state.ranges.iter().map(measure).collect();
            older = newer;
            let orders = balance.plan(&table, &nodes);
            join_all(orders.into_iter().map(|(owner, order)| self.order(owner, order))).await;
        }
    }

    pub(super) async fn reports(&self, state: &State) -> Vec<(NodeId, Vec<Load>)> {
        let ask = |node| async move {
            let loads = match node == self.node {
                true => self.report(),
                false => self.tell(node, &Report, REPORT_DEADLINE).await,
            };
            Some((node, loads.ok()?))
        };
        join_all(candidates(state).map(ask)).await.into_iter().flatten().collect()
    }

    pub(super) fn report(&self) -> Result<Vec<Load>> {
        if self.leaving.load(Ordering::Relaxed) {
            return Err(unavailable("the node is stopping").into());
        }
        Ok(self.holdings.all().iter().map(|held| held.meter.take(held.tenure)).collect())
    }

    async fn order(self: &Arc<Self>, owner: NodeId, order: Order) {
        let outcome = match owner == self.node {
            true => self.obey(order).await,
            false => self.tell(owner, &order, PATIENCE).await,
        };
        if let Err(error) = outcome {
            tracing::debug!(%error, %owner, "key ranges were not reshaped");
        }
    }
}
