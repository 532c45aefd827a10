//! The segment files of one kind on one disk.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use onefold_block::{ALIGN, Buffer, Error, Result};
use onefold_env::{Cache, cache};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame::{self, Extent, Found, Place};
use crate::fs::{Access, File, FileSystem};
use crate::payload::{PAGE, pages_match};
use crate::service::Service;

const OPEN_FILES: usize = 512;
/// Longer reads go past the page cache. A restore reads each byte once, so caching it only costs a copy,
/// and pushes out the manifests and tree nodes that are read again.
pub(crate) const DIRECT_FROM: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    pub size: u64,
    /// Without its holes.
    pub allocated: u64,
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
        Ok(Self { fs, service, salt, suffix, numbers, open: cache(OPEN_FILES) })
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
        self.fs.sync()?;
        self.numbers.lock().insert(segment);
        Ok(file)
    }

    /// The segment counts as present until its removal is synced, since a crash may bring it back.
    pub fn remove(&self, segment: u64) -> io::Result<()> {
        match self.fs.remove(&self.name(segment)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed?,
        }
        self.fs.sync()?;
        self.numbers.lock().remove(&segment);
        self.open.remove(&(segment, Access::Buffered));
        self.open.remove(&(segment, Access::Direct));
        Ok(())
    }

    pub fn file(&self, segment: u64, access: Access) -> io::Result<Arc<dyn File>> {
        if let Some(file) = self.open.get(&(segment, access)) {
            return Ok(file);
        }
        let file = self.fs.open(&self.name(segment), access)?;
        // A removed file that stayed open would keep its space.
        let numbers = self.numbers.lock();
        if numbers.contains(&segment) {
            self.open.insert((segment, access), file.clone());
        }
        Ok(file)
    }

    /// None if the segment has been removed.
    pub fn measure(&self, segment: u64) -> io::Result<Option<Footprint>> {
        match self.fs.open(&self.name(segment), Access::Buffered) {
            Ok(file) => Ok(Some(Footprint { size: file.size()?, allocated: file.allocated()? })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gives back the whole pages of payloads that are dead for good. Neighbours share one call.
    pub fn punch(&self, mut dead: Vec<(Place, u32)>) {
        dead.sort_unstable();
        dead.dedup();
        let end = |(place, len): &(Place, u32)| Place { offset: place.offset + u64::from(*len), ..*place };
        for neighbours in dead.chunk_by(|one, next| end(one) == next.0) {
            let (first, end) = (neighbours[0].0, end(&neighbours[neighbours.len() - 1]).offset);
            let (start, end) = (first.offset.next_multiple_of(ALIGN as u64), end - end % ALIGN as u64);
            let punch = |file: Arc<dyn File>| file.punch(start, end - start);
            // Not every file system can punch holes. Compaction gets the space back either way.
            if start < end
                && let Err(error) = self.file(first.segment, Access::Buffered).and_then(punch)
            {
                tracing::debug!(disk = self.service.name, %error, "dead fragments keep their space");
                if error.kind() == io::ErrorKind::Unsupported {
                    return;
                }
            }
        }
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
        self.read_directly_from(DIRECT_FROM, extent, range)
    }

    /// Checks a whole payload on the device itself, whatever the page cache has of it.
    pub fn check(&self, extent: &Extent) -> Result<Bytes> {
        self.matching(extent, 0, self.read_directly_from(0, extent, 0..extent.len as usize)?)
    }

    fn read_directly_from(&self, least: usize, extent: &Extent, range: Range<usize>) -> Result<Bytes> {
        if range.end > extent.len as usize {
            return Err(self.damaged(extent, "the payload is shorter than its run says"));
        }
        let (access, step) =
            if range.len() < least { (Access::Buffered, 1) } else { (Access::Direct, ALIGN) };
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
        let pages = self.matching(extent, start, self.read(extent, start..end)?)?;
        Ok(pages.slice(range.start - start..range.end - start))
    }

    fn matching(&self, extent: &Extent, start: usize, pages: Bytes) -> Result<Bytes> {
        match pages_match(&pages, extent.checksums.get(start / PAGE..).unwrap_or_default()) {
            true => Ok(pages),
            false => Err(self.damaged(extent, "a page does not match its checksum")),
        }
    }

    fn damaged(&self, extent: &Extent, why: impl std::fmt::Display) -> Error {
        let (disk, file) = (&self.service.name, self.name(extent.place.segment));
        Error::Damaged(format!("disk {disk}, file {file}, offset {}: {why}", extent.place.offset))
    }
}
