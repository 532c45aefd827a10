//! Which fragments a disk holds, and where.
//!
//! The open segment's entries are in memory. A closed segment enters the index as one batch, together with
//! its mark, so a segment is either indexed whole or scanned again at the next start.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use onefold_block::record::Record;
use onefold_block::{ALIGN, RunId};
use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use crate::appender::Book;
use crate::frame::{Extent, Found};
use crate::fs::Access;
use crate::index::{Edit, Index};
use crate::segments::Segments;
use crate::{FragmentHead, FragmentKey};

pub(crate) const SUFFIX: &str = ".runs";
const CACHED_LOCATIONS: usize = 8192;

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    Put(FragmentHead),
    Discard(FragmentKey),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Location {
    pub head: FragmentHead,
    pub extent: Extent,
}

impl Record for Location {
    const NAME: &'static str = "a fragment's location";
    const VERSION: u8 = 1;
}

/// What a segment added to the disk. As a segment's mark, it says that the segment is indexed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub stored: i64,
    pub raw: i64,
}

impl Record for Totals {
    const NAME: &'static str = "a segment's mark";
    const VERSION: u8 = 1;
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.stored += other.stored;
        self.raw += other.raw;
    }

    fn of(location: Option<&Arc<Location>>, sign: i64) -> Self {
        location.map_or_else(Self::default, |location| Self {
            stored: sign * location.head.share() as i64,
            raw: sign * i64::from(location.extent.len),
        })
    }
}

pub(crate) struct Fragments {
    segments: Segments,
    index: Arc<dyn Index>,
    /// Held for reading across a look at the index, so that an entry is never missed between the two.
    unindexed: RwLock<Unindexed>,
    cache: Cache<FragmentKey, Arc<Location>>,
    pub totals: Mutex<Totals>,
}

#[derive(Default)]
struct Unindexed {
    /// None stands for a discarded fragment.
    locations: BTreeMap<FragmentKey, Option<Arc<Location>>>,
    marks: BTreeMap<u64, Totals>,
}

fn fragment_key(key: &FragmentKey) -> Vec<u8> {
    let generation = key.generation;
    [&b"f"[..], &key.run.to_key(), &generation.round.to_be_bytes(), &generation.serial.to_key(), &[key.index]]
        .concat()
}

fn mark_key(segment: u64) -> Vec<u8> {
    [&b"m"[..], &segment.to_be_bytes()].concat()
}

impl Fragments {
    /// Also gives the first segment number that was never used.
    pub fn recover(segments: Segments, index: Arc<dyn Index>) -> io::Result<(Self, u64)> {
        let (mut totals, mut marked) = (Totals::default(), Vec::new());
        for (key, mark) in index.scan(&mark_key(0), &mark_key(u64::MAX), usize::MAX)? {
            totals.add(Totals::decode(&mark).map_err(io::Error::other)?);
            marked.extend(key.last_chunk().map(|number| u64::from_be_bytes(*number)));
        }
        let numbers = segments.numbers();
        let unused = numbers.last().max(marked.last()).map_or(0, |last| last + 1);
        let (unindexed, cache) = (RwLock::default(), Cache::new(CACHED_LOCATIONS));
        let fragments = Self { segments, index, unindexed, cache, totals: Mutex::new(totals) };
        for segment in numbers.into_iter().filter(|segment| marked.binary_search(segment).is_err()) {
            let entries = fragments.segments.scan(segment)?.into_iter().filter_map(|found| match found {
                Found::Entry(entry, extent) => Some((entry, extent)),
                Found::Damage => None,
            });
            fragments.synced(segment, entries.collect());
            fragments.closed(segment);
        }
        Ok((fragments, unused))
    }

    pub fn cached(&self, key: &FragmentKey) -> Option<Arc<Location>> {
        self.cache.get(key)
    }

    pub fn locate(&self, key: &FragmentKey) -> io::Result<Option<Arc<Location>>> {
        let unindexed = self.unindexed.read();
        let location = match unindexed.locations.get(key) {
            Some(location) => location.clone(),
            None => self.index.get(&fragment_key(key))?.map(|bytes| decode(&bytes)).transpose()?,
        };
        Ok(location.inspect(|location| self.cache.insert(*key, location.clone())))
    }

    pub fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> io::Result<Vec<FragmentHead>> {
        let unindexed = self.unindexed.read();
        let mut recent = unindexed.locations.range(from..).take_while(|(key, _)| key.run <= last).peekable();
        let (mut next, end) = (fragment_key(&from), [&b"f"[..], &last.to_key(), &[u8::MAX; 17]].concat());
        let mut heads = Vec::new();
        loop {
            let page = if next <= end { self.index.scan(&next, &end, limit)? } else { Vec::new() };
            let mut found = BTreeMap::new();
            for (_, bytes) in &page {
                let location = decode(bytes)?;
                found.insert(location.head.key, Some(location));
            }
            // A full page says nothing of the keys after it.
            let bound = found.keys().next_back().copied().filter(|_| page.len() == limit);
            while let Some((key, location)) =
                recent.next_if(|(key, _)| bound.is_none_or(|bound| **key <= bound))
            {
                found.insert(*key, location.clone());
            }
            let held =
                found.into_values().flatten().filter(|at| self.segments.contains(at.extent.place.segment));
            heads.extend(held.map(|location| location.head).take(limit - heads.len()));
            match bound {
                Some(bound) if heads.len() < limit => next = [fragment_key(&bound), vec![0]].concat(),
                _ => return Ok(heads),
            }
        }
    }

    /// Gives back the space of a fragment whose discarding is synced.
    pub fn release(&self, extent: &Extent) -> io::Result<()> {
        let start = extent.place.offset.next_multiple_of(ALIGN as u64);
        let end = (extent.place.offset + u64::from(extent.len)) / ALIGN as u64 * ALIGN as u64;
        if start < end {
            self.segments.file(extent.place.segment, Access::Buffered)?.punch(start, end - start)
        } else {
            Ok(())
        }
    }
}

fn decode(bytes: &[u8]) -> io::Result<Arc<Location>> {
    Location::decode(bytes).map(Arc::new).map_err(io::Error::other)
}

impl Book for Fragments {
    type Entry = Entry;

    fn segments(&self) -> &Segments {
        &self.segments
    }

    fn opening(&self) -> Vec<Entry> {
        Vec::new()
    }

    fn synced(&self, segment: u64, entries: Vec<(Entry, Extent)>) {
        let mut change = Totals::default();
        for (entry, extent) in entries {
            let (key, new) = match entry {
                Entry::Put(head) => (head.key, Some(Arc::new(Location { head, extent }))),
                Entry::Discard(key) => (key, None),
            };
            // A failed look-up costs only the accuracy of the totals; reads report it.
            change.add(Totals::of(self.locate(&key).ok().flatten().as_ref(), -1));
            change.add(Totals::of(new.as_ref(), 1));
            let mut unindexed = self.unindexed.write();
            match &new {
                Some(location) => self.cache.insert(key, location.clone()),
                None => drop(self.cache.remove(&key)),
            }
            unindexed.locations.insert(key, new);
        }
        self.unindexed.write().marks.entry(segment).or_default().add(change);
        self.totals.lock().add(change);
    }

    fn closed(&self, _: u64) {
        let edits: Vec<Edit> = {
            let Unindexed { locations, marks } = &*self.unindexed.read();
            let locations =
                locations.iter().map(|(key, at)| (fragment_key(key), at.as_ref().map(|at| at.encode())));
            locations
                .chain(marks.iter().map(|(&segment, mark)| (mark_key(segment), Some(mark.encode()))))
                .collect()
        };
        match self.index.write(edits) {
            Ok(()) => *self.unindexed.write() = Unindexed::default(),
            Err(error) => {
                tracing::warn!(disk = self.segments.service.name, %error, "the index is falling behind")
            }
        }
    }
}
