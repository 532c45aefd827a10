//! A scan of a snapshot: the memtables and the tree, read side by side.
//!
//! The source with the least key speaks next, and of equals the newest. Its change moves the older sources
//! past the keys that it decides, so a deleted range is skipped with one seek.

use bytes::Bytes;
use onefold_block::Result;

use crate::Value;
use crate::memtable::{Changes, Memtable};
use crate::tree::{Leaves, Tree};

pub struct Cursor {
    /// The newer first.
    memtables: [Changes; 2],
    leaves: Leaves,
    to: Box<[u8]>,
}

impl Cursor {
    pub(crate) fn new(memtables: &[Memtable; 2], tree: &Tree, from: &[u8], to: &[u8]) -> Self {
        Self {
            memtables: memtables.each_ref().map(|memtable| memtable.changes_from(from)),
            leaves: Leaves::new(tree.clone(), from),
            to: to.into(),
        }
    }

    /// The next entry in key order. After an error, or if the future is dropped, none has been passed over.
    ///
    /// The key and value may be slices of a tree node: copy what is kept for long.
    pub async fn next(&mut self) -> Result<Option<(Bytes, Value)>> {
        loop {
            while self.leaves.needs_load() {
                self.leaves.load(&self.to).await?;
            }
            let Some(layer) = self.leading_memtable() else { return Ok(self.leaves.take()) };
            if let Some(entry) = self.take_change(layer) {
                return Ok(Some(entry));
            }
        }
    }

    /// Skips the entries before `key` without reading them. It never moves back.
    pub fn seek(&mut self, key: &[u8]) {
        self.memtables.iter_mut().for_each(|changes| changes.seek(key));
        self.leaves.seek(key);
    }

    /// The memtable that speaks next, unless the tree does.
    fn leading_memtable(&self) -> Option<usize> {
        let (layer, change) = match (self.memtables[0].peek(), self.memtables[1].peek()) {
            (Some(newer), Some(older)) if older.key < newer.key => (1, older),
            (Some(newer), _) => (0, newer),
            (None, older) => (1, older?),
        };
        let key = &change.key[..];
        self.leaves.key().map_or_else(|| *key < *self.to, |in_tree| key <= in_tree).then_some(layer)
    }

    /// Consumes the next change of `layer`, and returns the entry that it puts, if any.
    fn take_change(&mut self, layer: usize) -> Option<(Bytes, Value)> {
        let (changes, older) = self.memtables[layer..].split_first_mut()?;
        let change = changes.peek()?;
        if let Some(until) = change.until() {
            older.iter_mut().for_each(|older| older.seek(until));
            self.leaves.seek(until);
        } else {
            for older in older {
                // A range that starts at this key still has the keys after it to hide.
                if older.peek().is_some_and(|old| old.key == change.key && old.until().is_none()) {
                    older.advance();
                }
            }
            if self.leaves.key() == Some(&change.key) {
                self.leaves.advance();
            }
        }
        let entry = change.value().map(|value| (change.key.clone(), value.clone()));
        changes.advance();
        entry
    }
}
