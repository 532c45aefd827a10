//! A disk in memory that loses what was not synced when its power is cut.
//!
//! After a cut, each unsynced write is gone, whole, or torn into a random set of its sectors, and each
//! unsynced name is there or not. Handles from before the cut fail for ever, as a dead process does nothing.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use onefold_block::ALIGN;
use parking_lot::{Mutex, MutexGuard};

use super::bits::Bits;
use super::{Access, File, FileSystem, Space};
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

#[derive(Clone)]
struct Mount {
    disk: FaultyDisk,
    power: Power,
}

impl Mount {
    fn enter(&self, steps: u64) -> io::Result<MutexGuard<'_, State>> {
        self.power.spend(steps)?;
        let state = self.disk.0.lock();
        if state.broken { Err(io::Error::other("input/output error")) } else { Ok(state) }
    }
}

impl FileSystem for Mount {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.enter(0)?.names.keys().cloned().collect())
    }

    fn create(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.enter(1)?;
        let inode = state.names.entry(name.into()).or_default().clone();
        *inode.lock() = Bits::default();
        Ok(Arc::new(Handle { mount: self.clone(), inode, access }))
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let inode = self.enter(0)?.names.get(name).ok_or(io::ErrorKind::NotFound)?.clone();
        Ok(Arc::new(Handle { mount: self.clone(), inode, access }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.enter(1)?.names.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.enter(1)?;
        state.synced_names = state.names.clone();
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        self.enter(0).map(|state| Space { total: SIZE, free: state.free() })
    }
}

struct Handle {
    mount: Mount,
    inode: Inode,
    access: Access,
}

impl Handle {
    /// The length that the file could grow to.
    fn room(&self, state: &State) -> usize {
        let size = self.inode.lock().size();
        size.next_multiple_of(ALIGN) + state.free() as usize / ALIGN * ALIGN
    }

    fn check_alignment(&self, memory: &[u8], offset: usize) {
        let is_aligned = (memory.as_ptr().addr() | memory.len() | offset).is_multiple_of(ALIGN);
        assert!(self.access == Access::Buffered || is_aligned, "direct I/O is unaligned");
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        self.mount.enter(0).map(|_| self.inode.lock().size() as u64)
    }

    fn allocated(&self) -> io::Result<u64> {
        self.mount.enter(0).map(|_| self.inode.lock().allocated())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        if len as usize > self.room(&*self.mount.enter(1)?) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.inode.lock().claimed = len as usize;
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.mount.enter(1).map(|_| self.inode.lock().truncate(len as usize))
    }

    /// Like the real one, it writes as much as fits before it fails.
    fn write_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()> {
        let (state, new, offset) = (self.mount.enter(1)?, parts.concat(), offset as usize);
        parts.iter().for_each(|part| self.check_alignment(part, offset));
        let fits = self.room(&state).saturating_sub(offset).min(new.len());
        self.inode.lock().write(&new[..fits], offset);
        if fits < new.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        if !self.mount.enter(1)?.ignores_syncs {
            self.inode.lock().unsynced.clear();
        }
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let _state = self.mount.enter(0)?;
        self.check_alignment(buffer, offset as usize);
        let bits = self.inode.lock();
        let bytes = bits.bytes.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        // Some ranges count as cached, so that tests take both paths.
        offset.count_ones().is_multiple_of(2) && self.read_at(buffer, offset).is_ok()
    }

    fn punch(&self, offset: u64, len: u64) -> io::Result<()> {
        if self.mount.enter(1)?.cannot_punch {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.inode.lock().punch(offset as usize, len as usize);
        Ok(())
    }
}
