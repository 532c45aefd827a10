//! Object bodies that cost the client almost nothing to make, yet give a store nothing to save by accident.
//!
//! A body depends only on its object's number. Its new bytes come from a random pool, stamped every 4 KiB with
//! values that no other object has, so every chunk that a store cuts from them is unique and incompressible.

use bytes::{Bytes, BytesMut};
use crc_fast::{CrcAlgorithm, Digest};
use fastrand::Rng;
use onefold_harness::{KIB, MIB, random_bytes};

use crate::workloads::{Content, Group};

const STAMP_EVERY: usize = 4 * KIB;
const STAMP: usize = 16;
/// A mostly duplicate body alternates new and old bytes this many times.
const STRETCHES: usize = 2;

/// The checksum by which reads are checked.
pub fn crc() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

/// Makes one client's bodies, one at a time.
pub struct Bodies {
    size: usize,
    fresh: Bytes,
    /// What the store already holds; empty if bodies are all new.
    base: Bytes,
}

impl Bodies {
    /// One for each client of the group.
    pub fn for_clients(group: &Group, base_size: usize) -> Vec<Self> {
        let (fresh, base) = match group.content {
            Content::New => (group.size, Bytes::new()),
            Content::MostlyDuplicate => (group.size / 10, random_bytes(u64::MAX, base_size)),
        };
        let pool = random_bytes(u64::MAX - 1, fresh);
        (0..group.clients)
            .map(|_| Self { size: group.size, fresh: Bytes::copy_from_slice(&pool), base: base.clone() })
            .collect()
    }

    pub fn base(&self) -> Bytes {
        self.base.clone()
    }

    pub fn make(&mut self, object: u64) -> Vec<Bytes> {
        let mut random = Rng::with_seed(object);
        self.stamp(object, &mut random);
        if self.base.is_empty() {
            return vec![self.fresh.clone()];
        }
        let old = self.size - self.fresh.len();
        // The first cut moves too, so that the second stretch starts at no fixed offset in the object.
        let first = old / STRETCHES - random.usize(..MIB);
        let new =
            self.fresh.chunks(self.fresh.len().div_ceil(STRETCHES)).map(|piece| self.fresh.slice_ref(piece));
        let lengths: [usize; STRETCHES] = [first, old - first];
        new.zip(lengths)
            .flat_map(|(new, length)| {
                let start = random.usize(..=self.base.len() - length);
                [new, self.base.slice(start..start + length)]
            })
            .collect()
    }

    pub fn crc_of(&mut self, object: u64) -> u64 {
        let mut crc = crc();
        self.make(object).iter().for_each(|piece| crc.update(piece));
        crc.finalize()
    }

    fn stamp(&mut self, object: u64, random: &mut Rng) {
        // This takes the buffer back without a copy once the last body has been sent.
        let mut fresh = BytesMut::from(std::mem::take(&mut self.fresh));
        // Small objects may be compressed together, so they share no byte.
        let stamp = if fresh.len() <= STAMP_EVERY { fresh.len() } else { STAMP };
        for page in fresh.chunks_mut(STAMP_EVERY).filter(|page| page.len() >= stamp) {
            page[..8].copy_from_slice(&object.to_le_bytes());
            random.fill(&mut page[8..stamp]);
        }
        self.fresh = fresh.freeze();
    }
}
