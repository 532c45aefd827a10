//! One node's part in control.
//!
//! A command is sent again only when it is known to have had no effect, so none is applied twice. When its
//! outcome is unknown, the caller gets `Unavailable`.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{CallError, Handler, Messenger, NodeId, Peer, Result, Topic};
use onefold_env::{Env, Random};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::canvass::Testimony;
use crate::follow::Contact;
use crate::lead::{Heard, SILENCE};
use crate::link::Link;
use crate::message::{Letter, Reply, Request};
use crate::raft::{self, Outcome, unavailable};
use crate::roster::{Command, Refusal};
use crate::seat::{Held, Seat};
use crate::{Change, Control, Enrolment, State};

/// How long a request waits for there to be a leader.
const LEADER_PATIENCE: Duration = Duration::from_secs(4);
/// How long the leader then has to answer.
pub(crate) const COMMIT_PATIENCE: Duration = Duration::from_secs(4);
pub(crate) const POLL: Duration = Duration::from_millis(20);

pub struct Settings {
    pub name: String,
    /// Where other nodes reach this one. Empty for a machine that serves alone.
    pub address: String,
    pub join: Vec<String>,
    /// Whether to found a cluster if the nodes in `join` know of none.
    pub init: bool,
    /// What a cluster that this node founds is to survive.
    pub first_survive: u32,
}

/// A start goes through [`Self::find`], then [`Self::open`] if there are disks, then [`Self::enrol`].
pub struct Cluster {
    pub(crate) settings: Settings,
    pub(crate) link: Arc<Link>,
    pub(crate) random: Random,
    /// Tells this start of the process from others.
    pub(crate) start: u64,
    /// Only a storage node has one.
    pub(crate) seat: Mutex<Option<Arc<Seat>>>,
    /// Held while it changes.
    pub(crate) seating: tokio::sync::Mutex<()>,
    pub(crate) held: Mutex<Held>,
    /// What its disks held at the start.
    pub(crate) recalled: OnceLock<Testimony>,
    /// The state that this start recovers from.
    pub(crate) basis: OnceLock<Arc<State>>,
    /// What the state should say of the node, once it has enrolled.
    pub(crate) enrolment: Mutex<Option<Enrolment>>,
    pub(crate) contact: Mutex<Contact>,
    pub(crate) heard: Mutex<BTreeMap<NodeId, Heard>>,
    pub(crate) pledged: OnceLock<String>,
    /// From then on the node does not enrol again.
    pub(crate) leaving: CancellationToken,
    pub(crate) stop: CancellationToken,
}

impl Cluster {
    /// Its background work runs until `stop`.
    pub fn new(
        settings: Settings,
        messenger: Arc<dyn Messenger>,
        env: &Env,
        stop: &CancellationToken,
    ) -> Arc<Self> {
        let stop = stop.child_token();
        Arc::new(Self {
            link: Arc::new(Link::new(settings.address.clone(), messenger)),
            settings,
            random: env.random.clone(),
            start: env.random.u64(),
            seat: Mutex::default(),
            seating: tokio::sync::Mutex::default(),
            held: Mutex::default(),
            recalled: OnceLock::new(),
            basis: OnceLock::new(),
            enrolment: Mutex::default(),
            contact: Mutex::default(),
            heard: Mutex::default(),
            pledged: OnceLock::new(),
            leaving: stop.child_token(),
            stop,
        })
    }

    /// They must be served before [`Self::find`].
    pub fn handlers(self: &Arc<Self>) -> [(Topic, Arc<dyn Handler>); 2] {
        [Topic::Raft, Topic::Control].map(|topic| (topic, Arc::new(Desk(Arc::downgrade(self), topic)) as _))
    }

    /// Whether a leader that a majority follows has been heard from lately.
    pub fn has_majority(&self) -> bool {
        self.is_only_voter() || self.contact.lock().answered.is_some_and(|at| at.elapsed() < SILENCE)
    }

    pub fn leader(&self) -> Option<NodeId> {
        if self.leads() { self.link.node.get().copied() } else { self.contact.lock().leader.as_ref()?.node }
    }

    pub(crate) fn is_only_voter(&self) -> bool {
        self.seat().is_some_and(|seat| self.state().is_only_voter(seat.voter().node))
    }

    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// One attempt at a request that only the leader answers.
    pub(crate) async fn call_leader(&self, request: Request, deadline: Duration) -> Result<Reply, CallError> {
        let leader: Option<Peer> = self.contact.lock().leader.clone();
        let reply = match &leader {
            _ if self.leads() => self.answer(self.link.letter(request)).await,
            Some(leader) => self.link.call(leader, request, deadline).await?.body,
            None => Reply::Declined,
        };
        if let Reply::Declined = reply {
            // It may be about to exit, and a command sent to it then would have an unknown outcome.
            self.contact.lock().leader.take_if(|known| Some(&*known) == leader.as_ref());
        }
        if let Reply::Done(Ok(state)) | Reply::Heartbeat { newer: Some(state) } = &reply {
            self.link.learn(state);
        }
        if let Reply::Done(Ok(_)) | Reply::Heartbeat { .. } = reply {
            self.contact.lock().answered = Some(Instant::now());
        }
        Ok(reply)
    }

    pub(crate) async fn ask(&self, request: Request) -> Outcome {
        self.ask_in(self.state().era(), request).await
    }

    /// A command counts only in the era that it was made for.
    pub(crate) async fn ask_in(&self, era: u64, request: Request) -> Outcome {
        let (began, is_read) = (Instant::now(), matches!(request, Request::Current));
        while began.elapsed() < LEADER_PATIENCE && !self.stop.is_cancelled() {
            if let Some(error) = self.fatal_stall() {
                return Err(Refusal::Failed(error));
            } else if !is_read && self.state().era() != era {
                return Err(Refusal::Failed(unavailable("the cluster has been recovered meanwhile")));
            }
            match self.call_leader(request.clone(), COMMIT_PATIENCE).await {
                Ok(Reply::Done(outcome)) => return outcome,
                Err(CallError::NoAnswer(why)) if !is_read => return Err(Refusal::Failed(unavailable(why))),
                _ => sleep(POLL).await,
            }
        }
        Err(Refusal::Failed(unavailable("the cluster's voters have no majority")))
    }

    /// Why the register cannot be written, if no other node can stand in.
    pub fn fatal_stall(&self) -> Option<onefold_block::Error> {
        self.seat()?.store.stall().filter(|_| self.is_only_voter())
    }

    async fn answer(&self, letter: Letter<Request>) -> Reply {
        if !self.link.receive(&letter) {
            return Reply::Declined;
        }
        match (letter.body, self.leading()) {
            (Request::Hello { known }, seat) => Reply::Hello {
                // The founder is the first to enrol.
                leads: seat.is_some() && !self.state().nodes.is_empty(),
                newer: self.link.newer_than(known),
                moved: self.link.moved(),
            },
            (Request::Pledge, _) if self.link.cluster.get().is_none() => {
                Reply::Pledged(self.pledged.get_or_init(|| letter.address).clone())
            }
            (Request::Testify, _) => Reply::Testimony(self.testify()),
            (Request::Heartbeat { known, start, report }, Some(_)) => {
                if let Some(node) = letter.node {
                    self.hear(node, start, report);
                }
                self.hold_heartbeat(known).await
            }
            (Request::Current, Some(seat)) => self.read(&seat).await,
            (Request::Commit(command), Some(seat)) if letter.era == seat.era => seat.commit(command).await,
            _ => Reply::Declined,
        }
    }
}

#[async_trait]
impl Control for Cluster {
    fn state(&self) -> Arc<State> {
        self.link.state()
    }

    fn watch(&self) -> watch::Receiver<Arc<State>> {
        self.link.state.subscribe()
    }

    async fn current(&self) -> Result<Arc<State>> {
        Ok(self.ask(Request::Current).await?)
    }

    async fn change(&self, change: Change) -> Result<Arc<State>> {
        Ok(self.ask(Request::Commit(Command::Change(Box::new(change)))).await?)
    }

    fn leads(&self) -> bool {
        self.leading().is_some()
    }
}

struct Desk(Weak<Cluster>, Topic);

#[async_trait]
impl Handler for Desk {
    async fn handle(&self, message: Bytes) -> Result<Bytes> {
        let cluster = self.0.upgrade().ok_or_else(|| unavailable("the node has stopped"))?;
        if self.1 == Topic::Raft {
            return raft::answer(cluster.seat().as_ref().map(|seat| &seat.raft), &message).await;
        }
        let reply = cluster.answer(Letter::decode(&message)?).await;
        Ok(cluster.link.letter(reply).encode().into())
    }
}
