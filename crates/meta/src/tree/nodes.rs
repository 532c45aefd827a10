//! Reading nodes, through a cache that is bounded in bytes.
//!
//! An address names the same node for ever, so nothing cached goes stale.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use onefold_block::{Address, BlockStore, Result};
use onefold_env::{Cache, Pool, weighted_cache};
use quick_cache::Weighter;

use super::Node;

pub struct Nodes {
    pub blocks: Arc<dyn BlockStore>,
    pub cpu: Pool,
    /// The weight that a new node aims for.
    pub node_bytes: usize,
    cache: Cache<Key, Arc<Node>, ByMemory>,
}

#[derive(Clone, PartialEq, Eq)]
struct Key(Address);

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(&self.0.fingerprint.0[..8]);
    }
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Key, Arc<Node>> for ByMemory {
    fn weight(&self, _: &Key, node: &Arc<Node>) -> u64 {
        (size_of::<Key>() + node.memory()) as u64
    }
}

impl Nodes {
    pub fn new(blocks: Arc<dyn BlockStore>, cpu: Pool, node_bytes: usize, cache_bytes: usize) -> Self {
        let cache = weighted_cache(cache_bytes / node_bytes, cache_bytes, ByMemory);
        Self { blocks, cpu, node_bytes, cache }
    }

    pub fn cache_bytes(&self) -> u64 {
        self.cache.weight()
    }

    pub fn cached(&self, address: Address) -> Option<Arc<Node>> {
        self.cache.get(&Key(address))
    }

    pub fn remember(&self, address: Address, node: Arc<Node>) {
        self.cache.insert(Key(address), node);
    }

    pub fn forget(&self, address: Address) {
        self.cache.remove(&Key(address));
    }

    /// Callers that miss the same node share one read.
    pub async fn get(&self, address: Address) -> Result<Arc<Node>> {
        if let Some(node) = self.cached(address) {
            return Ok(node);
        }
        let read = async move { Ok(self.read(&[address]).await?.remove(0)) };
        // Boxed so that the rare path does not swell the future of every lookup.
        Box::pin(self.cache.get_or_insert_async(&Key(address), read)).await
    }

    /// Takes what it can from the cache and reads the rest in one call, leaving the cache as it was.
    pub async fn get_many(&self, addresses: &[Address]) -> Result<Vec<Arc<Node>>> {
        let cached: Vec<_> = addresses.iter().map(|&address| self.cache.peek(&Key(address))).collect();
        let missing: Vec<_> = addresses
            .iter()
            .zip(&cached)
            .filter(|(_, node)| node.is_none())
            .map(|(&address, _)| address)
            .collect();
        let mut read = self.read(&missing).await?.into_iter();
        Ok(cached.into_iter().filter_map(|node| node.or_else(|| read.next())).collect())
    }

    pub(super) async fn read(&self, addresses: &[Address]) -> Result<Vec<Arc<Node>>> {
        if addresses.is_empty() {
            return Ok(Vec::new());
        }
        let blocks = self.blocks.read(addresses).await?;
        assert_eq!(blocks.len(), addresses.len(), "a read returns one block for each address");
        let bytes = blocks.iter().map(|block| block.plain_len as usize).sum();
        self.cpu
            .run_sized(bytes, || blocks.into_iter().map(|block| Node::decode(block).map(Arc::new)).collect())
            .await
    }
}
