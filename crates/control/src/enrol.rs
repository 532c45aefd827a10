//! A node's stay in the cluster: enrolling, and leaving.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::cluster::POLL;
use crate::follow::SEEK_INTERVAL;
use crate::found::{NAME_PATIENCE, Waiting};
use crate::message::Request;
use crate::raft::{Outcome, unavailable};
use crate::roster::{Arrival, Command, Member, Presence, Refusal, Sighting};
use crate::seat::Seat;
use crate::{Cluster, Control, Enrolment, JoinError, State};

/// For each step of leaving. A node that gives up is soon found to be down anyway.
const LEAVE_PATIENCE: Duration = Duration::from_millis(1500);
const REFUSED_RETRY: Duration = Duration::from_secs(10);

impl Cluster {
    /// Waits for a leader. The state that it returns holds this start's incarnation. What the node asks to
    /// survive counts only if it asked for something else the last time.
    pub async fn enrol(self: &Arc<Self>, enrolment: Enrolment) -> Result<Arc<State>, JoinError> {
        let (asked, before) =
            (enrolment.survive, self.seat().and_then(|seat| seat.store.saved().notes.survive));
        let survive = asked.filter(|_| before.is_some_and(|before| before != asked));
        let (mut waiting, mut refused) = (Waiting::new(), None);
        // Enrolling twice only skips an incarnation.
        let state = loop {
            match self.arrive(Enrolment { survive, ..enrolment.clone() }).await {
                Ok(state) => break state,
                Err(_) if self.is_removed_in(&self.state()) => {
                    self.removed().await;
                    return Err(JoinError::Removed);
                }
                Err(Refusal::Failed(error)) => self.bear(&mut waiting, error).await?,
                Err(Refusal::Taken(why))
                    if refused.get_or_insert_with(Instant::now).elapsed() > NAME_PATIENCE =>
                {
                    return Err(JoinError::Refused(why));
                }
                Err(Refusal::Taken(_)) => sleep(NAME_PATIENCE / 6).await,
            }
        };
        if let Some(seat) = self.seat() {
            seat.store.saved().notes.survive = Some(asked);
            // The next start must know these disks, to tell one that is not mounted from a new one.
            seat.store.write_once().await?;
        }
        if state.incarnation == 1 && !self.link.address.is_empty() {
            tracing::info!(cluster = %state.cluster, "founded a cluster");
        }
        if let Some(asked) = asked.filter(|&asked| asked != state.survive) {
            tracing::info!(
                asked,
                kept = state.survive,
                "--survive counts only when it changes between starts; see `nodectl cluster set`"
            );
        }
        *self.enrolment.lock() = Some(Enrolment { survive: None, ..enrolment });
        tokio::spawn(self.leaving.clone().run_until_cancelled_owned(self.clone().stay_enrolled()));
        Ok(state)
    }

    /// Enrols again if the node's disks or its shard have changed.
    pub async fn revise(self: &Arc<Self>, enrolment: Enrolment) -> Result<(), JoinError> {
        *self.enrolment.lock() = Some(enrolment);
        if let Some(enrolment) = self.unheard(&self.state()) {
            self.arrive(enrolment).await.map_err(onefold_block::Error::from)?;
        }
        Ok(())
    }

    /// The node's enrolment, if it should be in `state` and is not.
    fn unheard(&self, state: &State) -> Option<Enrolment> {
        let enrolment = self.enrolment.lock().clone()?;
        let Enrolment { node, info, disks, .. } = &enrolment;
        let seat = self.seat().map(|seat| seat.voter().seat);
        let is_heard =
            state.members.get(node).is_some_and(|member| (member.start, member.seat) == (self.start, seat))
                && state.nodes.get(node).is_some_and(|known| known.shard == info.shard)
                && disks.iter().all(|(disk, info)| {
                    state.retired.contains(disk)
                        || state.disks.get(disk).is_some_and(|known| known.path == info.path)
                });
        (!is_heard && !self.leaving.is_cancelled() && !self.is_removed_in(state)).then_some(enrolment)
    }

    /// Nobody uses the node's disks until it has arrived, so what it knows from before a recovery goes first.
    async fn arrive(self: &Arc<Self>, enrolment: Enrolment) -> Outcome {
        if self.is_removed_in(&self.state()) {
            return Err(Refusal::Taken(JoinError::Removed.to_string()));
        }
        let seat = Box::pin(self.renew_seat()).await.map_err(|error| Refusal::Failed(unavailable(error)))?;
        let era = seat.as_ref().map_or(self.state().era(), |seat| seat.era);
        if let Some(seat) = &seat {
            self.offer(seat).await?;
        }
        let seat = seat.map(|seat| seat.voter().seat);
        let member = Member { start: self.start, seat, left: false, report: self.report() };
        let (cluster, first_survive) = (self.cluster_id(), self.settings.first_survive);
        let arrival = Arrival::new(enrolment, member, cluster, first_survive, &self.state());
        self.ask_in(era, Request::Commit(Command::Arrive(Box::new(arrival)))).await
    }

    async fn offer(&self, seat: &Seat) -> Result<(), Refusal> {
        let Some(offer) = seat.store.saved().notes.offer.clone() else { return Ok(()) };
        let before = self.ask(Request::Current).await?;
        if offer.reach() > before.basis {
            self.ask_in(seat.era, Request::Commit(Command::Offer(Box::new(State::clone(&offer))))).await?;
            if before.has_reopened_logs() {
                tracing::error!(
                    "this node saw a later state than the recovery began from, and key ranges have been opened \
                     since; they may lack their last writes"
                );
            } else {
                tracing::warn!(
                    "this node saw a later state than the recovery began from, and has passed it on"
                );
            }
        }
        seat.store.saved().notes.offer.take_if(|kept| kept.number == offer.number);
        Ok(())
    }

    /// The cluster may forget a node that was silent, apply an earlier enrolment late, or be recovered.
    async fn stay_enrolled(self: Arc<Self>) {
        let mut states = self.watch();
        loop {
            let state = states.borrow_and_update().clone();
            let Some(enrolment) = self.unheard(&state) else {
                drop(states.changed().await);
                continue;
            };
            match self.arrive(enrolment).await {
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

    fn is_removed_in(&self, state: &State) -> bool {
        self.seat().is_some_and(|seat| seat.store.saved().is_removed_in(state))
    }

    /// Returns once the node's last disk has been retired, and that is saved for the next start to find.
    pub async fn removed(&self) {
        let mut states = self.watch();
        while !self.is_removed_in(&self.state()) {
            drop(states.changed().await);
        }
        if let Some(seat) = self.seat() {
            drop(seat.store.write_once().await);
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
