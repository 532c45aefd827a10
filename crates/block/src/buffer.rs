//! Recycled buffers for direct I/O, cut from regions of huge pages.
//!
//! A transfer to or from scattered pages costs the kernel, and a virtual disk far more, something for each
//! page. A fresh allocation also costs page faults and zeroing, which take as long as the read that fills
//! it. A recycled buffer holds old bytes: write all of it before handing it on.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;

/// The alignment of memory, offsets and lengths that direct I/O asks for on any disk.
pub const ALIGN: usize = 4096;

const HUGE_PAGE: usize = 2 << 20;
const REGION: usize = 32 << 20;
/// Shorter buffers come from the heap, so that many of them cannot break a region into crumbs.
const CUT_FROM: usize = 32 << 10;

static ARENA: Mutex<Arena> = Mutex::new(Arena { regions: Vec::new(), most_idle: 64 << 20 });

struct Arena {
    /// The first with room is used, so that later ones fall idle.
    regions: Vec<Region>,
    most_idle: usize,
}

struct Region {
    memory: Arc<MmapRaw>,
    /// In order, and none touches the next.
    free: Vec<Range<usize>>,
}

/// A range of a region that is in no free list, and in no other piece.
struct Piece {
    memory: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Region {
    fn new(len: usize) -> Self {
        // The kernel backs only whole, aligned huge pages, and aligns a mapping that is a multiple of them.
        let len = len.next_multiple_of(HUGE_PAGE);
        let memory = MmapRaw::from(MmapMut::map_anon(len).expect("the process is out of memory"));
        // Without huge pages it is only slower.
        #[cfg(target_os = "linux")]
        memory.advise(memmap2::Advice::HugePage).ok();
        Self { memory: Arc::new(memory), free: std::iter::once(0..len).collect() }
    }

    fn take(&mut self, len: usize) -> Option<Piece> {
        let at = self.free.iter().position(|free| free.len() >= len)?;
        let range = self.free[at].start..self.free[at].start + len;
        self.free[at].start = range.end;
        if self.free[at].is_empty() {
            self.free.remove(at);
        }
        Some(Piece { memory: self.memory.clone(), range })
    }

    fn give(&mut self, mut range: Range<usize>) {
        let first = self.free.partition_point(|free| free.end < range.start);
        let after = self.free.partition_point(|free| free.start <= range.end);
        for touching in self.free.drain(first..after) {
            range = range.start.min(touching.start)..range.end.max(touching.end);
        }
        self.free.insert(first, range);
    }

    fn idle_bytes(&self) -> usize {
        self.free.first().map(Range::len).filter(|&len| len == self.memory.len()).unwrap_or(0)
    }
}

impl Arena {
    fn take(&mut self, len: usize) -> Piece {
        self.regions.iter_mut().find_map(|region| region.take(len)).unwrap_or_else(|| {
            self.regions.push_mut(Region::new(len.max(REGION))).take(len).expect("a new region has room")
        })
    }

    /// The piece keeps a region that is let go, so that it is unmapped outside the lock.
    fn give(&mut self, piece: &Piece) {
        let is_its = |region: &Region| Arc::ptr_eq(&region.memory, &piece.memory);
        let at = self.regions.iter().position(is_its).expect("a region is kept while a piece of it is out");
        self.regions[at].give(piece.range.clone());
        if self.regions[at].idle_bytes() > 0
            && self.regions.iter().map(Region::idle_bytes).sum::<usize>() > self.most_idle.max(REGION)
        {
            self.regions.remove(at);
        }
    }
}

impl Piece {
    fn bytes(&self, len: usize) -> *mut [u8] {
        let start = self.memory.as_mut_ptr().wrapping_add(self.range.start);
        std::ptr::slice_from_raw_parts_mut(start, len.min(self.range.len()))
    }
}

pub struct Buffer {
    memory: Memory,
    len: usize,
}

enum Memory {
    /// With the offset of its first aligned byte.
    Heap(Vec<u8>, usize),
    Cut(Piece),
}

impl Buffer {
    /// `len` bytes of arbitrary content.
    pub fn new(len: usize) -> Self {
        let memory = if len < CUT_FROM {
            let memory = vec![0; len + ALIGN];
            let start = memory.as_ptr().addr().wrapping_neg() % ALIGN;
            Memory::Heap(memory, start)
        } else {
            Memory::Cut(ARENA.lock().take(len.next_multiple_of(CUT_FROM)))
        };
        Self { memory, len }
    }

    /// Sets the most that wholly idle regions may hold in this process.
    pub fn limit_idle(bytes: usize) {
        ARENA.lock().most_idle = bytes;
    }

    /// Any slice of the result keeps the whole buffer in use.
    pub fn freeze(self) -> Bytes {
        match self.memory {
            Memory::Heap(..) => Bytes::from_owner(self),
            Memory::Cut(_) => crate::thaw::freeze(self),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Memory::Cut(piece) = &self.memory {
            ARENA.lock().give(piece);
        }
    }
}

#[expect(unsafe_code, reason = "aligned I/O; pieces are tested never to overlap")]
impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Heap(memory, start) => &memory[*start..][..self.len],
            // SAFETY: the piece keeps its mapping, whose bytes are always initialized, and has them to itself.
            Memory::Cut(piece) => unsafe { &*piece.bytes(self.len) },
        }
    }
}

#[expect(unsafe_code, reason = "as for `Deref`")]
impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Heap(memory, start) => &mut memory[*start..][..self.len],
            // SAFETY: as in `deref`, and the buffer is borrowed exclusively.
            Memory::Cut(piece) => unsafe { &mut *piece.bytes(self.len) },
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_as_long_as_asked_and_keep_their_bytes() {
        let filled = |(mark, len)| {
            let mut buffer = Buffer::new(len);
            buffer.fill(mark);
            (buffer.freeze(), vec![mark; len])
        };
        let lengths = [0, 1, 4096, 4097, CUT_FROM, 100_000, 100_001, 5 << 20, REGION + 1];
        for (bytes, twin) in (1..).zip(lengths).map(filled).collect::<Vec<_>>() {
            assert!(bytes == twin);
            assert_eq!(bytes.as_ptr().addr() % ALIGN, 0);
        }
    }

    #[test]
    fn pieces_never_overlap_and_idle_regions_are_let_go() {
        let (mut arena, mut rng) = (Arena { regions: Vec::new(), most_idle: 0 }, fastrand::Rng::with_seed(1));
        let mut out: Vec<Piece> = Vec::new();
        for _ in 0..5000 {
            if rng.usize(..100) < out.len() {
                arena.give(&out.swap_remove(rng.usize(..out.len())));
                continue;
            }
            let new = arena.take(CUT_FROM * rng.usize(1..300));
            let overlaps = |old: &Piece| {
                Arc::ptr_eq(&old.memory, &new.memory)
                    && old.range.start < new.range.end
                    && new.range.start < old.range.end
            };
            assert!(new.range.end <= new.memory.len() && !out.iter().any(overlaps));
            out.push(new);
        }
        assert!(arena.regions.len() > 4);
        out.iter().for_each(|piece| arena.give(piece));
        assert_eq!(arena.regions.iter().map(Region::idle_bytes).collect::<Vec<_>>(), [REGION]);
    }
}
