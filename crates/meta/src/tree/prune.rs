//! Finding the subtrees that are lost beyond repair, and making a tree without them.
//!
//! Only a block that the store calls damaged counts as lost. Any other failure, such as a node of a newer
//! format, is an error.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use onefold_block::{Address, Error, Result};

use super::builder::Builder;
use super::{Node, Nodes, Tree};

/// Nodes in one read.
const BATCH: usize = 64;

/// Keys that lay under lost nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub span: Range<Bytes>,
    /// As their parents had summed them. Unknown for a root.
    pub objects: Option<u64>,
}

/// A tree in which every node can be read.
pub struct Pruned {
    pub root: Option<Address>,
    /// What it lacks, in order. A lost node that was still cached has been stored again, and leaves no gap.
    pub gaps: Vec<Gap>,
}

/// A subtree, and the gap that its loss would leave.
type Branch = (Address, Gap);

struct Pruning<'a> {
    nodes: &'a Nodes,
    builder: Builder<'a>,
    suspects: &'a [Gap],
    gaps: Vec<Gap>,
    met_damage: bool,
}

impl Tree {
    /// The gaps within `span`, in order. It reads every node there, past the cache.
    pub async fn gaps(&self, span: Range<Bytes>) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        let root = self.root.map(|root| (root, Gap { span, objects: None }));
        self.nodes.find_gaps(root.as_slice(), &mut gaps).await.map(|()| gaps)
    }

    /// Rewrites the paths that lead into `suspects`, which are in order, and leaves out what cannot be read.
    /// All the tree's keys must lie in `span`. None if nothing is lost there.
    pub async fn prune(&self, span: Range<Bytes>, suspects: &[Gap]) -> Result<Option<Pruned>> {
        let Some(root) = self.root else { return Ok(None) };
        let (nodes, writer) = (&*self.nodes, self.nodes.blocks.upkeep_writer());
        let builder = Builder::new(nodes, &*writer);
        let mut pruning = Pruning { nodes, builder, suspects, gaps: Vec::new(), met_damage: false };
        pruning.rewrite((root, Gap { span, objects: None })).await?;
        if !pruning.met_damage {
            return Ok(None);
        }
        let root = pruning.builder.finish().await?;
        writer.commit().await?;
        Ok(Some(Pruned { root: self.rooted_at(root).await?.root, gaps: pruning.gaps }))
    }
}

impl Pruning<'_> {
    async fn rewrite(&mut self, (address, gap): Branch) -> Result<()> {
        let stored = self.nodes.unless_lost(address).await?;
        self.met_damage |= stored.is_none();
        let Some(node) = stored.or_else(|| self.nodes.cached(address)) else {
            add(&mut self.gaps, gap);
            return Ok(());
        };
        for at in 0..node.len() {
            let Some(below) = usize::from(node.height).checked_sub(1) else {
                self.builder.push(0, node.entry(at)).await?;
                continue;
            };
            let child = branch(&node, at, &gap.span);
            let next = self.suspects.partition_point(|suspect| suspect.span.end <= child.1.span.start);
            if self.suspects.get(next).is_some_and(|suspect| suspect.span.start < child.1.span.end) {
                Box::pin(self.rewrite(child)).await?;
            } else {
                self.builder.keep(node.entry(at), below, &mut Vec::new()).await?;
            }
        }
        Ok(())
    }
}

impl Nodes {
    async fn find_gaps(&self, branches: &[Branch], gaps: &mut Vec<Gap>) -> Result<()> {
        for batch in branches.chunks(BATCH) {
            let addresses: Vec<Address> = batch.iter().map(|(address, _)| *address).collect();
            let mut together = self.read(&addresses).await.unwrap_or_default().into_iter();
            for (address, gap) in batch {
                let node = match together.next() {
                    None => self.unless_lost(*address).await?,
                    node => node,
                };
                match node {
                    None => add(gaps, gap.clone()),
                    Some(node) if node.height == 0 => {}
                    Some(node) => {
                        let children = (0..node.len()).map(|at| branch(&node, at, &gap.span));
                        let within: Vec<_> = children.filter(|(_, gap)| !gap.span.is_empty()).collect();
                        Box::pin(self.find_gaps(&within, gaps)).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn unless_lost(&self, address: Address) -> Result<Option<Arc<Node>>> {
        match self.blocks.read(&[address]).await {
            Err(Error::Damaged(_)) => Ok(None),
            blocks => Ok(Some(Arc::new(Node::decode(blocks?.remove(0))?))),
        }
    }
}

/// A child of an inner node, with the keys of `span` whose look-up leads to it.
fn branch(node: &Node, at: usize, span: &Range<Bytes>) -> Branch {
    let key = |at: usize| Bytes::copy_from_slice(node.key(at).max(&span.start[..]).min(&span.end[..]));
    let start = if at > 0 { key(at) } else { span.start.clone() };
    let end = if at + 1 < node.len() { key(at + 1) } else { span.end.clone() };
    (node.child(at), Gap { span: start..end, objects: Some(node.entry(at).tally.objects) })
}

fn add(gaps: &mut Vec<Gap>, gap: Gap) {
    match gaps.last_mut().filter(|last| last.span.end == gap.span.start) {
        Some(last) => {
            last.span.end = gap.span.end;
            last.objects = last.objects.zip(gap.objects).map(|(before, more)| before + more);
        }
        None => gaps.push(gap),
    }
}
