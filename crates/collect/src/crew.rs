//! Getting a task to a node, or to any node of a role. One for this node is a function call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{Error, NodeId, Peer, Result, Topic};
use onefold_control::State;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::task::{Answer, Pulse};
use crate::{Collector, Task, unavailable};

/// A task is short, unless it compacts a whole segment of a slow disk.
const DEADLINE: Duration = Duration::from_secs(120);
const PULSE_DEADLINE: Duration = Duration::from_secs(1);
/// Together they outlast the time in which a dead node is still taken to be up.
const ATTEMPTS: usize = 6;
pub(crate) const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Access,
    Storage,
}

fn is_up(state: &State, node: NodeId) -> bool {
    state.nodes.get(&node).is_some_and(|info| info.up)
}

impl Collector {
    /// The nodes of the role that are up, this one first.
    pub(crate) fn crew(&self, role: Role) -> Vec<NodeId> {
        let state = self.parts.control.state();
        let mut nodes: Vec<NodeId> = match role {
            Role::Access => {
                state.nodes.iter().filter(|(_, info)| info.access).map(|(&node, _)| node).collect()
            }
            Role::Storage => state.storage_nodes().into_iter().collect(),
        };
        nodes.retain(|&node| is_up(&state, node));
        nodes.sort_by_key(|&node| node != self.parts.node);
        nodes
    }

    pub(crate) async fn ask<T: Serialize + DeserializeOwned>(
        self: &Arc<Self>,
        node: NodeId,
        task: &Task,
    ) -> Result<T> {
        if node == self.parts.node {
            return Answer::decode(&self.perform(task.clone()).await)?.0;
        }
        let mut states = self.parts.control.watch();
        let info = states.borrow().nodes.get(&node).cloned();
        let info = info.ok_or_else(|| unavailable(format!("node {node} is not in the cluster")))?;
        let peer = Peer { address: info.address, node: Some(node) };
        let answer = tokio::select! {
            biased;
            _ = states.wait_for(|state| !is_up(state, node)) => Err("it is down".into()),
            answer = self.parts.messenger.call(&peer, Topic::Collection, task.encode().into(), DEADLINE) => {
                answer.map_err(|error| error.to_string())
            }
        };
        Answer::decode(&answer.map_err(|why: String| unavailable(format!("node {}: {why}", info.name)))?)?.0
    }

    /// Asks the node whose `turn` it is, and others for as long as the failure may pass.
    pub(crate) async fn ask_any<T: Serialize + DeserializeOwned>(
        self: &Arc<Self>,
        role: Role,
        turn: usize,
        task: &Task,
    ) -> Result<T> {
        let mut attempt = 0;
        loop {
            let (nodes, name) = (self.crew(role), if role == Role::Access { "access" } else { "storage" });
            if nodes.is_empty() {
                return Err(unavailable(format!("no {name} node is up")));
            }
            match self.ask(nodes[(turn + attempt) % nodes.len()], task).await {
                Err(Error::Unavailable(_) | Error::Deposed) if attempt + 1 < ATTEMPTS => attempt += 1,
                answer => return answer,
            }
            sleep(RETRY).await;
        }
    }

    /// Of the access nodes that answer at once.
    pub(crate) async fn pulses(self: &Arc<Self>) -> BTreeMap<NodeId, Pulse> {
        let take = |node| async move {
            Some((node, timeout(PULSE_DEADLINE, self.ask(node, &Task::Pulse)).await.ok()?.ok()?))
        };
        join_all(self.crew(Role::Access).into_iter().map(take)).await.into_iter().flatten().collect()
    }
}
