//! What nodes say to each other about control, apart from Raft's own messages.

use std::sync::Arc;

use onefold_block::record::Record;
use onefold_block::{ClusterId, NodeId};
use serde::{Deserialize, Serialize};

use crate::State;
use crate::canvass::Testimony;
use crate::raft::Outcome;
use crate::roster::{Command, Report};

/// Every request and reply says who sent it, which is how a new address spreads while there is no leader.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Letter<T> {
    pub cluster: Option<ClusterId>,
    /// Whether the sender knows that the cluster's founding is complete.
    pub founded: bool,
    pub era: u64,
    pub node: Option<NodeId>,
    pub address: String,
    pub body: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Any node answers. `known` is the number of the sender's state.
    Hello {
        known: u64,
    },
    /// Asks a node without a cluster to let the sender found one.
    Pledge,
    /// Any node says what it holds, for a recovery.
    Testify,
    /// Only the leader answers this and those below.
    Heartbeat {
        known: u64,
        start: u64,
        report: Report,
    },
    Current,
    Commit(Command),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Hello {
        leads: bool,
        newer: Option<Arc<State>>,
        /// Where nodes have been heard from that the state has elsewhere.
        moved: Vec<String>,
    },
    /// The address of the one node that this one lets found a cluster.
    Pledged(String),
    Testimony(Testimony),
    Heartbeat {
        newer: Option<Arc<State>>,
    },
    Done(Outcome),
    /// The request had no effect, and may be sent elsewhere.
    Declined,
}

impl Record for Letter<Request> {
    const NAME: &'static str = "a control request";
    const VERSION: u8 = 1;
}

impl Record for Letter<Reply> {
    const NAME: &'static str = "a control reply";
    const VERSION: u8 = 1;
}
