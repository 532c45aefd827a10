//! Following references. It needs no key, and never touches a data block.

use futures::future::try_join_all;
use onefold_block::{Address, Block, Epoch, Error, Result};
use onefold_control::Verdict;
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
    /// The children of each block, in no particular order of parents. A lost block that the operator has given
    /// up has none.
    pub async fn children(&self, mut parents: Vec<Address>) -> Result<Vec<Vec<Address>>> {
        parents.retain(|parent| parent.run.is_tree());
        parents.sort_unstable();
        let blocks = match (self.read_blocks(&parents).await, self.0.control.state().losses.blocks) {
            (Err(Error::Damaged(_)), Some(given_up)) => self.read_remains(parents, given_up).await,
            (blocks, _) => blocks,
        };
        Ok(blocks?.into_iter().map(|block| block.children).collect())
    }

    async fn read_remains(&self, addresses: Vec<Address>, given_up: Address) -> Result<Vec<Block>> {
        let marks = Some(Verdict { horizon: Epoch(u64::MAX), root: given_up, is_final: true });
        let (mut blocks, mut others) = (Vec::new(), Vec::new());
        for address in addresses {
            if !self.spared(marks, address.run).await?.block(address.number) {
                others.push(address);
                continue;
            }
            match self.read_blocks(&[address]).await {
                Err(Error::Damaged(_)) => {}
                block => blocks.extend(block?),
            }
        }
        blocks.extend(self.read_blocks(&others).await?);
        Ok(blocks)
    }

    /// The bytes that the blocks take in their runs, before parity. It reads only manifests, and a run
    /// whose manifest is lost counts for nothing.
    pub async fn weigh(&self, mut addresses: Vec<Address>) -> Result<u64> {
        addresses.sort_unstable();
        let weighings = addresses.chunk_by(|a, b| a.run == b.run).map(|blocks| self.weigh_in_run(blocks));
        Ok(try_join_all(weighings.collect::<Vec<_>>()).await?.into_iter().sum())
    }

    async fn weigh_in_run(&self, blocks: &[Address]) -> Result<u64> {
        let layout = match self.layout(blocks[0].run).await {
            Err(Error::Damaged(_)) => return Ok(0),
            layout => layout?,
        };
        blocks.iter().map(|block| Ok(layout.manifest.entry(block)?.range.len() as u64)).sum()
    }
}
