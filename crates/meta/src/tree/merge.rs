//! Applies sorted changes to a tree, making a new one that shares every untouched subtree with it.
//!
//! The old tree is opened a level at a time, in batches of touched nodes that need not share a parent. So
//! reads go in parallel however scattered the changes, and one batch a level is all that is in memory. A
//! subtree inside a deleted range is dropped unread.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use onefold_block::{Address, Content, Fingerprint, Result};

use super::builder::Builder;
use super::{Entry, Node, Nodes, Tree, carried};
use crate::change::Change;

/// Nodes in one read.
const PREFETCH: usize = 64;

pub struct Merged {
    pub tree: Tree,
    /// Nodes that were rewritten, and need no place in the cache once readers have the new tree.
    pub replaced: Vec<Address>,
}

/// What becomes of a subtree of the old tree.
enum Step<'a> {
    /// `link` is its parent's entry for it.
    Keep { link: Entry, height: usize },
    /// Its keys are less than `limit`.
    Open { address: Address, limit: Option<Bytes>, changes: &'a [Arc<Change>] },
}

struct Merge<'a> {
    nodes: &'a Nodes,
    builder: Builder<'a>,
    carried: HashMap<Fingerprint, Address>,
    replaced: Vec<Address>,
}

impl Tree {
    /// `changes` are in key order and do not overlap. The new tree's blocks are committed on return.
    pub async fn merge(&self, changes: &[Arc<Change>]) -> Result<Merged> {
        if changes.is_empty() {
            return Ok(Merged { tree: self.clone(), replaced: Vec::new() });
        }
        let (nodes, blocks) = (&*self.nodes, &self.nodes.blocks);
        let (data_writer, node_writer) = (blocks.upkeep_writer(), blocks.upkeep_writer());

        let carried = carried::store(&*data_writer, changes).await?;
        let mut merge =
            Merge { nodes, builder: Builder::new(nodes, &*node_writer), carried, replaced: Vec::new() };
        match self.root {
            Some(address) => merge.descend(vec![Step::Open { address, limit: None, changes }]).await?,
            None => merge.rewrite_leaf(None, changes).await?,
        }
        let Merge { builder, replaced, .. } = merge;
        let root = builder.finish().await?;
        futures::try_join!(data_writer.commit(), node_writer.commit())?;
        Ok(Merged { tree: self.rooted_at(root).await?, replaced })
    }

    /// The tree that a builder made. That may be a piece of an old rightmost path, whose nodes can have one child.
    pub(super) async fn rooted_at(&self, mut root: Option<Address>) -> Result<Self> {
        while let Some(address) = root {
            let node = self.nodes.get(address).await?;
            if node.height == 0 || node.len() > 1 {
                break;
            }
            root = Some(node.child(0));
        }
        Ok(Self { nodes: self.nodes.clone(), root })
    }
}

impl<'a> Merge<'a> {
    /// Takes `steps` in order. The nodes that they open are all of one height.
    fn descend(&mut self, steps: Vec<Step<'a>>) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut steps = steps.into_iter();
            while !steps.as_slice().is_empty() {
                let (mut batch, mut addresses) = (Vec::new(), Vec::new());
                while addresses.len() < PREFETCH
                    && let Some(step) = steps.next()
                {
                    if let Step::Open { address, .. } = step {
                        addresses.push(address);
                    }
                    batch.push(step);
                }
                let opened = self.nodes.get_many(&addresses).await?;
                self.replaced.extend(addresses);
                self.take_batch(batch, &opened).await?;
            }
            Ok(())
        }
        .boxed()
    }

    async fn take_batch(&mut self, batch: Vec<Step<'a>>, opened: &[Arc<Node>]) -> Result<()> {
        let above_leaves = opened.first().is_some_and(|node| node.height > 0);
        let mut below = Vec::new();
        let mut at = 0;
        for step in batch {
            match step {
                Step::Keep { .. } if above_leaves => below.push(step),
                Step::Keep { link, height } => self.builder.keep(link, height, &mut self.replaced).await?,
                Step::Open { limit, changes, .. } => {
                    if above_leaves {
                        plan_children(&opened[at], limit, changes, &mut below);
                    } else {
                        self.rewrite_leaf(Some(&opened[at]), changes).await?;
                    }
                    at += 1;
                }
            }
        }
        self.descend(below).await
    }

    async fn rewrite_leaf(&mut self, leaf: Option<&Node>, changes: &[Arc<Change>]) -> Result<()> {
        let mut old = leaf
            .map_or(Vec::new(), |leaf| (0..leaf.len()).map(|at| leaf.entry(at)).collect())
            .into_iter()
            .peekable();
        for change in changes {
            while let Some(entry) = old.next_if(|entry| !change.is_before(&entry.key)) {
                if entry.key < change.key {
                    self.builder.push(0, entry).await?;
                }
            }
            let Some(value) = change.value() else { continue };
            let address = match &value.content {
                Content::Empty => None,
                Content::Carried(block) => Some(self.carried[&block.fingerprint]),
                Content::Stored(address) => Some(*address),
            };
            let entry =
                Entry { key: change.key.clone(), bytes: value.bytes.clone(), address, tally: value.tally };
            self.builder.push(0, entry).await?;
        }
        for entry in old {
            self.builder.push(0, entry).await?;
        }
        Ok(())
    }
}

/// Deals an inner node's changes out to its children. A range goes to every child that it reaches.
fn plan_children<'a>(
    node: &Node,
    limit: Option<Bytes>,
    mut rest: &'a [Arc<Change>],
    steps: &mut Vec<Step<'a>>,
) {
    for at in 0..node.len() {
        let limit = if at + 1 < node.len() { Some(node.shared_key(at + 1)) } else { limit.clone() };
        let mut changes = rest;
        if let Some(limit) = &limit {
            changes = &rest[..rest.partition_point(|change| change.key < limit)];
            rest = &rest[changes.partition_point(|change| change.is_before(limit))..];
        }
        let deletes_all = |change: &Change| {
            *change.key <= *node.key(at)
                && change.until().zip(limit.as_deref()).is_some_and(|(until, limit)| limit <= until)
        };
        match changes {
            [] => steps.push(Step::Keep { link: node.entry(at), height: usize::from(node.height) - 1 }),
            [only] if deletes_all(only) => {}
            _ => steps.push(Step::Open { address: node.child(at), limit, changes }),
        }
    }
}
