//! Reading a family of keys and changing it, with nobody in between.

use std::sync::Arc;

use bytes::Bytes;
use onefold_block::Result;

use crate::change::{Change, Effect};
use crate::locks::Guard;
use crate::log::Session;
use crate::{Snapshot, Value};

/// Holds a family's lock and gathers changes, which apply in order and all at once. Dropping it changes nothing.
///
/// The map does not know which keys a family has: those who change a key must agree on the family to lock.
pub struct Transaction {
    session: Arc<Session>,
    guard: Guard,
    view: Snapshot,
    changes: Vec<Arc<Change>>,
}

impl Transaction {
    pub(crate) fn begin(session: Arc<Session>, guard: Guard) -> Result<Self> {
        Ok(Self { view: session.view()?, session, guard, changes: Vec::new() })
    }

    /// The map as it was when the lock was taken, without this transaction's changes. Another owner may have
    /// taken over by then, so answer from it only after [`Self::commit`].
    pub fn view(&self) -> &Snapshot {
        &self.view
    }

    /// The generation with which the log was opened for this transaction. Every earlier one is fenced.
    pub fn generation(&self) -> u64 {
        self.session.opened
    }

    pub fn put(&mut self, key: Bytes, value: Value) {
        self.changes.push(Change::new(key, Effect::Put(value)));
    }

    pub fn delete(&mut self, key: Bytes) {
        self.changes.push(Change::new(key, Effect::Delete));
    }

    /// Deletes the keys from `from` up to but not including `to`.
    pub fn delete_range(&mut self, from: Bytes, to: Bytes) {
        if from < to {
            self.changes.push(Change::new(from, Effect::DeleteUntil(to)));
        }
    }

    /// Returns once the changes are in the log and visible. With none, it confirms ownership instead.
    ///
    /// After an error, or if the future is dropped, the changes may or may not take effect; the next holder
    /// of the lock sees which. A transaction of more than 12 MiB is refused.
    pub async fn commit(self) -> Result<()> {
        let Self { session, guard, view, changes } = self;
        // Waiting for a merge must not keep the merged memtable in memory.
        drop(view);
        if changes.is_empty() { session.confirm().await } else { session.commit(changes, guard).await }
    }
}
