//! Replicated logs, the engine's second service.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Address, Error, OwnerId, Result};

/// A record's place in its owner's log. Numbers have no gaps, and run on across takeovers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordNumber(pub u64);

impl RecordNumber {
    pub fn plus(self, records: usize) -> Self {
        Self(self.0 + records as u64)
    }
}

/// One node's right to a log, for one range of keys. Later ones compare higher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tenure(pub u64);

/// A log that its holder has closed with every record in the tree at `root`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub log: OwnerId,
    pub generation: u64,
    pub root: Option<Address>,
    pub next: RecordNumber,
}

pub struct Recovered {
    /// The tree of the last checkpoint.
    pub root: Option<Address>,
    /// The number of the first record that the tree lacks.
    pub first: RecordNumber,
    /// The records from `first` on: all that were acknowledged, and perhaps one whose append failed.
    pub records: Vec<Bytes>,
    pub log: Arc<dyn Log>,
}

#[async_trait]
pub trait LogStore: Send + Sync {
    /// Takes over `owner`'s log. Every earlier handle to it is deposed. Fails with `Deposed` if `tenure`
    /// is over.
    async fn open(&self, owner: OwnerId, tenure: Tenure) -> Result<Recovered>;
}

#[async_trait]
pub trait Log: Send + Sync {
    /// Higher at each opening, and whenever the log has moved to other disks.
    fn generation(&self) -> u64;

    /// Commits one record of at most 16 MiB. Call it one at a time and to completion. After an error the
    /// record's fate is unknown and this handle appends no more: open the log again to learn it.
    async fn append(&self, record: Bytes) -> Result<RecordNumber>;

    /// Proves that no other owner had taken over when the call began.
    async fn confirm(&self) -> Result<()>;

    /// Records that the committed tree at `root` holds every record before `next`, and lets those go.
    /// It may run beside an append. After an error either checkpoint may stand, and it may be tried again.
    async fn checkpoint(&self, root: Option<Address>, next: RecordNumber) -> Result<()>;

    /// Tells why, once the handle has become useless without any call having failed.
    async fn ended(&self) -> Error {
        std::future::pending().await
    }
}
