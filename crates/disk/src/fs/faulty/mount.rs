//! A faulty disk as one process sees it. Every call checks the power, and those that change anything use it up.

use std::io;
use std::sync::Arc;

use onefold_block::ALIGN;
use parking_lot::MutexGuard;

use super::{Bits, FaultyDisk, Inode, Power, SIZE, State};
use crate::fs::{Access, File, FileSystem, Space};

#[derive(Clone)]
pub(super) struct Mount {
    pub disk: FaultyDisk,
    pub power: Power,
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
        let stall = self.mount.enter(0)?.stall.take();
        if let Some(barrier) = stall {
            barrier.wait();
            barrier.wait();
        }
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
