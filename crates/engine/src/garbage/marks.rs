//! A set of blocks, in little more than one bit each.
//!
//! A process numbers its runs without gaps, so a run is known by its serial alone, and neighbours share a
//! sheet. A run's bitmap is only as long as its last marked block needs.

use std::collections::BTreeMap;
use std::ops::Range;

use onefold_block::{Address, RunId};
use serde::{Deserialize, Serialize};

const RUNS_PER_SHEET: usize = 32;

/// An incarnation, and which of its sheets.
pub(super) type Key = (u32, u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks(BTreeMap<Key, Sheet>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Sheet {
    /// The bytes in each run's bitmap.
    lens: [u8; RUNS_PER_SHEET],
    bitmaps: Vec<u8>,
}

pub(super) fn key(run: RunId) -> Key {
    (run.serial.incarnation, run.serial.count / RUNS_PER_SHEET as u64)
}

fn slot(run: RunId) -> usize {
    (run.serial.count % RUNS_PER_SHEET as u64) as usize
}

fn bit(number: u32) -> (usize, u8) {
    (number as usize / 8, 1 << (number % 8))
}

impl Sheet {
    fn range(&self, slot: usize) -> Range<usize> {
        let start = self.lens[..slot].iter().map(|&len| usize::from(len)).sum();
        start..start + usize::from(self.lens[slot])
    }

    /// The bitmap, lengthened to at least `len`.
    fn grown(&mut self, slot: usize, len: usize) -> &mut [u8] {
        let Range { start, end } = self.range(slot);
        let more = len.saturating_sub(end - start);
        if more > 0 {
            self.lens[slot] = len.try_into().expect("a run has at most 512 blocks");
            self.bitmaps.reserve_exact(more);
            self.bitmaps.splice(end..end, std::iter::repeat_n(0, more));
        }
        &mut self.bitmaps[start..end + more]
    }

    /// A tree's nodes are at least about half full.
    fn memory(&self) -> usize {
        2 * size_of::<(Key, Self)>() + self.bitmaps.capacity()
    }
}

impl Marks {
    /// Whether the block was not marked yet.
    pub fn insert(&mut self, address: &Address) -> bool {
        let (byte, mask) = bit(address.number);
        let byte = &mut self.grown(address.run, byte + 1)[byte];
        std::mem::replace(byte, *byte | mask) & mask == 0
    }

    /// Quicker than one by one, where neighbours are of one run.
    pub fn insert_all(&mut self, addresses: &[Address]) {
        for neighbours in addresses.chunk_by(|a, b| a.run == b.run) {
            let bits = || neighbours.iter().map(|address| bit(address.number));
            let bitmap = self.grown(neighbours[0].run, bits().map(|(byte, _)| byte + 1).max().unwrap_or(0));
            bits().for_each(|(byte, mask)| bitmap[byte] |= mask);
        }
    }

    /// Tells how many blocks were not marked yet.
    pub fn merge(&mut self, other: &Self) -> u64 {
        let mut added = 0;
        for (&key, theirs) in &other.0 {
            let ours = self.0.entry(key).or_default();
            for slot in (0..RUNS_PER_SHEET).filter(|&slot| theirs.lens[slot] > 0) {
                let bitmap = &theirs.bitmaps[theirs.range(slot)];
                for (byte, more) in ours.grown(slot, bitmap.len()).iter_mut().zip(bitmap) {
                    added += u64::from((more & !*byte).count_ones());
                    *byte |= more;
                }
            }
        }
        added
    }

    pub fn contains(&self, run: RunId, number: u32) -> bool {
        let (byte, mask) = bit(number);
        self.bitmap(run).get(byte).is_some_and(|byte| byte & mask != 0)
    }

    pub fn has_any_of(&self, run: RunId) -> bool {
        !self.bitmap(run).is_empty()
    }

    /// It reads every bit.
    pub fn count(&self) -> u64 {
        self.0.values().flat_map(|sheet| &sheet.bitmaps).map(|byte| u64::from(byte.count_ones())).sum()
    }

    /// The bytes that it takes.
    pub fn memory(&self) -> usize {
        self.0.values().map(Sheet::memory).sum()
    }

    /// The marks in parts of about `bytes`, in order, each with its least key.
    pub(super) fn pages(&self, bytes: usize) -> impl Iterator<Item = (Key, Self)> {
        let mut sheets = self.0.iter().peekable();
        std::iter::from_fn(move || {
            let (first, mut page, mut filled) = (*sheets.peek()?.0, Self::default(), 0);
            while let Some((&key, sheet)) = sheets.next_if(|_| filled < bytes) {
                filled += RUNS_PER_SHEET + sheet.bitmaps.len();
                page.0.insert(key, sheet.clone());
            }
            Some((first, page))
        })
    }

    fn bitmap(&self, run: RunId) -> &[u8] {
        self.0.get(&key(run)).map_or(&[], |sheet| &sheet.bitmaps[sheet.range(slot(run))])
    }

    fn grown(&mut self, run: RunId, len: usize) -> &mut [u8] {
        self.0.entry(key(run)).or_default().grown(slot(run), len)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use onefold_block::{Fingerprint, Serial};

    use super::*;

    fn address(incarnation: u32, count: u64, number: u32) -> Address {
        let run = RunId { position: count, serial: Serial { incarnation, count } };
        Address { run, number, fingerprint: Fingerprint([0; 32]) }
    }

    #[test]
    fn marks_behave_as_a_set_however_they_are_added_merged_and_paged() {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut any =
            || address(rng.u32(..2), rng.u64(..100), [rng.u32(..9), rng.u32(..512)][rng.usize(..2)]);
        let (mut marks, mut other, mut model) = (Marks::default(), Marks::default(), BTreeSet::new());
        for address in std::iter::repeat_with(&mut any).take(400) {
            assert_eq!(marks.insert(&address), model.insert(address));
        }
        let mut more: Vec<_> = std::iter::repeat_with(&mut any).take(400).collect();
        more.sort();
        other.insert_all(&more);
        marks.merge(&other);
        model.extend(more);
        assert_eq!(marks.count(), model.len() as u64);

        let pages: BTreeMap<_, _> = marks.pages(500).collect();
        assert!(pages.len() > 3);
        for address @ Address { run, number, .. } in std::iter::repeat_with(any).take(5000) {
            let (_, page) = pages.range(..=key(run)).next_back().unwrap();
            assert_eq!(page.contains(run, number), model.contains(&address));
            assert_eq!(page.has_any_of(run), model.iter().any(|marked| marked.run == run));
        }
    }

    #[test]
    fn the_blocks_of_usual_runs_take_under_two_bits_each() {
        let mut marks = Marks::default();
        for count in 0..3200 {
            marks.insert_all(&(0..117).map(|number| address(1, count, number)).collect::<Vec<_>>());
        }
        assert!(8 * marks.memory() as u64 <= 2 * marks.count(), "{} bytes", marks.memory());
    }
}
