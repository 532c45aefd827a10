//! Cutting a tree in two and combining two into one, at a cost that depends on their height alone.
//!
//! The new trees' blocks are committed on return.

use std::sync::Arc;

use bytes::Bytes;
use onefold_block::Result;

use super::builder::Builder;
use super::{Node, Tree};
use crate::change::{Change, Effect};

impl Tree {
    /// The keys before `at`, and the rest. Each half is a merge that deletes the other, which is dropped unread.
    pub async fn cut(&self, at: &[u8]) -> Result<[Self; 2]> {
        let last = self.right_edge().await?.pop().map(|leaf| leaf.shared_key(leaf.len() - 1));
        let end = Bytes::from([&last.unwrap_or_default()[..], &[0]].concat());
        let at = Bytes::copy_from_slice(at);
        let (lower, upper) =
            futures::try_join!(self.without(at.clone(), end), self.without(Bytes::new(), at))?;
        Ok([lower, upper])
    }

    /// Every key of `upper` must be greater than those of this tree.
    ///
    /// The nodes of this tree's right edge may be nearly empty, so they are taken apart. As much of the left
    /// edge of `upper` follows as it takes to fill them.
    pub async fn combine(&self, upper: &Self) -> Result<Self> {
        let (Some(_), Some(upper_root)) = (self.root, upper.root) else {
            return Ok(Self { nodes: self.nodes.clone(), root: self.root.or(upper.root) });
        };
        let (edge, top) = futures::try_join!(self.right_edge(), self.nodes.get(upper_root))?;
        let writer = self.nodes.blocks.upkeep_writer();
        let mut builder = Builder::new(&self.nodes, &*writer);
        for node in edge {
            let off_the_edge = node.len() - usize::from(node.height > 0);
            for at in 0..off_the_edge {
                builder.push(node.height.into(), node.entry(at)).await?;
            }
        }
        builder.keep(top.link(upper_root), top.height.into(), &mut Vec::new()).await?;
        let root = builder.finish().await?;
        writer.commit().await?;
        self.rooted_at(root).await
    }

    async fn without(&self, from: Bytes, to: Bytes) -> Result<Self> {
        let deletion = (from < to).then(|| Change::new(from, Effect::DeleteUntil(to)));
        Ok(self.merge(deletion.as_slice()).await?.tree)
    }

    /// The path from the root to the last leaf.
    async fn right_edge(&self) -> Result<Vec<Arc<Node>>> {
        let (mut edge, mut next) = (Vec::new(), self.root);
        while let Some(address) = next {
            let node = self.nodes.get(address).await?;
            next = (node.height > 0).then(|| node.child(node.len() - 1));
            edge.push(node);
        }
        Ok(edge)
    }
}
