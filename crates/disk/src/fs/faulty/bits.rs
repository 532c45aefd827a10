//! One file of a faulty disk: its bytes, the pages that take space, and the writes a power cut may undo.

use std::collections::BTreeSet;

use onefold_block::ALIGN;

const SECTOR: usize = 512;

#[derive(Default)]
pub(super) struct Bits {
    pub bytes: Vec<u8>,
    /// The length that was allocated in advance. It takes no memory.
    pub claimed: usize,
    /// The numbers of punched pages.
    holes: BTreeSet<usize>,
    /// Oldest first: where each unsynced write went, what it replaced, and the file's length before it.
    pub unsynced: Vec<(usize, Vec<u8>, usize)>,
}

impl Bits {
    pub fn size(&self) -> usize {
        self.bytes.len().max(self.claimed)
    }

    pub fn allocated(&self) -> u64 {
        let pages = self.size().div_ceil(ALIGN);
        ((pages - self.holes.range(..pages).count()) * ALIGN) as u64
    }

    pub fn write(&mut self, new: &[u8], offset: usize) {
        let (old_len, end) = (self.bytes.len(), offset + new.len());
        self.bytes.extend_from_slice(&vec![0; end.saturating_sub(old_len)]);
        let old = self.bytes[offset..end].to_vec();
        self.bytes[offset..end].copy_from_slice(new);
        self.unsynced.push((offset, old, old_len));
    }

    pub fn punch(&mut self, offset: usize, len: usize) {
        self.write(&vec![0; len], offset);
        self.holes.extend(offset.div_ceil(ALIGN)..(offset + len) / ALIGN);
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.claimed = self.claimed.min(len);
    }

    pub fn tear(&mut self, rng: &mut fastrand::Rng) {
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
