//! What a node knows of the cluster without asking: who it is, the latest state, and where the others are.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{CallError, ClusterId, Messenger, NodeId, Peer, Topic};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::State;
use crate::message::{Letter, Reply, Request};

pub(crate) struct Link {
    pub address: String,
    pub cluster: OnceLock<ClusterId>,
    pub node: OnceLock<NodeId>,
    pub state: watch::Sender<Arc<State>>,
    messenger: Arc<dyn Messenger>,
    moves: Mutex<BTreeMap<NodeId, Move>>,
}

/// A node's own word on its address. It outranks the state for as long as that says `from`.
struct Move {
    from: String,
    to: String,
}

impl Link {
    pub fn new(address: String, messenger: Arc<dyn Messenger>) -> Self {
        let (cluster, node, state, moves) = Default::default();
        Self { address, cluster, node, state, messenger, moves }
    }

    pub fn state(&self) -> Arc<State> {
        self.state.borrow().clone()
    }

    /// Every state that is passed around is a committed one, so the highest number is the latest.
    pub fn learn(&self, state: &Arc<State>) {
        let is_ours = self.cluster.get() == Some(&state.cluster);
        self.state.send_if_modified(|known| {
            let is_newer = is_ours && (state.number > known.number || known.cluster != state.cluster);
            if is_newer {
                *known = state.clone();
            }
            is_newer
        });
    }

    pub fn newer_than(&self, known: u64) -> Option<Arc<State>> {
        Some(self.state()).filter(|state| state.number > known)
    }

    fn current_moves<T>(&self, read: impl FnOnce(&State, &mut BTreeMap<NodeId, Move>) -> T) -> T {
        let (state, mut moves) = (self.state(), self.moves.lock());
        moves.retain(|node, moved| state.nodes.get(node).is_some_and(|info| info.address == moved.from));
        read(&state, &mut moves)
    }

    pub fn peer(&self, node: NodeId) -> Option<Peer> {
        self.current_moves(|state, moves| {
            let address =
                moves.get(&node).map(|moved| &moved.to).or(state.nodes.get(&node).map(|info| &info.address));
            Some(Peer { address: address?.clone(), node: Some(node) })
        })
    }

    pub fn moved(&self) -> Vec<String> {
        self.current_moves(|_, moves| moves.values().map(|moved| moved.to.clone()).collect())
    }

    pub fn letter<T>(&self, body: T) -> Letter<T> {
        let (cluster, node) = (self.cluster.get().copied(), self.node.get().copied());
        let state = self.state();
        Letter {
            cluster,
            founded: !state.nodes.is_empty(),
            era: state.era(),
            node,
            address: self.address.clone(),
            body,
        }
    }

    /// Notes where the sender is. False if it belongs to another cluster.
    pub fn receive<T>(&self, letter: &Letter<T>) -> bool {
        if self.cluster.get().zip(letter.cluster).is_some_and(|(&own, other)| own != other) {
            return false;
        }
        self.current_moves(|state, moves| {
            match letter.node.and_then(|node| state.nodes.get_key_value(&node)) {
                Some((node, info)) if info.address == letter.address => drop(moves.remove(node)),
                Some((&node, info)) => {
                    moves.insert(node, Move { from: info.address.clone(), to: letter.address.clone() });
                }
                None => {}
            }
        });
        true
    }

    pub async fn send<R: Record>(
        &self,
        peer: &Peer,
        topic: Topic,
        message: &(impl Record + Sync),
        deadline: Duration,
    ) -> Result<R, CallError> {
        let reply = self.messenger.call(peer, topic, message.encode().into(), deadline).await?;
        R::decode(&reply).map_err(|error| CallError::NoAnswer(error.to_string()))
    }

    pub async fn call(
        &self,
        peer: &Peer,
        request: Request,
        deadline: Duration,
    ) -> Result<Letter<Reply>, CallError> {
        let reply = self.send(peer, Topic::Control, &self.letter(request), deadline).await?;
        if !self.receive(&reply) {
            return Err(CallError::Refused(format!(
                "the node at {} belongs to another cluster",
                peer.address
            )));
        }
        Ok(reply)
    }
}
