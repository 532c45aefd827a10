//! One node's part of the dedup index, here or on another node. What it says is only a hint.

use async_trait::async_trait;

use crate::{Address, Fingerprint, Result};

#[async_trait]
pub trait Shard: Send + Sync {
    async fn look_up(&self, fingerprints: Vec<Fingerprint>) -> Result<Vec<Option<Address>>>;
    async fn insert(&self, addresses: Vec<Address>) -> Result<()>;
    async fn remove(&self, fingerprints: Vec<Fingerprint>) -> Result<()>;
}
