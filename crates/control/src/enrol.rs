//! A node's stay in the cluster: taking its seat, enrolling, and leaving.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{DiskId, NodeId};
use onefold_disk::LocalDisk;
use onefold_env::Random;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{POLL, Seat};
use crate::follow::SEEK_INTERVAL;
use crate::found::{NAME_PATIENCE, Waiting};
use crate::message::Request;
use crate::raft::{self, Outcome, Saved, Store};
use crate::roster::{Arrival, Command, Member, Presence, Refusal, Sighting};
use crate::{Cluster, Control, Enrolment, JoinError, Register, RegisterError, State, Voter};

/// Bounds how often a busy cluster makes every storage node sync.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// For each step of leaving. A node that gives up is soon found to be down anyway.
const LEAVE_PATIENCE: Duration = Duration::from_millis(1500);
const REFUSED_RETRY: Duration = Duration::from_secs(10);

impl Cluster {
    /// Takes over the register on `disks`, and starts Raft on it. `awaited` are the node's disks that are
    /// not here and not replaced, and `absent` says why, by path.
    pub async fn open(
        self: &Arc<Self>,
        node: NodeId,
        disks: Vec<LocalDisk>,
        awaited: &[DiskId],
        absent: BTreeMap<String, String>,
    ) -> Result<(), JoinError> {
        let fresh = Saved::new(self.random.u64(), self.state());
        let register = match Register::open(disks.clone(), awaited).await {
            Err(error @ RegisterError::Minority { .. }) => {
                tracing::warn!(%error, "joining as a new voter");
                Register::reset(disks.clone(), fresh.encode()).await
            }
            opened => opened,
        }?;
        let saved = register.value().map(Saved::decode).transpose()?;
        let is_new = saved.is_none();
        let saved = saved.unwrap_or(fresh);
        let (voter, founds) = (Voter { node, seat: saved.seat }, saved.seen.nodes.is_empty());
        let store = Store::new(register, saved, self.watch(), self.stop.clone());
        if is_new {
            store.write_once().await?;
        }

        let random = Random::seeded(self.random.u64());
        let starting = raft::start(voter, founds, store.clone(), self.link.clone(), random);
        let raft = store.unless_stalled(starting).await??;
        self.seat.get_or_init(|| Seat { raft: raft.clone(), store: store.clone(), disks, absent });
        self.spawn(self.clone().save_forever(store));
        self.spawn(self.clone().watch_nodes_forever());
        self.spawn(self.clone().choose_voters_forever());
        let stop = self.stop.clone();
        tokio::spawn(async move {
            stop.cancelled().await;
            raft.shutdown().await
        });
        Ok(())
    }

    async fn save_forever(self: Arc<Self>, store: Store) {
        let mut states = self.watch();
        loop {
            let saved = store.saved().seen.number;
            drop(states.wait_for(|state| state.number > saved).await);
            if store.write().await.is_err() {
                return;
            }
            sleep(SAVE_INTERVAL).await;
        }
    }

    /// Waits for a leader. The state that it returns holds this start's incarnation.
    pub async fn enrol(self: &Arc<Self>, enrolment: Enrolment) -> Result<Arc<State>, JoinError> {
        let (mut waiting, mut refused) = (Waiting::new(), None);
        // Enrolling twice only skips an incarnation.
        let state = loop {
            match self.arrive(enrolment.clone()).await {
                Ok(state) => break state,
                Err(Refusal::Failed(error)) => self.bear(&mut waiting, error).await?,
                Err(Refusal::Taken(why))
                    if refused.get_or_insert_with(Instant::now).elapsed() > NAME_PATIENCE =>
                {
                    return Err(JoinError::Refused(why));
                }
                Err(Refusal::Taken(_)) => sleep(NAME_PATIENCE / 6).await,
            }
        };
        if let Some(Seat { store, .. }) = self.seat.get() {
            // The next start must know these disks, to tell one that is not mounted from a new one.
            store.write_once().await?;
        }
        if state.incarnation == 1 && !self.link.address.is_empty() {
            tracing::info!(cluster = %state.cluster, "founded a cluster");
        }
        let staying = self.clone().stay_enrolled(Enrolment { survive: None, ..enrolment });
        tokio::spawn(self.leaving.clone().run_until_cancelled_owned(staying));
        Ok(state)
    }

    async fn arrive(&self, enrolment: Enrolment) -> Outcome {
        let seat = self.seat.get().map(|seat| seat.raft.node_id().seat);
        let member = Member { start: self.start, seat, left: false, report: self.report() };
        let (cluster, first_survive) = (self.cluster_id(), self.settings.first_survive);
        let arrival = Arrival::new(enrolment, member, cluster, first_survive, &self.state());
        self.ask(Request::Commit(Command::Arrive(Box::new(arrival)))).await
    }

    /// The cluster may forget a node that was silent, or apply the enrolment of an earlier start late.
    async fn stay_enrolled(self: Arc<Self>, enrolment: Enrolment) {
        let mut states = self.watch();
        loop {
            let start = |state: &State| state.members.get(&enrolment.node).map(|member| member.start);
            drop(states.wait_for(|state| start(state) != Some(self.start)).await);
            match self.arrive(enrolment.clone()).await {
                Ok(_) => tracing::info!("enrolled in the cluster again"),
                Err(Refusal::Failed(_)) => {}
                Err(Refusal::Taken(why)) => {
                    tracing::error!(why, "this node is no longer part of the cluster");
                    sleep(REFUSED_RETRY).await;
                }
            }
            sleep(SEEK_INTERVAL).await;
        }
    }

    /// Tells the cluster that this node is going, hands over the lead, and stops.
    pub async fn leave(&self) {
        if let Some(&node) =
            self.link.node.get().filter(|_| self.state().nodes.len() > 1 && self.has_majority())
        {
            let gone = Command::Observe(vec![Sighting { node, start: self.start, presence: Presence::Gone }]);
            self.leaving.cancel();
            let telling = async {
                while self.ask(Request::Commit(gone.clone())).await.is_err() {
                    sleep(POLL).await;
                }
            };
            drop(timeout(LEAVE_PATIENCE, telling).await);
            drop(timeout(LEAVE_PATIENCE, self.hand_over()).await);
        }
        self.stop.cancel();
    }
}
