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

    /// For the index of each of the `new` disks among `all`. The first ones share a 32nd. An open index
    /// keeps what it has `taken`, so later ones share what is left of a second 32nd.
    pub(crate) fn disk_index(self, all: usize, new: usize, taken: usize) -> usize {
        let even = self.0 / 32 / all.max(1);
        if taken == 0 { even } else { even.min((self.0 / 16).saturating_sub(taken) / (new + 7)) }
    }

    /// As many as fit in what is left, at a socket buffer and one small step each.
    pub fn connections(self) -> usize {
        self.0 / (1 << 20)
    }
}
