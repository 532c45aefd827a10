//! The few things a disk needs of its folder, so that tests can cut its power.

mod faulty;
mod real;

use std::io;
use std::sync::Arc;

pub use faulty::{FaultyDisk, Power};
pub use real::{Folder, FolderError};

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total: u64,
    pub free: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Buffered,
    /// Past the page cache. Memory, offsets and lengths must be aligned.
    Direct,
}

pub(crate) fn is_lack_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub(crate) fn open_or_create(fs: &dyn FileSystem, name: &str) -> io::Result<Arc<dyn File>> {
    match fs.open(name, Access::Buffered) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs.create(name, Access::Buffered),
        opened => opened,
    }
}

pub trait FileSystem: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    /// An empty file to write, in place of any of that name. The name lasts only after [`Self::sync`].
    fn create(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the folder's names last.
    fn sync(&self) -> io::Result<()>;
    fn space(&self) -> io::Result<Space>;
    /// The same for folders of one real file system.
    fn device(&self) -> io::Result<Option<u64>> {
        Ok(None)
    }
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// The space it takes, which leaves out its holes.
    fn allocated(&self) -> io::Result<u64>;
    /// Lengthens the file to `len`, and takes the space for all of it.
    fn allocate(&self, len: u64) -> io::Result<()>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    fn write_at(&self, parts: &[&[u8]], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Fills `buffer` if that takes no waiting for the disk.
    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool;
    /// Returns a range's space to the file system. It then reads as zeros.
    fn punch(&self, offset: u64, len: u64) -> io::Result<()>;
}
