//! A local ordered index. It holds only what can be rebuilt, so a crash may take its latest batches.

mod journal;
mod lsm;
mod memory;
mod tables;

use std::io;

pub use lsm::LsmIndex;
pub use memory::MemoryIndex;

/// A key with its new value, or with none to remove it.
pub type Edit = (Vec<u8>, Option<Vec<u8>>);

/// Calls may wait for the disk.
pub trait Index: Send + Sync {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>>;
    /// At most `limit` entries with keys from `first` to `last`, both included.
    fn scan(&self, first: &[u8], last: &[u8], limit: usize) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>>;
    /// Applies all of the edits or, after a crash, perhaps none. If it fails for lack of space it has
    /// applied none, reads go on, and a later write succeeds once there is room.
    fn write(&self, edits: Vec<Edit>) -> io::Result<()>;
    /// Gives back the space of removed entries and of the journal, as far as there is room to rewrite them.
    fn reclaim(&self) -> io::Result<()>;
}
