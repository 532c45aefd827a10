//! The leader's work: committing, judging from heartbeats which nodes are up, and keeping the right voters.
//!
//! Silence counts only while this node has led without a break, so a leader that is new, or was itself
//! frozen, blames nobody for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use onefold_block::NodeId;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, RaftError};
use openraft::{ChangeMembers, Instant as _, RaftMetrics, ReadPolicy};
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{COMMIT_PATIENCE, POLL};
use crate::message::Reply;
use crate::raft::{Types, unavailable};
use crate::roster::{Command, Presence, Refusal, Report, Sighting};
use crate::seat::Seat;
use crate::{Cluster, Control, State, Voter};

pub(crate) const HOLD: Duration = Duration::from_millis(500);
/// After this a node is down.
pub(crate) const SILENCE: Duration = Duration::from_secs(3);
/// After this an access node is forgotten.
const LONG_SILENCE: Duration = Duration::from_secs(30);
/// A voter that is down for less, as in a restart, keeps its place.
const REPLACE_AFTER: Duration = Duration::from_secs(10);
/// A leader that no majority has answered for this long may have been replaced.
const LEASE: Duration = Duration::from_millis(1500);
const TICK: Duration = Duration::from_millis(100);
/// A longer gap between ticks means that the process was not running.
const FREEZE: Duration = Duration::from_secs(1);
/// How many entries a learner may lack and still be made a voter.
const CAUGHT_UP: u64 = 4;

pub(crate) struct Heard {
    start: u64,
    at: Instant,
    /// None until the first heartbeat.
    report: Option<Report>,
}

impl Seat {
    fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    pub async fn commit(&self, command: Command) -> Reply {
        let committing = timeout(COMMIT_PATIENCE, self.raft.client_write(command));
        let error = match self.store.unless_stalled(committing).await {
            Ok(Ok(Ok(response))) => return Reply::Done(response.data),
            Ok(Ok(Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))))) => return Reply::Declined,
            Ok(Ok(Err(_))) => unavailable("the leader changed"),
            Ok(Err(_)) => unavailable("a majority of the voters did not answer in time"),
            Err(error) => error,
        };
        Reply::Done(Err(Refusal::Failed(error)))
    }
}

impl Cluster {
    pub(crate) fn leading(&self) -> Option<Arc<Seat>> {
        let is_followed = |metrics: &RaftMetrics<Types>| {
            metrics.state.is_leader()
                && (metrics.membership_config.voter_ids().all(|voter| voter == metrics.id)
                    || metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < LEASE))
        };
        self.seat()
            .filter(|seat| seat.can_vote() && seat.era == self.state().era() && seat.metrics(is_followed))
    }

    pub(crate) async fn read(&self, seat: &Seat) -> Reply {
        match timeout(LEASE, seat.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await {
            Ok(Ok(_)) => Reply::Done(Ok(self.state())),
            _ => Reply::Declined,
        }
    }

    pub(crate) fn hear(&self, node: NodeId, start: u64, report: Report) {
        if self.state().members.get(&node).is_some_and(|member| member.start == start) {
            self.heard.lock().insert(node, Heard { start, at: Instant::now(), report: Some(report) });
        }
    }

    pub(crate) async fn hold_heartbeat(&self, known: u64) -> Reply {
        let mut states = self.watch();
        let holding = timeout(HOLD, states.wait_for(|state| state.number > known));
        drop(self.stop.run_until_cancelled(holding).await);
        if self.leads() { Reply::Heartbeat { newer: self.link.newer_than(known) } } else { Reply::Declined }
    }

    pub(crate) async fn watch_nodes_forever(self: Arc<Self>) {
        let Some(seat) = self.seat() else { return };
        loop {
            let before = Instant::now();
            sleep(TICK).await;
            // A voter that was dropped is never told so by Raft, and would stand for election for ever.
            let is_dropped = self.has_majority() && !self.state().votes(seat.raft.node_id().node);
            let is_sound = seat.store.stall().is_none();
            seat.raft.runtime_config().elect(is_sound && (!is_dropped || self.is_only_voter()));
            seat.raft.runtime_config().heartbeat(is_sound);

            if !self.leads() || before.elapsed() > FREEZE {
                self.heard.lock().clear();
                continue;
            }
            let sightings = self.sightings(&self.state());
            if !sightings.is_empty() {
                seat.commit(Command::Observe(sightings)).await;
            }
        }
    }

    /// Where the heartbeats and the state disagree.
    fn sightings(&self, state: &State) -> Vec<Sighting> {
        let mut heard = self.heard.lock();
        heard.retain(|node, heard| state.members.get(node).is_some_and(|member| member.start == heard.start));
        let mut sightings = Vec::new();
        for (&node, member) in state.members.iter().filter(|(_, member)| !member.left) {
            let (start, info) = (member.start, &state.nodes[&node]);
            let heard =
                heard.entry(node).or_insert_with(|| Heard { start, at: Instant::now(), report: None });
            let presence = match (heard.at.elapsed(), &heard.report) {
                (silence, _) if silence > LONG_SILENCE && member.seat.is_none() => Presence::Gone,
                (silence, _) if silence > SILENCE && info.up => {
                    tracing::warn!(node = info.name, "a node is down");
                    Presence::Down
                }
                (silence, Some(report)) if silence <= SILENCE && (!info.up || *report != member.report) => {
                    if !info.up {
                        tracing::info!(node = info.name, "a node is up again");
                    }
                    Presence::Up(report.clone())
                }
                _ => continue,
            };
            sightings.push(Sighting { node, start, presence });
        }
        sightings
    }

    pub(crate) async fn choose_voters_forever(self: Arc<Self>) {
        let mut down_since: BTreeMap<NodeId, Instant> = BTreeMap::new();
        loop {
            sleep(TICK).await;
            let state = self.state();
            down_since.retain(|&node, _| state.votes(node) && !state.is_up(node));
            for voter in state.voters.iter().flatten().filter(|voter| !state.is_up(voter.node)) {
                down_since.entry(voter.node).or_insert_with(Instant::now);
            }
            let Some(seat) = self.leading() else { continue };
            let given_up = |node| down_since.get(&node).is_some_and(|since| since.elapsed() > REPLACE_AFTER);
            let wanted = state.wanted_voters(given_up);
            if let Some(step) = seat.metrics(|metrics| next_step(metrics, &state, wanted)) {
                tracing::debug!(?step, "changing the voters");
                drop(timeout(COMMIT_PATIENCE, seat.raft.change_membership(step, false)).await);
            }
        }
    }

    /// Returns once another node leads, if there is one that can.
    pub(crate) async fn hand_over(&self) {
        let Some(seat) = self.leading() else { return };
        let (state, own) = (self.state(), *seat.raft.node_id());
        let successor = seat.metrics(|metrics| {
            let others = metrics.membership_config.voter_ids().filter(|voter| *voter != own);
            others.filter(|voter| state.is_up(voter.node)).max_by_key(|voter| matched(metrics, voter))
        });
        if let Some(successor) = successor
            && seat.raft.trigger().transfer_leader(successor).await.is_ok()
        {
            while seat.metrics(|metrics| metrics.current_leader.is_none_or(|leader| leader == own)) {
                sleep(POLL).await;
            }
        }
    }
}

/// The last entry that the voter or learner is known to have.
fn matched(metrics: &RaftMetrics<Types>, voter: &Voter) -> Option<u64> {
    metrics.replication.as_ref()?.get(voter)?.map(|entry| entry.index)
}

/// One step towards the `wanted` voters. It depends on nothing that an earlier leader knew.
fn next_step(
    metrics: &RaftMetrics<Types>,
    state: &State,
    wanted: BTreeSet<Voter>,
) -> Option<ChangeMembers<Voter, ()>> {
    let membership = metrics.membership_config.membership();
    let voters = match &membership.get_joint_config()[..] {
        _ if metrics.membership_config != metrics.committed_membership_config => return None,
        [voters] if state.voters == [voters.clone()] => voters,
        [_, next] => return Some(ChangeMembers::ReplaceAllVoters(next.clone())),
        _ => return None,
    };
    let unwanted: BTreeSet<_> =
        membership.non_write_voter_ids().filter(|voter| !wanted.contains(voter)).collect();
    let strangers: BTreeMap<_, _> = wanted
        .iter()
        .filter(|voter| membership.get_node(voter).is_none())
        .map(|&voter| (voter, ()))
        .collect();
    let is_ready = |voter: &&Voter| {
        let has_caught_up = matched(metrics, voter).map(|index| index + CAUGHT_UP) >= metrics.last_log_index;
        state.is_up(voter.node) && has_caught_up
    };
    if !unwanted.is_empty() {
        Some(ChangeMembers::RemoveNodes(unwanted))
    } else if !strangers.is_empty() {
        Some(ChangeMembers::AddNodes(strangers))
    } else {
        let is_safe = wanted.difference(voters).all(|voter| is_ready(&voter))
            && 2 * wanted.iter().filter(is_ready).count() > wanted.len();
        (wanted != *voters && is_safe).then_some(ChangeMembers::ReplaceAllVoters(wanted))
    }
}
