//! A disk's copies of logs. They have segments of their own, which go as soon as their records are merged,
//! and a writer of their own, so that a small commit does not wait behind megabytes of fragments.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use onefold_block::{Error, OwnerId, RecordNumber, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::appender::Book;
use crate::frame::{Extent, Found, Place};
use crate::segments::Segments;
use crate::{LogId, LogTail, Payload};

pub(crate) const SUFFIX: &str = ".log";

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    Record(LogId, RecordNumber),
    /// This generation and those before it are closed. Every segment repeats the latest fences.
    Fence(LogId),
    /// The disk takes part in this generation, even if it never gets a record.
    Begin(LogId),
}

pub(crate) struct Logs {
    segments: Segments,
    state: Mutex<State>,
    /// The highest closed generation of each owner. Whoever checks it holds it until their entry is queued.
    pub fences: Mutex<Fences>,
}

#[derive(Default)]
pub(crate) struct Fences(BTreeMap<OwnerId, u64>);

impl Fences {
    pub fn check(&self, log: LogId) -> Result<()> {
        if self.0.get(&log.owner).is_some_and(|&closed| log.generation <= closed) {
            Err(Error::Deposed)
        } else {
            Ok(())
        }
    }

    pub fn raise(&mut self, log: LogId) {
        let closed = self.0.entry(log.owner).or_default();
        *closed = log.generation.max(*closed);
    }
}

#[derive(Default)]
struct State {
    records: BTreeMap<(LogId, RecordNumber), Extent>,
    /// Once damage is found: the logs heard of since. Only their ends are certain.
    since_damage: Option<BTreeSet<LogId>>,
    /// The newest segment begun since the start. It holds every fence, so older ones may go.
    current: Option<u64>,
    /// Since the start. Until then a segment without records may be one whose records are damaged.
    is_trimmed: bool,
}

impl Logs {
    /// Also gives the number for the next segment.
    pub fn recover(segments: Segments) -> io::Result<(Self, u64)> {
        let numbers = segments.numbers();
        let logs = Self { segments, state: Mutex::default(), fences: Mutex::default() };
        for &segment in &numbers {
            for found in logs.segments.scan(segment)? {
                match found {
                    Found::Entry(entry, extent) => logs.note(entry, extent),
                    Found::Damage => logs.state.lock().since_damage = Some(BTreeSet::new()),
                }
            }
        }
        Ok((logs, numbers.last().map_or(0, |last| last + 1)))
    }

    fn note(&self, entry: Entry, extent: Extent) {
        let log = match entry {
            Entry::Fence(log) => return self.fences.lock().raise(log),
            Entry::Begin(log) => log,
            Entry::Record(log, number) => {
                self.state.lock().records.insert((log, number), extent);
                log
            }
        };
        if let Some(certain) = &mut self.state.lock().since_damage {
            certain.insert(log);
        }
    }

    pub fn tail(&self, log: LogId) -> LogTail {
        let state = self.state.lock();
        let records = state.records.range((log, RecordNumber(0))..=(log, RecordNumber(u64::MAX)));
        let doubtful = state.since_damage.as_ref().is_some_and(|certain| !certain.contains(&log));
        LogTail { numbers: records.map(|((_, number), _)| *number).collect(), doubtful }
    }

    pub fn locate(&self, log: LogId, number: RecordNumber) -> Option<Extent> {
        self.state.lock().records.get(&(log, number)).cloned()
    }

    pub fn bytes(&self) -> u64 {
        self.state.lock().records.values().map(|extent| u64::from(extent.len)).sum()
    }

    /// The bytes of `segment` that are not trimmed.
    pub fn live_bytes(&self, segment: u64) -> u64 {
        let state = self.state.lock();
        let within = state.records.values().filter(|extent| extent.place.segment == segment);
        within.map(|extent| u64::from(extent.len)).sum()
    }

    /// Nothing records a trim: after a restart, the next one clears the same records again.
    pub fn trim(&self, log: LogId, next: RecordNumber) {
        let mut state = self.state.lock();
        state.is_trimmed = true;
        state
            .records
            .retain(|&(other, number), _| other.owner != log.owner || (other, number) >= (log, next));
    }

    /// Whether segments from before the start can go only once a new one repeats the fences.
    pub fn awaits_segment(&self) -> bool {
        let state = self.state.lock();
        state.is_trimmed && state.current.is_none() && self.segments.numbers().len() > 1
    }

    pub fn remove_dead_segments(&self) -> io::Result<()> {
        let (live, current): (BTreeSet<u64>, _) = {
            let state = self.state.lock();
            (
                state.records.values().map(|extent| extent.place.segment).collect(),
                state.current.filter(|_| state.is_trimmed),
            )
        };
        let is_dead = |segment: &u64| Some(*segment) < current && !live.contains(segment);
        self.segments
            .numbers()
            .into_iter()
            .filter(is_dead)
            .try_for_each(|segment| self.segments.remove(segment))
    }
}

impl Book for Logs {
    type Order = Entry;
    type Entry = Entry;

    fn segments(&self) -> &Segments {
        &self.segments
    }

    fn prepare(&self, at: Place, mut orders: Vec<(Entry, Payload)>) -> io::Result<Vec<(Entry, Payload)>> {
        if at.offset == 0 {
            let fence =
                |(&owner, &generation)| (Entry::Fence(LogId { owner, generation }), Payload::default());
            orders.splice(..0, self.fences.lock().0.iter().map(fence));
        }
        Ok(orders)
    }

    fn synced(&self, segment: u64, entries: Vec<(Entry, Extent)>) -> io::Result<()> {
        entries.into_iter().for_each(|(entry, extent)| self.note(entry, extent));
        self.state.lock().current = Some(segment);
        Ok(())
    }
}
