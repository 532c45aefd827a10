//! The committed state in memory: a tree, and the records after it in two stretches.
//!
//! New records go to the open stretch. The sealed one is being merged, and stays as it is until that succeeds.

use std::collections::HashMap;

use onefold_block::record::Record;
use onefold_block::{Fingerprint, RecordNumber, Result};

use crate::Snapshot;
use crate::change::Batch;
use crate::memtable::Memtable;
use crate::tree::Tree;

pub struct Ledger {
    pub tree: Tree,
    pub open: Stretch,
    pub sealed: Option<Stretch>,
    /// Each distinct block in the log: its stored length, and the last record that carries it.
    carried: HashMap<Fingerprint, (usize, RecordNumber)>,
    pub carried_bytes: usize,
}

#[derive(Default)]
pub struct Stretch {
    pub memtable: Memtable,
    /// The number of the record after its last.
    pub end: RecordNumber,
    /// Of every change in its records, even those replaced since, so that replay is bounded too.
    pub weight: usize,
    /// The room that its merge gives back to writers.
    pub room: usize,
}

impl Ledger {
    pub fn new(tree: Tree, first: RecordNumber) -> Self {
        let open = Stretch { end: first, ..Stretch::default() };
        Self { tree, open, sealed: None, carried: HashMap::new(), carried_bytes: 0 }
    }

    /// Takes in the next committed record. New records too are applied from their bytes: the memtable then
    /// keeps no caller's larger buffer alive, and holds just what a replay would.
    pub fn apply(&mut self, record: &[u8]) -> Result<()> {
        for change in Batch::decode(record)?.0 {
            if let Some(block) = change.carried() {
                let (_, last) = self.carried.entry(block.fingerprint).or_insert_with(|| {
                    self.carried_bytes += block.stored_len();
                    (block.stored_len(), self.open.end)
                });
                *last = self.open.end;
            }
            self.open.weight += change.weight();
            self.open.memtable.apply(change);
        }
        self.open.end = self.open.end.plus(1);
        Ok(())
    }

    /// The stretch to merge. It seals the open one unless an earlier one still waits.
    pub fn seal(&mut self) -> &Stretch {
        self.sealed.get_or_insert_with(|| {
            let next = Stretch { end: self.open.end, ..Stretch::default() };
            std::mem::replace(&mut self.open, next)
        })
    }

    /// Moves on to a tree that holds the sealed stretch, and returns that.
    pub fn retire(&mut self, tree: Tree) -> Stretch {
        let merged = self.sealed.take().expect("a merge works on a sealed stretch");
        self.tree = tree;
        self.carried.retain(|_, (_, last)| *last >= merged.end);
        self.carried_bytes = self.carried.values().map(|(len, _)| len).sum();
        merged
    }

    pub fn weight(&self) -> usize {
        self.open.weight + self.sealed.as_ref().map_or(0, |sealed| sealed.weight)
    }

    pub fn snapshot(&self) -> Snapshot {
        let sealed = self.sealed.as_ref().map(|sealed| sealed.memtable.clone()).unwrap_or_default();
        Snapshot::new([self.open.memtable.clone(), sealed], self.tree.clone())
    }
}
