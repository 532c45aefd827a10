//! The map at one moment: two memtables over a tree, none of which ever changes.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use onefold_block::Result;

use crate::change::Change;
use crate::memtable::Memtable;
use crate::tree::Tree;
use crate::{Cursor, Tally, Value};

/// Changes that a tally looks beneath at once.
const LOOKUPS: usize = 64;

/// A consistent point in time. It keeps its part of the log in memory, so hold it for one request only.
#[derive(Clone)]
pub struct Snapshot(Arc<Layers>);

struct Layers {
    /// The newer first.
    memtables: [Memtable; 2],
    tree: Tree,
}

impl Snapshot {
    pub(crate) fn new(memtables: [Memtable; 2], tree: Tree) -> Self {
        Self(Arc::new(Layers { memtables, tree }))
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.0.tree
    }

    pub async fn get(&self, key: &[u8]) -> Result<Option<Value>> {
        self.get_from(0, key).await
    }

    /// The entries from `from` up to but not including `to`.
    pub fn scan(&self, from: &[u8], to: &[u8]) -> Cursor {
        Cursor::new(&self.0.memtables, &self.0.tree, from, to)
    }

    /// The exact sum over the entries from `from` up to but not including `to`.
    ///
    /// It reads two paths of the tree and visits the range's unmerged changes. The first tally to meet a
    /// change also looks up what the change replaced.
    pub async fn tally(&self, from: &[u8], to: &[u8]) -> Result<Tally> {
        if from < to { self.tally_from(0, from, to).await } else { Ok(Tally::default()) }
    }

    /// Like `get`, leaving out the memtables before `layer`.
    async fn get_from(&self, layer: usize, key: &[u8]) -> Result<Option<Value>> {
        match self.0.memtables[layer..].iter().find_map(|memtable| memtable.get(key)) {
            Some(change) => Ok(change.value().cloned()),
            None => self.0.tree.get(key).await,
        }
    }

    /// Like `tally`, leaving out the memtables before `layer`.
    fn tally_from<'a>(&'a self, layer: usize, from: &'a [u8], to: &'a [u8]) -> BoxFuture<'a, Result<Tally>> {
        async move {
            let Some(memtable) = self.0.memtables.get(layer) else {
                return Ok(self.0.tree.tally_before(to).await? - self.0.tree.tally_before(from).await?);
            };
            let mut sum = self.tally_from(layer + 1, from, to).await?;
            let mut changes = memtable.changes_from(from);
            loop {
                let mut batch = Vec::new();
                while batch.len() < LOOKUPS && changes.peek().is_some_and(|change| *change.key < *to) {
                    batch.extend(changes.next());
                }
                if batch.is_empty() {
                    return Ok(sum);
                }
                let mut lookups = Vec::new();
                for change in &batch {
                    sum += change.value().map(|value| value.tally).unwrap_or_default();
                    match change.hidden.get() {
                        Some(&hidden) if change.until().is_none() => sum = sum - hidden,
                        _ => lookups.push(self.hidden_by(change, layer, from, to)),
                    }
                }
                sum = sum - try_join_all(lookups).await?.into_iter().sum();
                tokio::task::coop::consume_budget().await;
            }
        }
        .boxed()
    }

    /// The tally of what a change in `layer` hides between `from` and `to`.
    async fn hidden_by(&self, change: &Change, layer: usize, from: &[u8], to: &[u8]) -> Result<Tally> {
        let hidden = match (change.until(), change.hidden.get()) {
            (Some(until), _) if *change.key < *from || to < until => {
                return self.tally_from(layer + 1, from.max(&change.key), to.min(until)).await;
            }
            (_, Some(&hidden)) => hidden,
            (Some(until), None) => self.tally_from(layer + 1, &change.key, until).await?,
            (None, None) => self.get_from(layer + 1, &change.key).await?.unwrap_or_default().tally,
        };
        Ok(*change.hidden.get_or_init(|| hidden))
    }
}
