//! Small messages between nodes, for the layers that define their own: control, metadata and status.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::NodeId;

/// Which layer a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Raft's own messages. They have a connection to themselves, so data never delays them.
    Raft,
    /// Joining, heartbeats and changes to the control state. They share Raft's connection.
    Control,
    /// Updates and queries for the owner of a key.
    Metadata,
    Status,
    /// The steps of garbage collection, and of walks over the whole store.
    Collection,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    /// A host and port.
    pub address: String,
    /// Any other node at that address refuses the call. None only while joining.
    pub node: Option<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// No handler saw the message, so it is safe to send it elsewhere.
    #[error("{0}")]
    NotDelivered(String),
    /// The peer will never take it: it has another secret, cluster or protocol.
    #[error("{0}")]
    Refused(String),
    /// The message may have been handled, or may yet be.
    #[error("{0}")]
    NoAnswer(String),
}

#[async_trait]
pub trait Messenger: Send + Sync {
    /// Sends the message at most once.
    async fn call(
        &self,
        peer: &Peer,
        topic: Topic,
        message: Bytes,
        deadline: Duration,
    ) -> Result<Bytes, CallError>;
}

#[async_trait]
pub trait Handler: Send + Sync {
    /// It is dropped if the caller gives up. An error means that the message was not understood.
    async fn handle(&self, message: Bytes) -> crate::Result<Bytes>;
}
