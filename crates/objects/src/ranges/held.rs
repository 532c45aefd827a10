//! The ranges that this node has open.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use onefold_block::{Epoch, Error, Tenure};
use onefold_control::{Control, Verdict};
use onefold_meta::{Map, Transaction};
use parking_lot::{Mutex, RwLock};

use super::load::Meter;
use super::{Call, Miss, Timekeeper, unavailable};
use crate::Stats;

/// An open range. Its bounds hold for its whole tenure.
pub struct Held {
    pub start: Bytes,
    pub end: Bytes,
    pub tenure: Tenure,
    pub map: Map,
    pub time: Arc<Timekeeper>,
    pub control: Arc<dyn Control>,
    /// Requests checked against an older version of the catalog are refused.
    pub floor: AtomicU64,
    /// Kept by the first range: a version of the catalog that every owner is known to enforce.
    pub enforced: AtomicU64,
    /// Counts the versions that it has ranked.
    pub ranks: AtomicU64,
    pub(super) meter: Meter,
    /// Held from the start of a split, move or join until its outcome. The log is not reopened meanwhile.
    pub(super) reshaping: tokio::sync::Mutex<()>,
}

impl Held {
    pub(super) async fn serve<C: Call>(
        &self,
        call: &C,
        place: &Bytes,
        named: Option<u64>,
    ) -> Result<C::Answer, Miss> {
        if C::IN_FAMILY {
            self.meter.count(place);
        }
        let verdict = self.control.state().collection.verdict;
        match call.serve(self, named).await {
            Err(Miss::Failed(crate::Error::Store(error @ Error::Damaged(_)))) => {
                Err(Box::pin(self.excuse(error, verdict, C::REPEATABLE)).await)
            }
            outcome => outcome,
        }
    }

    /// No hold keeps the tree of a snapshot, so a call that outlasts a verdict may find its nodes collected.
    async fn excuse(&self, error: Error, verdict: Option<Verdict>, repeatable: bool) -> Miss {
        let overtaken = unavailable("a garbage collection overtook the request");
        match self.control.current().await {
            Ok(state) if state.collection.verdict == verdict => error.into(),
            _ if repeatable => overtaken.into(),
            _ => Miss::Failed(overtaken.into()),
        }
    }

    /// Refuses a call that was addressed to the log before its present opening, however late it comes.
    pub async fn lock(&self, family: &[u8], named: Option<u64>) -> Result<Transaction, Miss> {
        let transaction = self.map.lock(family).await?;
        if named.is_some_and(|named| named < transaction.generation()) {
            return Err(unavailable("the key's log has been reopened").into());
        }
        Ok(transaction)
    }

    /// Call it once the snapshot or the lock is taken, so that raising the floor and draining the map leave
    /// no request in between. A later version raises the floor, so that no key goes back to earlier terms.
    pub fn admit(&self, version: u64) -> Result<(), Miss> {
        let floor = self.floor.load(Ordering::SeqCst);
        if version > floor {
            self.floor.fetch_max(version, Ordering::SeqCst);
        }
        if version < floor { Err(Miss::Stale(floor)) } else { Ok(()) }
    }

    /// For an update that carries addresses. Call it once the lock is taken, like [`Self::admit`].
    pub fn admit_claim(&self, epoch: Epoch) -> Result<(), Miss> {
        let closing = self.control.state().collection.closing;
        if epoch < closing { Err(Miss::Closing(closing)) } else { Ok(()) }
    }

    /// Whether an entry that is absent between these places may have been lost.
    pub fn may_have_lost(&self, from: &[u8], to: &[u8]) -> bool {
        self.control.state().losses.reach(from, to)
    }

    pub(super) fn covers(&self, place: &[u8]) -> bool {
        *self.start <= *place && *place < *self.end
    }
}

#[derive(Default)]
pub struct Holdings {
    /// The latest tenure first: one that is over may overlap it for a moment.
    open: RwLock<Vec<Arc<Held>>>,
    /// The counters of maps that have been closed.
    past: Mutex<onefold_meta::Stats>,
    /// Why a range does not open, while one does not.
    pub(super) problem: Mutex<Option<Error>>,
}

/// Keeps a range among the holdings.
pub(super) struct Listed<'a>(&'a Holdings, Arc<Held>);

impl Holdings {
    pub fn all(&self) -> Vec<Arc<Held>> {
        self.open.read().clone()
    }

    pub fn covering(&self, place: &[u8]) -> Option<Arc<Held>> {
        self.open.read().iter().find(|held| held.covers(place)).cloned()
    }

    pub(super) fn of(&self, tenure: Tenure) -> Result<Arc<Held>, Error> {
        let found = self.open.read().iter().find(|held| held.tenure == tenure).cloned();
        found.ok_or_else(|| self.why_not_held())
    }

    pub(super) fn why_not_held(&self) -> Error {
        self.problem.lock().clone().unwrap_or_else(|| unavailable("the key's range is not open"))
    }

    pub(super) fn list(&self, held: Arc<Held>) -> Listed<'_> {
        let mut open = self.open.write();
        let at = open.partition_point(|other| other.tenure > held.tenure);
        open.insert(at, held.clone());
        Listed(self, held)
    }

    pub fn stats(&self) -> Stats {
        let open = self.open.read();
        let mut stats = Stats { ranges: open.len() as u64, ..Stats::default() };
        for map in open.iter().map(|held| held.map.stats()).chain([*self.past.lock()]) {
            stats.log_bytes += map.log_bytes;
            stats.carried_bytes += map.carried_bytes;
            stats.merges += map.merges;
            stats.merge_failures += map.merge_failures;
        }
        stats
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let Self(holdings, held) = self;
        let mut open = holdings.open.write();
        open.retain(|other| !Arc::ptr_eq(other, held));
        let (mut past, last) = (holdings.past.lock(), held.map.stats());
        past.merges += last.merges;
        past.merge_failures += last.merge_failures;
    }
}
