//! A disk in memory that loses what was not synced when its power is cut.
//!
//! After a cut, each unsynced write is gone, whole, or torn into a random set of its sectors, and each
//! unsynced name is there or not. Handles from before the cut fail for ever, as a dead process does nothing.

mod bits;
mod mount;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use parking_lot::Mutex;

use self::bits::Bits;
use self::mount::Mount;
use super::FileSystem;
use crate::index::MemoryIndex;

const SIZE: u64 = 1 << 40;

/// One start of one machine. It can be set to fail after a number of writes and syncs.
#[derive(Clone)]
pub struct Power(Arc<AtomicU64>);

impl Default for Power {
    fn default() -> Self {
        Self(Arc::new(AtomicU64::new(u64::MAX)))
    }
}

impl Power {
    pub fn fail_after(&self, steps: u64) {
        self.0.fetch_min(steps, Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    fn spend(&self, steps: u64) -> io::Result<()> {
        let spent = self.0.fetch_update(Relaxed, Relaxed, |left| (left > 0).then(|| left - steps));
        spent.map(drop).map_err(|_| io::Error::other("the power is off"))
    }
}

#[derive(Clone, Default)]
pub struct FaultyDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    names: BTreeMap<String, Inode>,
    synced_names: BTreeMap<String, Inode>,
    indexes: BTreeMap<String, MemoryIndex>,
    broken: bool,
    /// The most that its files may take, once another program has the rest.
    limit: Option<u64>,
    cannot_punch: bool,
    ignores_syncs: bool,
    stall: Option<Arc<Barrier>>,
}

type Inode = Arc<Mutex<Bits>>;

impl State {
    fn used(&self) -> u64 {
        self.names.values().map(|inode| inode.lock().allocated()).sum()
    }

    fn free(&self) -> u64 {
        self.limit.map_or(SIZE / 2, |limit| limit.saturating_sub(self.used()))
    }
}

impl FaultyDisk {
    /// The disk as a process sees it while `power` lasts.
    pub fn mount(&self, power: &Power) -> Arc<dyn FileSystem> {
        Arc::new(Mount { disk: self.clone(), power: power.clone() })
    }

    pub fn index(&self, name: &str) -> MemoryIndex {
        self.0.lock().indexes.entry(name.into()).or_default().clone()
    }

    /// Loses some of what was not synced. Fail the power first.
    pub fn lose_unsynced(&self, rng: &mut fastrand::Rng) {
        let mut state = self.0.lock();
        let State { names, synced_names, .. } = &mut *state;
        synced_names.retain(|name, _| names.contains_key(name) || rng.bool());
        for (name, inode) in names.iter() {
            if rng.bool() {
                synced_names.insert(name.clone(), inode.clone());
            }
        }
        names.clone_from(synced_names);
        names.values().for_each(|inode| inode.lock().tear(rng));
        state.indexes.values_mut().for_each(|index| *index = index.cut_short(rng));
    }

    /// Makes every call fail, or work again.
    pub fn set_broken(&self, broken: bool) {
        self.0.lock().broken = broken;
    }

    /// Another program takes all the free space, or gives back what it took.
    pub fn set_full(&self, full: bool) {
        if full { self.leave_free(0) } else { self.0.lock().limit = None }
    }

    /// Another program takes all the free space but `bytes`. What the store frees later stays free.
    pub fn leave_free(&self, bytes: u64) {
        let mut state = self.0.lock();
        state.limit = Some(state.used() + bytes);
    }

    /// The space that its files take.
    pub fn used(&self) -> u64 {
        self.0.lock().used()
    }

    /// Makes it a file system that has no holes.
    pub fn refuse_punches(&self) {
        self.0.lock().cannot_punch = true;
    }

    /// The next read meets the barrier twice before it looks at the file.
    pub fn stall_next_read(&self) -> Arc<Barrier> {
        self.0.lock().stall.insert(Arc::new(Barrier::new(2))).clone()
    }

    pub fn lose_indexes(&self) {
        self.0.lock().indexes.clear();
    }

    /// Plants the fault of a missing sync, to prove that a test would notice one.
    pub fn ignore_syncs(&self) {
        self.0.lock().ignores_syncs = true;
    }

    /// The files whose names end in `suffix`, with their lengths.
    pub fn files(&self, suffix: &str) -> Vec<(String, usize)> {
        let state = self.0.lock();
        let named = state.names.iter().filter(|(name, _)| name.ends_with(suffix));
        named.map(|(name, inode)| (name.clone(), inode.lock().bytes.len())).collect()
    }

    pub fn flip_bit(&self, name: &str, offset: usize) {
        self.0.lock().names[name].lock().bytes[offset] ^= 1;
    }
}
