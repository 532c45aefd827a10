//! The first start after `onefold recover`: asking every node what it knows, before anything is given up.
//!
//! If a majority of the voters answers, there is nothing to recover. Otherwise the new era begins from the
//! newest state that any node holds. A survivor that comes later offers its own when it arrives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use onefold_block::NodeId;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::follow::{CALL_PATIENCE, SEEK_INTERVAL, anyone_at};
use crate::message::{Letter, Reply, Request};
use crate::{Cluster, Control, Recollection, State, Voter};

/// How long storage nodes that do not answer are waited for.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often a leader greets the storage nodes that are down.
const ROLL_CALL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Testimony {
    node: Option<NodeId>,
    /// None unless it can still vote from it.
    seat: Option<u64>,
    /// It may hold changes that were never committed, so it is never learnt.
    state: Arc<State>,
    /// It has the operator's word too.
    recovers: bool,
}

impl Testimony {
    pub fn of(recalled: &Recollection) -> Self {
        let Voter { node, seat } = recalled.saved.voter;
        let seat = recalled.is_whole().then_some(seat);
        Self { node: Some(node), seat, state: recalled.state(), recovers: recalled.has_word }
    }
}

fn has_majority(state: &State, heard: &BTreeMap<NodeId, Testimony>) -> bool {
    let answers = |voter: &&Voter| heard.get(&voter.node).is_some_and(|node| node.seat == Some(voter.seat));
    state.voters.iter().all(|voters| 2 * voters.iter().filter(answers).count() > voters.len())
}

impl Cluster {
    pub(crate) fn testify(&self) -> Testimony {
        let (node, known) = (self.link.node.get().copied(), self.state());
        let mut testimony = match (self.seat(), self.recalled.get()) {
            (Some(seat), _) => {
                let state = seat.store.saved().newest();
                Testimony { node, seat: seat.can_vote().then_some(seat.voter().seat), state, recovers: false }
            }
            (None, Some(recalled)) => recalled.clone(),
            (None, None) => Testimony { node, seat: None, state: known.clone(), recovers: false },
        };
        if known.number > testimony.state.number {
            testimony.state = known;
        }
        testimony
    }

    /// The state to recover from, or none if the cluster needs no recovery.
    pub(crate) async fn canvass(&self, own: NodeId) -> Option<Arc<State>> {
        let (began, mut newest) = (Instant::now(), self.testify().state);
        loop {
            let known = newest.number;
            let heard = self.hear_all(&newest).await;
            newest = heard.values().fold(newest, |newest, Testimony { state, .. }| {
                if state.number > newest.number { state.clone() } else { newest }
            });
            if has_majority(&newest, &heard) {
                tracing::warn!("a majority of the voters is here, so there is nothing to recover");
                return None;
            }
            let silent = newest.storage_nodes().into_iter().filter(|node| !heard.contains_key(node));
            let mut silent: Vec<&str> =
                silent.filter_map(|node| Some(&*newest.nodes.get(&node)?.name)).collect();
            let gives_way = heard.iter().any(|(&node, testimony)| node < own && testimony.recovers);
            if !gives_way && newest.number == known && (silent.is_empty() || began.elapsed() > PATIENCE) {
                silent.sort_unstable();
                tracing::warn!(state = known, without = silent.join(", "), "recovering as the only voter");
                return Some(newest);
            }
            sleep(SEEK_INTERVAL).await;
        }
    }

    /// This node's own testimony is among them.
    async fn hear_all(&self, state: &State) -> BTreeMap<NodeId, Testimony> {
        let known = state.nodes.values().map(|info| info.address.clone());
        let addresses: BTreeSet<String> =
            known.chain(self.settings.join.clone()).chain(self.link.moved()).collect();
        let ask = |address: String| async move {
            match self.link.call(&anyone_at(&address), Request::Testify, CALL_PATIENCE).await {
                Ok(Letter { body: Reply::Testimony(testimony), .. }) => Some(testimony),
                _ => None,
            }
        };
        let others =
            addresses.into_iter().filter(|address| !address.is_empty() && *address != self.link.address);
        let testimonies = join_all(others.map(ask)).await.into_iter().flatten().chain([self.testify()]);
        let ours = testimonies.filter(|testimony| testimony.state.cluster == state.cluster);
        ours.filter_map(|testimony| Some((testimony.node?, testimony))).collect()
    }

    /// A leader has no other reason to call the nodes that it counts as down. They may have begun a later era.
    pub(crate) async fn call_the_roll_forever(self: Arc<Self>) {
        loop {
            sleep(ROLL_CALL_INTERVAL).await;
            if self.leads() {
                let state = self.state();
                let down = state.storage_nodes().into_iter().filter(|&node| !state.is_up(node));
                let peers = down.filter_map(|node| Some(anyone_at(&self.link.peer(node)?.address)));
                futures::StreamExt::count(self.greet(peers.collect())).await;
            }
        }
    }
}
