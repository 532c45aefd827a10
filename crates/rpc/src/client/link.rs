//! Keeps one connection to one peer open, and knows whether the peer is suspect.
//!
//! A peer is suspect from when it refuses a connection or goes silent until it answers a `Hello` again.
//! Calls in flight then fail with the connection, and new ones fail at once. Any byte from the peer is a
//! sign of life, so one that is only busy is left alone.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use onefold_block::{DiskId, Peer};
use onefold_env::waking_time;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::Caller;
use super::channel::Channel;
use super::shard::Queue;
use crate::proto::Empty;
use crate::proto::node_client::NodeClient;
use crate::socket::Socket;
use crate::status::{not_delivered, refused};
use crate::{Stream, tls};

const KEEPALIVE: Duration = Duration::from_millis(750);
/// A peer that freezes is suspect 2 to 3 seconds later.
const SILENCE: Duration = Duration::from_millis(2750);
/// The pause before a suspect peer is tried again.
const PROBE: Duration = Duration::from_millis(200);
const PROBE_AFTER_REFUSAL: Duration = Duration::from_millis(500);
/// Most probes give up on connecting this early, because TCP is slow to repeat a lost first packet.
const HASTY_CONNECT: Duration = Duration::from_millis(250);
/// A worn connection ends with its last call, or after this much silence.
const DRAINING: Duration = Duration::from_secs(30);

enum State {
    /// Nothing speaks against the peer yet. Calls wait.
    Connecting,
    Up {
        channel: Channel,
        disks: Vec<u64>,
    },
    Suspect(Status),
}

pub(super) struct Link {
    pub peer: Peer,
    pub shard_queue: Queue,
    caller: Arc<Caller>,
    state: watch::Sender<State>,
    /// Someone wants a disk that the last `Hello` did not offer.
    wanted: Notify,
}

impl Link {
    pub fn open(caller: Arc<Caller>, peer: Peer, close: CancellationToken) -> Arc<Self> {
        let state = watch::Sender::new(State::Connecting);
        let link =
            Arc::new(Self { peer, shard_queue: Queue::default(), caller, state, wanted: Notify::new() });
        let kept = link.clone();
        tokio::spawn(async move {
            close.run_until_cancelled(kept.keep()).await;
            kept.state.send_replace(State::Suspect(not_delivered("this node is stopping")));
        });
        link
    }

    /// Whether anything refers to it but the client and its own task.
    pub fn is_held(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 2
    }

    pub fn is_up(&self) -> bool {
        !matches!(*self.state.borrow(), State::Suspect(_))
    }

    pub fn offers(&self, disk: DiskId) -> bool {
        match &*self.state.borrow() {
            State::Connecting => true,
            State::Up { disks, .. } if disks.contains(&disk.0) => true,
            State::Up { .. } => {
                self.wanted.notify_one();
                false
            }
            State::Suspect(_) => false,
        }
    }

    pub async fn call<T, F>(&self, deadline: Duration, send: impl FnOnce(Channel) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let end = Instant::now() + deadline;
        let unconnected = |_| not_delivered(format!("no connection within {deadline:?}"));
        let channel = timeout_at(end, self.channel()).await.map_err(unconnected)??;
        self.caller.calls.fetch_add(1, Relaxed);
        let late = |_| Status::deadline_exceeded(format!("no answer within {deadline:?}"));
        timeout_at(end, send(channel)).await.map_err(late)?
    }

    async fn channel(&self) -> Result<Channel, Status> {
        let mut states = self.state.subscribe();
        loop {
            match &*states.borrow_and_update() {
                State::Connecting => {}
                State::Up { channel, .. } => return Ok(channel.clone()),
                State::Suspect(why) => return Err(why.clone()),
            }
            states.changed().await.map_err(|_| not_delivered("this node is stopping"))?;
        }
    }

    async fn keep(&self) {
        let mut failures = 0_u64;
        loop {
            let patience = if failures.is_multiple_of(8) { SILENCE } else { HASTY_CONNECT };
            let (why, silent) = match self.connect(patience).await {
                Ok(stream) => self.converse(stream).await,
                Err(why) => (why, false),
            };
            let was_up = matches!(*self.state.borrow(), State::Up { .. });
            if was_up && !silent {
                // It may have restarted, or hung up while this process was frozen.
                self.state.send_replace(State::Connecting);
                failures = 0;
                continue;
            }
            let pause = if why.code() == Code::PermissionDenied { PROBE_AFTER_REFUSAL } else { PROBE };
            self.suspect(why);
            failures += 1;
            sleep(pause).await;
        }
    }

    fn suspect(&self, why: Status) {
        let is_news = match &*self.state.borrow() {
            State::Suspect(earlier) => earlier.code() != why.code(),
            _ => true,
        };
        if is_news {
            tracing::info!(peer = self.peer.address, why = why.message(), "a node is out of reach");
        }
        self.state.send_replace(State::Suspect(why));
    }

    async fn connect(&self, patience: Duration) -> Result<Box<dyn Stream>, Status> {
        let transport = &self.caller.transport;
        let stream = within(patience, transport.network.connect(&self.peer.address)).await?;
        let stream = stream.map_err(|error| not_delivered(error.to_string()))?;
        within(SILENCE, transport.secure_outgoing(stream)).await?.map_err(|error| {
            match tls::objection(&error) {
                Some(why) => refused(why),
                None => not_delivered(error.to_string()),
            }
        })
    }

    /// Runs a connection to its end. Tells why it ended, and whether that was silence.
    async fn converse(&self, stream: Box<dyn Stream>) -> (Status, bool) {
        let socket = Socket::new(stream);
        let lost = |error: h2::Error| not_delivered(format!("the connection was lost ({error})"));
        let work = async {
            let (channel, mut connection) =
                Channel::open(socket.clone(), self.caller.clone(), self.peer.node).await.map_err(lost)?;
            tokio::select! {
                biased;
                greeted = self.greet(channel) => greeted.map(|()| connection),
                ended = &mut connection => Err(ended.map_or_else(lost, |()| not_delivered("it hung up"))),
            }
        };
        match socket.drive(SILENCE, work).await {
            Ok(Ok(worn)) => {
                tokio::spawn(async move { socket.drive(DRAINING, worn).await.ok() });
                (not_delivered("the connection is being renewed"), false)
            }
            Ok(Err(why)) => (why, false),
            Err(error) => (not_delivered(error.to_string()), error.kind() == std::io::ErrorKind::TimedOut),
        }
    }

    /// Says `Hello` until the peer turns it down, or the connection is worn.
    async fn greet(&self, channel: Channel) -> Result<(), Status> {
        while !channel.is_worn() {
            let disks = match NodeClient::new(channel.clone()).hello(Empty {}).await {
                Ok(offer) => offer.into_inner().disks,
                Err(why) if why.code() == Code::PermissionDenied => return Err(why),
                Err(why) => return Err(not_delivered(why.message())),
            };
            if let State::Suspect(_) = self.state.send_replace(State::Up { channel: channel.clone(), disks })
            {
                tracing::info!(peer = self.peer.address, "a node is within reach");
            }
            sleep(PROBE).await;
            timeout(KEEPALIVE - PROBE, self.wanted.notified()).await.ok();
        }
        Ok(())
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Result<T, Status> {
    tokio::select! {
        biased;
        result = work => Ok(result),
        () = waking_time(patience) => Err(not_delivered("it does not answer")),
    }
}
