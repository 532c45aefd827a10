//! What is still of use in each segment of fragments. A mark in the index says that its segment is indexed.
//!
//! A fragment counts only in the segment that holds it now, so the disk's totals are the sum of the marks,
//! and a removed segment's mark can simply go.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use onefold_block::record::Record;
use serde::{Deserialize, Serialize};

use crate::fragments::Location;
use crate::index::{Edit, Index};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub fragments: u64,
    /// Their shares of their runs.
    pub stored: u64,
    pub raw: u64,
}

impl Totals {
    fn of(location: &Location) -> Self {
        Self { fragments: 1, stored: location.head.share(), raw: location.extent.len.into() }
    }

    fn combine(&mut self, other: Self, with: fn(u64, u64) -> u64) {
        self.fragments = with(self.fragments, other.fragments);
        self.stored = with(self.stored, other.stored);
        self.raw = with(self.raw, other.raw);
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub live: Totals,
    /// Its discards that name other segments.
    pub discards: u64,
    /// The lowest and the highest segment that they name.
    pub named: Option<(u64, u64)>,
}

impl Record for Mark {
    const NAME: &'static str = "a segment's mark";
    const VERSION: u8 = 1;
}

#[derive(Default)]
pub(crate) struct Marks {
    marks: BTreeMap<u64, Mark>,
    total: Totals,
    /// The segments whose marks differ from those in the index.
    changed: BTreeSet<u64>,
}

fn key(segment: u64) -> Vec<u8> {
    [&b"m"[..], &segment.to_be_bytes()].concat()
}

impl Marks {
    pub fn load(index: &dyn Index) -> io::Result<Self> {
        let mut all = Self::default();
        for (key, mark) in index.scan(&key(0), &key(u64::MAX), usize::MAX)? {
            let mark = Mark::decode(&mark).map_err(io::Error::other)?;
            all.total.combine(mark.live, u64::saturating_add);
            all.marks.extend(key.last_chunk().map(|number| (u64::from_be_bytes(*number), mark)));
        }
        Ok(all)
    }

    pub fn segments(&self) -> Vec<u64> {
        self.marks.keys().copied().collect()
    }

    pub fn get(&self, segment: u64) -> Mark {
        self.marks.get(&segment).copied().unwrap_or_default()
    }

    pub fn total(&self) -> Totals {
        self.total
    }

    /// The mark of a segment, which the index is to be given again.
    pub fn touch(&mut self, segment: u64) -> &mut Mark {
        self.changed.insert(segment);
        self.marks.entry(segment).or_default()
    }

    pub fn replace(&mut self, old: Option<&Location>, new: Option<&Location>) {
        old.into_iter().for_each(|old| self.count(old, u64::saturating_sub));
        new.into_iter().for_each(|new| self.count(new, u64::saturating_add));
    }

    fn count(&mut self, location: &Location, with: fn(u64, u64) -> u64) {
        self.touch(location.extent.place.segment).live.combine(Totals::of(location), with);
        self.total.combine(Totals::of(location), with);
    }

    pub fn count_discard(&mut self, segment: u64, named: u64) {
        if named != segment {
            let mark = self.touch(segment);
            let (lowest, highest) = mark.named.unwrap_or((named, named));
            mark.named = Some((lowest.min(named), highest.max(named)));
            mark.discards += 1;
        }
    }

    /// If the index misses this, the next start does it again.
    pub fn forget(&mut self, segment: u64) {
        self.marks.remove(&segment);
        self.changed.insert(segment);
    }

    pub fn edits(&self) -> Vec<Edit> {
        self.changed
            .iter()
            .map(|segment| (key(*segment), self.marks.get(segment).map(Mark::encode)))
            .collect()
    }

    /// The index has taken the edits.
    pub fn indexed(&mut self) {
        self.changed.clear();
    }
}
