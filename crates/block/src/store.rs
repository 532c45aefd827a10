//! The boundary between access nodes and the block engine.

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
    /// The epoch that an operation beginning now belongs to.
    fn epoch(&self) -> Epoch;

    fn writer(&self, epoch: Epoch, flow: Flow) -> Box<dyn BlockWriter>;

    /// The committed blocks at `addresses`, in that order, each checked against its checksum. Neighbours
    /// are fetched as one extent and share its buffer, so copy what is kept for long.
    async fn read(&self, addresses: &[Address]) -> Result<Vec<Block>>;
}

/// One operation's writes. An address from it may go into a parent block at once, but into a log record
/// only after [`Self::commit`]. Dropping a writer abandons its blocks.
#[async_trait]
pub trait BlockWriter: Send + Sync {
    /// For each fingerprint, the address of a block that need not be written again. It may miss one.
    async fn find(&self, fingerprints: &[Fingerprint]) -> Result<Vec<Option<Address>>>;

    /// Names the blocks and starts writing them. It waits only when too much is unwritten.
    async fn put(&self, blocks: Vec<Block>) -> Result<Vec<Address>>;

    /// Returns once every block put so far is synced with full protection.
    async fn commit(&self) -> Result<()>;
}
