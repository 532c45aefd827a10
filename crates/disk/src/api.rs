//! What the engine asks of a disk, here or on another node.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{Generation, OwnerId, RecordNumber, Result, RunId};
use onefold_derrick::{COMPONENTS, Class};
use serde::{Deserialize, Serialize};

use crate::{Floor, Payload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FragmentKey {
    pub run: RunId,
    pub generation: Generation,
    /// Data fragments count from zero, and parity follows.
    pub index: u8,
}

/// What every fragment of a generation says about its run, so that any of them can lead to the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub class: Class,
    pub data: u8,
    pub parity: u8,
    pub fragment_len: u32,
    /// The run's blocks and then its manifest, without padding.
    pub body_len: u32,
    pub manifest_len: u32,
    pub manifest_checksum: u32,
    /// The [`Payload::digest`] of each fragment, and then zeros.
    pub digests: [u32; COMPONENTS],
}

impl Shape {
    pub fn fragments(&self) -> usize {
        usize::from(self.data + self.parity)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FragmentHead {
    pub key: FragmentKey,
    pub shape: Shape,
}

impl FragmentHead {
    /// Its part of the run's bytes before parity. A generation's parts add up to the body.
    pub fn share(&self) -> u64 {
        let (body, fragments) = (u64::from(self.shape.body_len), self.shape.fragments() as u64);
        body / fragments + u64::from(u64::from(self.key.index) < body % fragments)
    }
}

#[derive(Clone)]
pub struct Fragment {
    pub head: FragmentHead,
    pub payload: Payload,
}

/// Whom a write serves, which decides how much of a disk it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// New data, and data that moves. It stops short of the space that upkeep needs.
    Client,
    /// Merges, collection, recoding and compaction, which a full disk needs in order to become less full.
    Upkeep,
}

/// Who checks the bytes of a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The caller has the checksums of whole blocks.
    Caller,
    /// The disk checks the pages that the range touches.
    Disk,
}

/// One generation of one owner's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId {
    pub owner: OwnerId,
    pub generation: u64,
}

/// What one disk holds of a log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogTail {
    /// The records it was given, in order. It may have missed some.
    pub numbers: Vec<RecordNumber>,
    /// Damage may have taken records from the end, so this disk cannot vouch that there are no more.
    pub doubtful: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The shares of the fragments it holds.
    pub stored_bytes: u64,
    /// Fragments and logs as written.
    pub raw_bytes: u64,
    /// What clients may still write.
    pub free_bytes: u64,
}

/// Every call that changes a disk returns once the change is synced, and a disk shows only what is synced.
#[async_trait]
pub trait Disk: Send + Sync {
    /// Whether it is in service, as far as is known without asking.
    fn is_up(&self) -> bool;

    async fn usage(&self) -> Result<Usage>;

    /// Returns once all that it let in before is done. Fails with `Deposed` if the floor is higher already.
    async fn raise(&self, floor: Floor) -> Result<()>;

    /// Fails with `Deposed` if the version of the `map` is below the floor.
    async fn write(&self, fragments: Vec<Fragment>, purpose: Purpose, map: u64) -> Result<()>;

    /// The fragments it holds from `from` on, of runs up to and including `last`: at most `limit`, in order.
    async fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> Result<Vec<FragmentHead>>;

    /// None if the fragment is not here.
    async fn read(&self, key: FragmentKey, range: Range<u32>, check: Check) -> Result<Option<Bytes>>;

    /// Fails with `Deposed` if it serves a `survey` whose term is below the floor.
    async fn discard(&self, keys: Vec<FragmentKey>, survey: Option<u64>) -> Result<()>;

    /// Adds records numbered from `first`. Fails with `Deposed` once the log is fenced.
    async fn append(&self, log: LogId, first: RecordNumber, records: Vec<Payload>) -> Result<()>;

    /// Fails with `Deposed` once the log is fenced.
    async fn confirm(&self, log: LogId) -> Result<()>;

    /// Closes this generation and all before it, for good.
    async fn fence(&self, log: LogId) -> Result<LogTail>;

    async fn read_record(&self, log: LogId, number: RecordNumber) -> Result<Bytes>;

    /// Lets go of earlier generations, and of this one's records before `next`.
    async fn trim(&self, log: LogId, next: RecordNumber) -> Result<()>;
}
