//! The OMT: a B+ tree of immutable blocks. It knows nothing of the log.
//!
//! All leaves are at one depth. Every node off the rightmost path is at least a quarter full, and a root that
//! is not a leaf has two children or more.

mod builder;
mod carried;
mod leaves;
mod merge;
mod node;
mod nodes;
mod prune;
mod splice;

use std::sync::Arc;

pub use leaves::Leaves;
pub use merge::Merged;
pub use node::{Entry, Node};
pub use nodes::Nodes;
use onefold_block::{Address, Result};
pub use prune::{Gap, Pruned};

use crate::{Tally, Value};

/// One version of the tree.
#[derive(Clone)]
pub struct Tree {
    pub nodes: Arc<Nodes>,
    pub root: Option<Address>,
}

impl Tree {
    pub async fn get(&self, key: &[u8]) -> Result<Option<Value>> {
        let Some(root) = self.root else { return Ok(None) };
        let mut node = self.nodes.get(root).await?;
        while node.height > 0 {
            node = self.nodes.get(node.child(node.child_for(key))).await?;
        }
        let at = node.rank(key);
        Ok((at < node.len() && node.key(at) == key).then(|| node.value(at)))
    }

    /// The sum over all keys less than `key`, from the nodes of one path.
    pub async fn tally_before(&self, key: &[u8]) -> Result<Tally> {
        let mut sum = Tally::default();
        let Some(root) = self.root else { return Ok(sum) };
        let mut node = self.nodes.get(root).await?;
        while node.height > 0 {
            let at = node.child_for(key);
            sum += node.tally(at);
            node = self.nodes.get(node.child(at)).await?;
        }
        Ok(sum + node.tally(node.rank(key)))
    }
}
