//! Which fragments a disk holds, and where.
//!
//! The open segment's entries are in memory. A closed segment enters the index as one batch, together with
//! the marks that it changed, so a segment is either indexed whole or scanned again at the next start.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use onefold_block::RunId;
use onefold_block::record::Record;
use onefold_env::{Cache, cache};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::appender::Book;
use crate::frame::{Extent, Found, Place};
use crate::index::{Edit, Index};
use crate::marks::Marks;
use crate::orders::{self, Entry, Order};
use crate::segments::Segments;
use crate::{FragmentHead, FragmentKey, Payload};

pub(crate) const SUFFIX: &str = ".runs";
const CACHED_LOCATIONS: usize = 8192;
const SCAN_PAGE: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) struct Location {
    pub head: FragmentHead,
    pub extent: Extent,
    /// The other segments that hold a copy which this one replaced. A discard must name them too.
    pub replaced: Vec<u64>,
}

impl Location {
    /// Every segment that may hold a copy.
    pub fn segments(&self) -> impl Iterator<Item = u64> {
        self.replaced.iter().copied().chain([self.extent.place.segment])
    }
}

impl Record for Location {
    const NAME: &'static str = "a fragment's location";
    const VERSION: u8 = 1;
}

pub(crate) struct Fragments {
    segments: Segments,
    pub index: Arc<dyn Index>,
    /// None stands for a discarded fragment. The lock is held for reading across a look at the index, so
    /// that an entry is never missed between the two.
    unindexed: RwLock<BTreeMap<FragmentKey, Option<Arc<Location>>>>,
    cache: Cache<FragmentKey, Arc<Location>>,
    pub marks: Mutex<Marks>,
}

fn fragment_key(key: &FragmentKey) -> Vec<u8> {
    let generation = key.generation;
    [&b"f"[..], &key.run.to_key(), &generation.round.to_be_bytes(), &generation.serial.to_key(), &[key.index]]
        .concat()
}

impl Fragments {
    /// Also gives the first segment number that was never used.
    pub fn recover(segments: Segments, index: Arc<dyn Index>) -> io::Result<(Self, u64)> {
        let (marks, numbers) = (Marks::load(&*index)?, segments.numbers());
        let marked = marks.segments();
        let unused = numbers.last().max(marked.last()).map_or(0, |last| last + 1);
        let (unindexed, cache) = (RwLock::default(), cache(CACHED_LOCATIONS));
        let fragments = Self { segments, index, unindexed, cache, marks: Mutex::new(marks) };
        for segment in numbers.into_iter().filter(|segment| marked.binary_search(segment).is_err()) {
            fragments.synced(segment, fragments.entries(segment)?)?;
            fragments.closed();
        }
        fragments.forget_removed(marked)?;
        Ok((fragments, unused))
    }

    /// A stale index may point into segments that were removed since, along with the discards naming them.
    fn forget_removed(&self, mut marked: Vec<u64>) -> io::Result<()> {
        marked.retain(|&segment| !self.segments.contains(segment));
        if marked.iter().any(|&segment| self.marks.lock().get(segment).live.fragments > 0) {
            for location in self.find(|segment| marked.binary_search(&segment).is_ok())? {
                self.replace(location.head.key, Some(&location), None);
            }
        }
        marked.into_iter().for_each(|segment| self.marks.lock().forget(segment));
        self.closed();
        Ok(())
    }

    /// What the frames of a segment say, as far as they can be read.
    pub fn entries(&self, segment: u64) -> io::Result<Vec<(Entry, Extent)>> {
        let entry = |found| match found {
            Found::Entry(entry, extent) => Some((entry, extent)),
            Found::Damage => None,
        };
        Ok(self.segments.scan(segment)?.into_iter().filter_map(entry).collect())
    }

    pub fn cached(&self, key: &FragmentKey) -> Option<Arc<Location>> {
        self.cache.get(key)
    }

    pub fn locate(&self, key: &FragmentKey) -> io::Result<Option<Arc<Location>>> {
        if let Some(location) = self.cache.get(key) {
            return Ok(Some(location));
        }
        let unindexed = self.unindexed.read();
        let location = match unindexed.get(key) {
            Some(location) => location.clone(),
            None => self.index.get(&fragment_key(key))?.map(|bytes| decode(&bytes)).transpose()?,
        };
        Ok(location.inspect(|location| self.cache.insert(*key, location.clone())))
    }

    /// The fragments in the chosen segments. It reads the whole index.
    pub fn find(&self, is_chosen: impl Fn(u64) -> bool) -> io::Result<Vec<Arc<Location>>> {
        let unindexed = self.unindexed.read();
        let is_wanted = |location: &Arc<Location>| is_chosen(location.extent.place.segment);
        let mut found: Vec<_> = unindexed.values().flatten().filter(|at| is_wanted(at)).cloned().collect();
        let mut next = b"f".to_vec();
        loop {
            let page = self.index.scan(&next, b"g", SCAN_PAGE)?;
            let Some((last, _)) = page.last() else { return Ok(found) };
            next = [last, &[0][..]].concat();
            for (_, bytes) in &page {
                found.extend(
                    Some(decode(bytes)?).filter(|at| is_wanted(at) && !unindexed.contains_key(&at.head.key)),
                );
            }
        }
    }

    pub fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> io::Result<Vec<FragmentHead>> {
        let unindexed = self.unindexed.read();
        let mut recent = unindexed.range(from..).take_while(|(key, _)| key.run <= last).peekable();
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
            heads.extend(
                found.into_values().flatten().map(|location| location.head).take(limit - heads.len()),
            );
            match bound {
                Some(bound) if heads.len() < limit => next = [fragment_key(&bound), vec![0]].concat(),
                _ => return Ok(heads),
            }
        }
    }

    fn replace(&self, key: FragmentKey, old: Option<&Location>, new: Option<Arc<Location>>) {
        // Both are held, so that a segment never looks empty while a location still points into it.
        let (mut unindexed, mut marks) = (self.unindexed.write(), self.marks.lock());
        marks.replace(old, new.as_deref());
        match &new {
            Some(location) => self.cache.insert(key, location.clone()),
            None => drop(self.cache.remove(&key)),
        }
        unindexed.insert(key, new);
    }
}

fn decode(bytes: &[u8]) -> io::Result<Arc<Location>> {
    Location::decode(bytes).map(Arc::new).map_err(io::Error::other)
}

impl Book for Fragments {
    type Order = Order;
    type Entry = Entry;

    fn segments(&self) -> &Segments {
        &self.segments
    }

    fn prepare(&self, at: Place, orders: Vec<(Order, Payload)>) -> io::Result<Vec<(Entry, Payload)>> {
        orders::resolve(self, at.segment, orders)
    }

    fn synced(&self, segment: u64, entries: Vec<(Entry, Extent)>) -> io::Result<()> {
        self.marks.lock().touch(segment);
        for (entry, extent) in entries {
            match entry {
                Entry::Put(head) => {
                    let old = self.locate(&head.key)?;
                    let copies = old.iter().flat_map(|old| old.segments());
                    let replaced =
                        copies.filter(|&other| other != segment && self.segments.contains(other)).collect();
                    self.replace(
                        head.key,
                        old.as_deref(),
                        Some(Arc::new(Location { head, extent, replaced })),
                    );
                }
                Entry::Discard { key, segment: named } => {
                    self.marks.lock().count_discard(segment, named);
                    if let Some(old) = self.locate(&key)?.filter(|old| old.extent.place.segment <= named) {
                        self.replace(key, Some(&old), None);
                    }
                }
            }
        }
        Ok(())
    }

    /// What the index does not take stays in memory, and goes with the next segment.
    fn closed(&self) {
        let edit =
            |(key, at): (_, &Option<Arc<Location>>)| (fragment_key(key), at.as_ref().map(|at| at.encode()));
        let mut edits: Vec<Edit> = self.unindexed.read().iter().map(edit).collect();
        edits.extend(self.marks.lock().edits());
        match self.index.write(edits) {
            Ok(()) => {
                self.unindexed.write().clear();
                self.marks.lock().indexed();
            }
            Err(error) => {
                tracing::warn!(disk = self.segments.service.name, %error, "the index is falling behind")
            }
        }
    }
}
