//! An index in memory, for simulation.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Edit, Index};

#[derive(Clone, Default)]
pub struct MemoryIndex(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    batches: Vec<Vec<Edit>>,
}

impl State {
    fn apply(&mut self, edits: Vec<Edit>) {
        for (key, value) in edits.clone() {
            match value {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
        self.batches.push(edits);
    }
}

impl MemoryIndex {
    /// A copy without some number of the latest batches.
    pub(crate) fn cut_short(&self, rng: &mut fastrand::Rng) -> Self {
        let (state, mut copy) = (self.0.lock(), State::default());
        state.batches[..rng.usize(..=state.batches.len())].iter().for_each(|edits| copy.apply(edits.clone()));
        Self(Arc::new(Mutex::new(copy)))
    }
}

impl Index for MemoryIndex {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().entries.get(key).cloned())
    }

    fn scan(&self, first: &[u8], last: &[u8], limit: usize) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let state = self.0.lock();
        let entries = state.entries.range(first.to_vec()..).take_while(|(key, _)| key[..] <= *last);
        Ok(entries.take(limit).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    fn write(&self, edits: Vec<Edit>) -> io::Result<()> {
        self.0.lock().apply(edits);
        Ok(())
    }

    fn reclaim(&self) -> io::Result<()> {
        Ok(())
    }
}
