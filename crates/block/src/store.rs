//! The boundary between access nodes and the block engine.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Address, Block, Epoch, Fingerprint, Result};

/// Whether a writer's blocks get runs of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Little is coming: share runs, and syncs, with other writers.
    Shared,
    /// Megabytes are coming: keep them together, so that they read back as extents.
    Stream,
}

#[async_trait]
pub trait BlockStore: Send + Sync {
    /// Begins a client's operation.
    fn hold(&self) -> Arc<dyn Hold>;

    /// A writer with runs of its own, which may use the room that full disks keep back. No hold protects
    /// its blocks, so it is only for work that a collection waits for, such as a merge.
    fn upkeep_writer(&self) -> Box<dyn BlockWriter>;

    /// The committed blocks at `addresses`, in that order, each checked against its checksum. Neighbours
    /// are fetched as one extent and share its buffer, so copy what is kept for long.
    async fn read(&self, addresses: &[Address]) -> Result<Vec<Block>>;

    /// The same, but data blocks may come back damaged. It is for a caller that authenticates them, and
    /// turns to [`Self::read`] if that fails.
    async fn read_unchecked(&self, addresses: &[Address]) -> Result<Vec<Block>> {
        self.read(addresses).await
    }
}

/// Keeps the blocks that one operation knows of from being collected, until it is dropped.
///
/// A hold becomes void if a collection goes ahead without having heard from its node.
pub trait Hold: Send + Sync {
    /// Every address that the writer returns is kept.
    fn writer(self: Arc<Self>, flow: Flow) -> Box<dyn BlockWriter>;

    /// Keeps committed trees, which must have been looked up after the hold began. If this returns false, a
    /// collection came in between: look them up again under a new hold.
    #[must_use]
    fn keep(&self, roots: &[Address]) -> bool;

    /// The epoch that an update with this hold's addresses may claim now. It fails if the hold is void.
    fn claim(&self) -> Result<Epoch>;
}

/// One operation's writes. An address from it may go into a parent block at once, but into a log record
/// only after [`Self::commit`]. Dropping a writer abandons its blocks.
#[async_trait]
pub trait BlockWriter: Send + Sync {
    /// A hint, given first: its blocks will be read with those of the other writers that name this object.
    fn share_object(&self, _object: u128) {}

    /// For each fingerprint, the address of a block that need not be written again. It may miss one.
    async fn find(&self, fingerprints: &[Fingerprint]) -> Result<Vec<Option<Address>>>;

    /// Names the blocks and starts writing them. It waits only when too much is unwritten.
    async fn put(&self, blocks: Vec<Block>) -> Result<Vec<Address>>;

    /// Returns once every block put so far is synced with full protection.
    async fn commit(&self) -> Result<()>;
}
