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

use super::{Access, File, FileSystem, Space};
use crate::index::MemoryIndex;

const SECTOR: usize = 512;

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
    full: bool,
    ignores_syncs: bool,
}

type Inode = Arc<Mutex<Bits>>;

#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    /// Oldest first: where each unsynced write went, what it replaced, and the file's length before it.
    unsynced: Vec<(usize, Vec<u8>, usize)>,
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

    pub fn set_full(&self, full: bool) {
        self.0.lock().full = full;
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

impl Bits {
    fn tear(&mut self, rng: &mut fastrand::Rng) {
        for (offset, old, old_len) in std::mem::take(&mut self.unsynced).into_iter().rev() {
            let fate = rng.u8(..4);
            for (at, sector) in (offset..).step_by(SECTOR).zip(old.chunks(SECTOR)) {
                let lost = fate == 0 || (fate > 1 && rng.u8(..8) == 0);
                if lost && let Some(target) = self.bytes.get_mut(at..at + sector.len()) {
                    target.copy_from_slice(sector);
                }
            }
            match fate {
                0 => self.bytes.truncate(old_len),
                2 if old_len <= self.bytes.len() => {
                    self.bytes.truncate(rng.usize(old_len..=self.bytes.len()))
                }
                _ => {}
            }
        }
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
        self.enter(0).map(|_| Space { total: 1 << 40, free: 1 << 39 })
    }
}

struct Handle {
    mount: Mount,
    inode: Inode,
    access: Access,
}

impl Handle {
    fn check_alignment(&self, memory: &[u8], offset: usize) {
        let is_aligned = (memory.as_ptr().addr() | memory.len() | offset).is_multiple_of(ALIGN);
        assert!(self.access == Access::Buffered || is_aligned, "direct I/O is unaligned");
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        self.mount.enter(0).map(|_| self.inode.lock().bytes.len() as u64)
    }

    fn write_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()> {
        if self.mount.enter(1)?.full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let (new, offset) = (parts.concat(), offset as usize);
        parts.iter().for_each(|part| self.check_alignment(part, offset));
        let mut bits = self.inode.lock();
        let (old_len, end) = (bits.bytes.len(), offset + new.len());
        bits.bytes.extend_from_slice(&vec![0; end.saturating_sub(old_len)]);
        let old = bits.bytes[offset..end].to_vec();
        bits.bytes[offset..end].copy_from_slice(&new);
        bits.unsynced.push((offset, old, old_len));
        Ok(())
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
        self.write_at(&[&vec![0; len as usize]], offset)
    }
}
