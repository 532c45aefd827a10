//! Finding the leader, and staying in touch with it.
//!
//! Every node, the leader too, has one heartbeat out at all times. The leader holds it until the state
//! changes or half a second has passed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt};
use onefold_block::{CallError, Peer};
use tokio::time::{Instant, sleep};

use crate::cluster::POLL;
use crate::lead::HOLD;
use crate::message::{Letter, Reply, Request};
use crate::roster::Report;
use crate::{Cluster, Control};

/// For a request that waits on no disk.
pub(crate) const CALL_PATIENCE: Duration = Duration::from_secs(1);
pub(crate) const SEEK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Contact {
    pub leader: Option<Peer>,
    /// When a leader last answered.
    pub answered: Option<Instant>,
    /// What went wrong with the last node that could not be asked.
    pub trouble: Option<String>,
    /// Why, if every node that was last asked refused this one.
    pub shunned: Option<String>,
    /// Addresses that other nodes have named.
    hearsay: BTreeSet<String>,
}

pub(crate) fn anyone_at(address: &str) -> Peer {
    Peer { address: address.into(), node: None }
}

impl Cluster {
    pub(crate) async fn follow_forever(self: Arc<Self>) {
        loop {
            let heartbeat =
                Request::Heartbeat { known: self.state().number, start: self.start, report: self.report() };
            if !matches!(self.call_leader(heartbeat, HOLD + CALL_PATIENCE).await, Ok(Reply::Heartbeat { .. }))
            {
                self.contact.lock().leader = None;
                let leader = self.seek().await;
                let mut contact = self.contact.lock();
                (contact.leader, contact.trouble, contact.shunned) = (leader, None, None);
            }
        }
    }

    /// Begins a round every so often, so that a node that never answers holds up none.
    async fn seek(&self) -> Option<Peer> {
        let (mut rounds, mut next) = (FuturesUnordered::new(), Instant::now() + POLL);
        while !self.leads() {
            tokio::select! {
                biased;
                Some(leader) = rounds.next() => if Option::is_some(&leader) { return leader },
                () = sleep(next - Instant::now()) => {
                    rounds.push(self.seek_once());
                    next = Instant::now() + SEEK_INTERVAL;
                }
            }
        }
        None
    }

    pub(crate) async fn seek_once(&self) -> Option<Peer> {
        let peers = self.likely_peers();
        let (asked, mut refusals) = (peers.len(), Vec::new());
        let mut answers = self.greet(peers);
        while let Some((peer, answer)) = answers.next().await {
            match answer {
                Ok(Letter { node, body: Reply::Hello { leads: true, .. }, .. }) => {
                    return Some(Peer { node, ..peer });
                }
                Ok(Letter { body: Reply::Hello { moved, .. }, .. }) => {
                    self.contact.lock().hearsay.extend(moved)
                }
                Ok(_) => {}
                Err(CallError::Refused(why)) => refusals.push(why),
                Err(error) => self.contact.lock().trouble = Some(error.to_string()),
            }
        }
        let mut contact = self.contact.lock();
        contact.shunned = refusals.last().filter(|_| refusals.len() == asked).cloned();
        contact.trouble = refusals.pop().or(contact.trouble.take());
        None
    }

    /// The voters, the addresses given or heard of, and one other node in case all those have changed.
    fn likely_peers(&self) -> Vec<Peer> {
        let state = self.state();
        let other = state.nodes.keys().nth(self.random.u64() as usize % state.nodes.len().max(1));
        let nodes = state.voters.iter().flatten().map(|voter| &voter.node).chain(other);
        let others = nodes.filter(|&node| Some(node) != self.link.node.get());

        let mut addresses = std::mem::take(&mut self.contact.lock().hearsay);
        addresses.extend(others.filter_map(|&node| Some(self.link.peer(node)?.address)));
        addresses.extend(self.settings.join.iter().chain(self.pledged.get()).cloned());
        // Nodes may have swapped addresses, so whoever is there is asked.
        let elsewhere = |address: &&String| !address.is_empty() && **address != self.link.address;
        addresses.iter().filter(elsewhere).map(|address| anyone_at(address)).collect()
    }

    /// The answers as they come. A newer state in one is taken up.
    pub(crate) fn greet(
        &self,
        peers: Vec<Peer>,
    ) -> impl Stream<Item = (Peer, Result<Letter<Reply>, CallError>)> + Unpin {
        let greet = |peer: Peer| async move {
            let answer =
                self.link.call(&peer, Request::Hello { known: self.state().number }, CALL_PATIENCE).await;
            if let Ok(Letter { body: Reply::Hello { newer: Some(state), .. }, .. }) = &answer {
                self.link.learn(state);
            }
            (peer, answer)
        };
        peers.into_iter().map(greet).collect::<FuturesUnordered<_>>()
    }

    pub(crate) fn report(&self) -> Report {
        let Some(seat) = self.seat() else { return Report::default() };
        let (state, node, held) = (self.state(), seat.voter().node, self.held.lock());
        let own = state.disks.iter().filter(|(_, info)| info.node == node);
        let problems = own.filter_map(|(&id, info)| {
            let problem = match held.disks.iter().find(|disk| disk.label().disk == id) {
                Some(disk) => disk.failure()?,
                None => {
                    held.absent.get(&info.path).map_or("the node was started without it", |why| why).into()
                }
            };
            Some((id, problem))
        });
        let full = held.disks.iter().filter(|disk| disk.failure().is_none() && disk.is_full());
        // A shard has moved only once the cluster knows it.
        let shard = state.nodes.get(&node).and_then(|info| info.shard).map(|(disk, _)| disk);
        Report {
            can_vote: seat.can_vote(),
            problems: problems.collect(),
            full: full.map(|disk| disk.label().disk).collect(),
            in_use: seat.store.members().into_iter().chain(shard).collect(),
        }
    }
}
