//! The segment files of one kind on one disk, and whether that disk is still in service.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use onefold_block::{ALIGN, Buffer, Error, Result};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame::{self, Extent, Found};
use crate::fs::{Access, File, FileSystem};
use crate::payload::{PAGE, pages_match};

const OPEN_FILES: usize = 512;
/// Longer reads go past the page cache. A restore reads each byte once, so caching it only costs a copy,
/// and pushes out the manifests and tree nodes that are read again.
const DIRECT_FROM: usize = 32 << 10;

/// After a failed write or sync nothing is known about what the disk holds, so it stays out of service
/// until it is opened again. Lack of space is no failure.
pub(crate) struct Service {
    pub name: String,
    pub failure: OnceLock<String>,
}

impl Service {
    pub fn check(&self) -> Result<()> {
        match self.failure.get() {
            None => Ok(()),
            Some(why) => Err(Error::Unavailable(format!("disk {} is out of service: {why}", self.name))),
        }
    }

    pub fn fail(&self, error: io::Error) -> Error {
        if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
            return Error::Full;
        }
        // Running out of file descriptors says nothing about the disk either.
        let errno = rustix::io::Errno::from_io_error(&error);
        let is_passing =
            errno.is_some_and(|errno| [rustix::io::Errno::MFILE, rustix::io::Errno::NFILE].contains(&errno));
        if !is_passing && self.failure.set(error.to_string()).is_ok() {
            tracing::error!(disk = self.name, %error, "the disk is out of service");
        }
        Error::Unavailable(format!("disk {}: {error}", self.name))
    }
}

pub(crate) struct Segments {
    pub fs: Arc<dyn FileSystem>,
    pub service: Arc<Service>,
    pub salt: u64,
    suffix: &'static str,
    numbers: Mutex<BTreeSet<u64>>,
    open: Cache<(u64, Access), Arc<dyn File>>,
}

impl Segments {
    pub fn list(
        fs: Arc<dyn FileSystem>,
        service: Arc<Service>,
        salt: u64,
        suffix: &'static str,
    ) -> io::Result<Self> {
        let number = |name: &String| name.strip_suffix(suffix)?.parse().ok();
        let numbers = Mutex::new(fs.list()?.iter().filter_map(number).collect());
        Ok(Self { fs, service, salt, suffix, numbers, open: Cache::new(OPEN_FILES) })
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.numbers.lock().iter().copied().collect()
    }

    pub fn contains(&self, segment: u64) -> bool {
        self.numbers.lock().contains(&segment)
    }

    fn name(&self, segment: u64) -> String {
        format!("{segment:010}{}", self.suffix)
    }

    pub fn create(&self, segment: u64) -> io::Result<Arc<dyn File>> {
        let file = self.fs.create(&self.name(segment), Access::Direct)?;
        self.numbers.lock().insert(segment);
        self.fs.sync()?;
        Ok(file)
    }

    pub fn remove(&self, segment: u64) -> io::Result<()> {
        if self.numbers.lock().remove(&segment) {
            self.open.remove(&(segment, Access::Buffered));
            self.open.remove(&(segment, Access::Direct));
            self.fs.remove(&self.name(segment))?;
        }
        Ok(())
    }

    pub fn file(&self, segment: u64, access: Access) -> io::Result<Arc<dyn File>> {
        self.open.get_or_insert_with(&(segment, access), || self.fs.open(&self.name(segment), access))
    }

    /// A killed process may have left writes that are visible and not synced, so this syncs first.
    pub fn scan<E: Serialize + DeserializeOwned>(&self, segment: u64) -> io::Result<Vec<Found<E>>> {
        let file = self.file(segment, Access::Buffered)?;
        file.sync()?;
        let found = frame::scan(&*file, self.salt, segment)?;
        if found.iter().any(|found| matches!(found, Found::Damage)) {
            tracing::warn!(disk = self.service.name, file = self.name(segment), "a segment is damaged");
        }
        Ok(found)
    }

    /// Reads part of a payload if it is in the page cache.
    pub fn read_cached(&self, extent: &Extent, range: &Range<usize>) -> Option<Bytes> {
        let may_be_cached = range.len() < DIRECT_FROM && range.end <= extent.len as usize;
        let file = may_be_cached.then(|| self.open.get(&(extent.place.segment, Access::Buffered)))??;
        let mut buffer = Buffer::new(range.len());
        file.read_cached_at(&mut buffer, extent.place.offset + range.start as u64).then(|| buffer.freeze())
    }

    pub fn read(&self, extent: &Extent, range: Range<usize>) -> Result<Bytes> {
        if range.end > extent.len as usize {
            return Err(self.damaged(extent, "the payload is shorter than its run says"));
        }
        let (access, step) =
            if range.len() < DIRECT_FROM { (Access::Buffered, 1) } else { (Access::Direct, ALIGN) };
        let file = self.file(extent.place.segment, access).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.damaged(extent, error),
            _ => Error::Unavailable(format!("disk {}: {error}", self.service.name)),
        })?;
        let offset = extent.place.offset + range.start as u64;
        let before = (offset % step as u64) as usize;
        let mut buffer = Buffer::new((before + range.len()).next_multiple_of(step));
        file.read_at(&mut buffer, offset - before as u64).map_err(|error| self.damaged(extent, error))?;
        Ok(buffer.freeze().slice(before..before + range.len()))
    }

    pub fn read_checked(&self, extent: &Extent, range: Range<usize>) -> Result<Bytes> {
        let start = range.start - range.start % PAGE;
        let end = range.end.next_multiple_of(PAGE).min(extent.len as usize).max(range.end);
        let pages = self.read(extent, start..end)?;
        if !pages_match(&pages, extent.checksums.get(start / PAGE..).unwrap_or_default()) {
            return Err(self.damaged(extent, "a page does not match its checksum"));
        }
        Ok(pages.slice(range.start - start..range.end - start))
    }

    fn damaged(&self, extent: &Extent, why: impl std::fmt::Display) -> Error {
        let (disk, file) = (&self.service.name, self.name(extent.place.segment));
        Error::Damaged(format!("disk {disk}, file {file}, offset {}: {why}", extent.place.offset))
    }
}
