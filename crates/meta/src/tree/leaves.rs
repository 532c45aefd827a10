//! A walk along the tree's entries in key order.
//!
//! Moving only notes where to go; nodes are read in [`Leaves::load`], which changes nothing until its reads
//! have succeeded. Read-ahead starts at the third leaf in a row and grows, so a short scan pays for none.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use onefold_block::{Address, Result};

use super::{Node, Tree};
use crate::Value;

/// The most leaves that one read fetches.
const READ_AHEAD: usize = 32;

pub struct Leaves {
    tree: Tree,
    /// The leaf in hand, while it has entries left: those from `at` to `end`.
    leaf: Option<Arc<Node>>,
    at: usize,
    end: usize,
    /// Where to go on after the leaf in hand, unless the walk ends with it.
    resume: Option<Bytes>,
    /// Leaves entered since the last jump.
    streak: usize,
    ahead: VecDeque<(Address, Arc<Node>)>,
}

impl Leaves {
    pub fn new(tree: Tree, from: &[u8]) -> Self {
        let resume = tree.root.map(|_| Bytes::copy_from_slice(from));
        Self { tree, leaf: None, at: 0, end: 0, resume, streak: 0, ahead: VecDeque::new() }
    }

    /// Until this is false, [`Self::key`] does not tell what comes next.
    pub fn needs_load(&self) -> bool {
        self.leaf.is_none() && self.resume.is_some()
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.leaf.as_ref().map(|leaf| leaf.key(self.at))
    }

    pub fn take(&mut self) -> Option<(Bytes, Value)> {
        let entry = self.leaf.as_ref().map(|leaf| (leaf.shared_key(self.at), leaf.value(self.at)));
        self.advance();
        entry
    }

    pub fn advance(&mut self) {
        self.move_to(self.at + 1);
    }

    pub fn seek(&mut self, key: &[u8]) {
        if self.resume.as_deref().is_some_and(|resume| resume < key) {
            (self.leaf, self.resume, self.streak) = (None, Some(Bytes::copy_from_slice(key)), 0);
        } else if let Some(leaf) = &self.leaf {
            self.move_to(leaf.rank(key).max(self.at));
        }
    }

    /// Enters the next leaf, which may turn out to have nothing left. The walk ends before `to`.
    pub async fn load(&mut self, to: &[u8]) -> Result<()> {
        let (Some(root), Some(from)) = (self.tree.root, self.resume.clone().filter(|from| **from < *to))
        else {
            self.resume = None;
            return Ok(());
        };
        let mut resume = None;
        let mut node = self.tree.nodes.get(root).await?;
        while node.height > 0 {
            let at = node.child_for(&from);
            if at + 1 < node.len() {
                resume = Some(node.shared_key(at + 1));
            }
            node = match node.height {
                1 if self.streak >= 2 => self.get_reading_ahead(&node, at, to).await?,
                _ => self.tree.nodes.get(node.child(at)).await?,
            };
        }
        let at = node.rank(&from);
        (self.end, self.leaf, self.resume) = (node.rank(to), Some(node), resume);
        self.streak += 1;
        self.move_to(at);
        Ok(())
    }

    async fn get_reading_ahead(&mut self, parent: &Node, at: usize, to: &[u8]) -> Result<Arc<Node>> {
        let (nodes, wanted) = (&self.tree.nodes, parent.child(at));
        while let Some((address, leaf)) = self.ahead.pop_front() {
            if address == wanted {
                return Ok(leaf);
            }
        }
        if let Some(leaf) = nodes.cached(wanted) {
            return Ok(leaf);
        }
        let end = (at + READ_AHEAD.min(2 * self.streak)).min(parent.rank(to)).max(at + 1);
        let addresses: Vec<Address> = (at..end).map(|at| parent.child(at)).collect();
        let leaves = Box::pin(nodes.get_many(&addresses)).await?;
        let first = leaves[0].clone();
        // They are held here too, since a busy cache may let them go before their turn.
        self.ahead = addresses.into_iter().zip(leaves).collect();
        self.ahead.iter().for_each(|(address, leaf)| nodes.remember(*address, leaf.clone()));
        self.ahead.pop_front();
        Ok(first)
    }

    fn move_to(&mut self, at: usize) {
        self.at = at;
        if at >= self.end {
            self.leaf = None;
        }
    }
}
