//! How the memory budget is shared out.

#[derive(Clone, Copy, Debug)]
pub struct Memory(pub usize);

impl Memory {
    pub const LEAST: usize = 256 << 20;

    /// Clients' transfers, beyond their smallest step.
    pub(crate) fn transfers(self) -> usize {
        self.0 / 4
    }

    /// Runs between coding and sync. Those being repaired have as much again.
    pub(crate) fn writes(self) -> usize {
        self.0 / 16
    }

    /// Buffers that transfers and writes have given back. They do not add to the peak that those reached.
    pub(crate) fn idle_buffers(self) -> usize {
        self.0 / 6
    }

    /// One log is merged while the next fills, so twice this is held.
    pub(crate) fn log(self) -> usize {
        self.0 / 32
    }

    pub(crate) fn tree_cache(self) -> usize {
        self.0 / 16
    }

    /// The verdict's pages have as much again.
    pub(crate) fn layout_cache(self) -> usize {
        self.0 / 32
    }

    pub(crate) fn dedup_index(self) -> usize {
        self.0 / 16
    }

    /// All the disks' indexes together.
    pub(crate) fn disk_indexes(self) -> usize {
        self.0 / 32
    }

    /// As many as fit in what is left, at a socket buffer and one small step each.
    pub fn connections(self) -> usize {
        self.0 / (1 << 20)
    }
}
