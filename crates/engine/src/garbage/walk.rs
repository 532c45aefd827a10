//! Following references. It needs no key, and never touches a data block.

use futures::future::try_join_all;
use onefold_block::{Address, Result};
use serde::{Deserialize, Serialize};

use super::Marks;
use crate::Engine;

/// The children of some blocks.
#[derive(Default, Serialize, Deserialize)]
pub struct Expansion {
    pub data: Marks,
    /// Those that may have children of their own.
    pub inner: Vec<Address>,
}

impl Expansion {
    pub fn add(&mut self, addresses: &[Address]) {
        for alike in addresses.chunk_by(|a, b| a.run.is_tree() == b.run.is_tree()) {
            if alike[0].run.is_tree() { self.inner.extend(alike) } else { self.data.insert_all(alike) }
        }
    }
}

impl Engine {
    /// The children of each block, in no particular order of parents.
    pub async fn children(&self, mut parents: Vec<Address>) -> Result<Vec<Vec<Address>>> {
        parents.retain(|parent| parent.run.is_tree());
        parents.sort_unstable();
        Ok(self.read_blocks(&parents).await?.into_iter().map(|block| block.children).collect())
    }

    /// The bytes that the blocks take in their runs, before parity. It reads only manifests.
    pub async fn weigh(&self, mut addresses: Vec<Address>) -> Result<u64> {
        addresses.sort_unstable();
        let weighings = addresses.chunk_by(|a, b| a.run == b.run).map(|blocks| self.weigh_in_run(blocks));
        Ok(try_join_all(weighings.collect::<Vec<_>>()).await?.into_iter().sum())
    }

    async fn weigh_in_run(&self, blocks: &[Address]) -> Result<u64> {
        let layout = self.layout(blocks[0].run).await?;
        blocks.iter().map(|block| Ok(layout.manifest.entry(block)?.range.len() as u64)).sum()
    }
}
