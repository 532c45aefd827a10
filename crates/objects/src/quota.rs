//! Quotas on the logical bytes of an account or a bucket.
//!
//! Each node keeps a meter for each quota: the last measurement, and what the node has written since. While
//! writes come it measures again in the background, so a write that fits waits for nothing. A write is refused
//! only on a measurement begun after it came, so what was deleted is free at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::catalog::State;
use crate::layout;
use crate::ranges::Ranges;
use crate::sweep::Task;
use crate::update::Change;
use crate::{AccountId, Bucket, BucketId, Objects, Refusal, Result};

/// A write that finds a measurement of this age has another begun.
const AGING: Duration = Duration::from_secs(1);
/// One of this age is not used.
const STALE: Duration = Duration::from_secs(5);
const BUCKETS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Account(AccountId),
    Bucket(BucketId),
}

/// In bytes. Less may be available than the capacity leaves.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub capacity: u64,
    pub used: u64,
    pub available: u64,
}

#[derive(Default)]
pub struct Meters(Mutex<BTreeMap<Scope, Arc<Meter>>>);

#[derive(Default)]
struct Meter {
    reading: Mutex<Reading>,
    measuring: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Reading {
    measured: u64,
    /// When that measurement began.
    began: Option<Instant>,
    /// Of this node's writes that have ended since.
    written: u64,
    /// Of those under way.
    pending: u64,
}

/// Room that is set aside for a write until it has ended.
pub struct Charge(Arc<Meter>, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        let mut reading = self.0.reading.lock();
        reading.pending -= self.1;
        reading.written += self.1;
    }
}

impl Change {
    /// A completed upload's parts have been counted already.
    pub fn new_bytes(&self) -> u64 {
        match self {
            Self::Put { draft, .. } => draft.size,
            Self::PutPart { part, .. } => part.size,
            _ => 0,
        }
    }
}

fn quotas(state: &State, bucket: &Bucket) -> [Option<(Scope, u64)>; 2] {
    let of_account = state.accounts.get(&bucket.owner).and_then(|account| account.quota);
    let of_bucket = state.buckets.get(&bucket.name).and_then(|bucket| bucket.quota);
    [Some(Scope::Account(bucket.owner)).zip(of_account), Some(Scope::Bucket(bucket.id)).zip(of_bucket)]
}

impl Objects {
    /// That of the quota with the least left, but with no more available than in the `cluster`.
    pub async fn space_for(&self, bucket: &Bucket, cluster: Space) -> Result<Space> {
        let mut spaces = Vec::new();
        for (scope, quota) in self.ranges.fresh(|state| quotas(state, bucket)).await?.into_iter().flatten() {
            let meter = self.meters.get(scope);
            let _measuring = meter.measuring.lock().await;
            meter.measure(&self.ranges, scope).await?;
            let used = meter.reading.lock().measured;
            spaces.push(Space { capacity: quota, used, available: quota.saturating_sub(used) });
        }
        let tightest = spaces.into_iter().min_by_key(|space| space.available).unwrap_or(cluster);
        Ok(Space { available: tightest.available.min(cluster.available), ..tightest })
    }

    /// Refuses `bytes` that would not fit, before they are sent.
    pub(crate) async fn require_quota(&self, bucket: &Bucket, bytes: u64) -> Result<()> {
        self.charge(bucket, bytes).await?.into_iter().for_each(|mut charge| {
            charge.0.reading.lock().pending -= std::mem::take(&mut charge.1);
        });
        Ok(())
    }

    pub(crate) async fn charge(&self, bucket: &Bucket, bytes: u64) -> Result<Vec<Charge>> {
        if bytes == 0 {
            return Ok(Vec::new());
        }
        let cached = self.ranges.catalog.read(|state| quotas(state, bucket));
        if cached == [None; 2] {
            return Ok(Vec::new());
        }
        match self.try_charge(cached, bytes) {
            Some(charges) => Ok(charges),
            None => Box::pin(self.charge_afresh(bucket, bytes)).await,
        }
    }

    async fn charge_afresh(&self, bucket: &Bucket, bytes: u64) -> Result<Vec<Charge>> {
        let came = Instant::now();
        let mut charges = Vec::new();
        for (scope, quota) in self.ranges.fresh(|state| quotas(state, bucket)).await?.into_iter().flatten() {
            let meter = self.meters.get(scope);
            let _measuring = meter.measuring.lock().await;
            if meter.reading.lock().began.is_none_or(|began| began <= came) {
                meter.measure(&self.ranges, scope).await?;
            }
            charges.push(meter.set_aside(bytes, quota).ok_or(Refusal::QuotaExceeded)?);
        }
        Ok(charges)
    }

    fn try_charge(&self, quotas: [Option<(Scope, u64)>; 2], bytes: u64) -> Option<Vec<Charge>> {
        let charge = |(scope, quota)| {
            let meter = self.meters.get(scope);
            let age = meter.reading.lock().began.map(|began| began.elapsed()).filter(|&age| age < STALE)?;
            if age >= AGING
                && let Ok(measuring) = meter.measuring.clone().try_lock_owned()
            {
                let (ranges, meter) = (self.ranges.clone(), meter.clone());
                self.ranges.spawn(async move {
                    // After a failure the reading goes stale, and the write that finds it so gets the error.
                    _ = meter.measure(&ranges, scope).await;
                    drop(measuring);
                });
            }
            meter.set_aside(bytes, quota)
        };
        quotas.into_iter().flatten().map(charge).collect()
    }
}

impl Meters {
    fn get(&self, scope: Scope) -> Arc<Meter> {
        let mut meters = self.0.lock();
        if !meters.contains_key(&scope) {
            let is_recent = |meter: &Meter| meter.reading.lock().began.is_some_and(|it| it.elapsed() < STALE);
            meters.retain(|_, meter| Arc::strong_count(meter) > 1 || is_recent(meter));
        }
        meters.entry(scope).or_default().clone()
    }
}

impl Meter {
    fn set_aside(self: &Arc<Self>, bytes: u64, quota: u64) -> Option<Charge> {
        let mut reading = self.reading.lock();
        (reading.measured + reading.written + reading.pending + bytes <= quota).then(|| {
            reading.pending += bytes;
            Charge(self.clone(), bytes)
        })
    }

    /// The caller holds `measuring`.
    async fn measure(&self, ranges: &Ranges, scope: Scope) -> Result<()> {
        let (began, written) = (Instant::now(), self.reading.lock().written);
        let buckets: Vec<_> = match scope {
            Scope::Bucket(id) => vec![id],
            Scope::Account(id) => ranges.catalog.read(|state| state.buckets_of(id).map(|it| it.id).collect()),
        };
        let sweeps =
            stream::iter(buckets).map(|id| ranges.sweep(layout::Space::objects(id).span(), Task::Measure));
        let found: Vec<_> = sweeps.buffered(BUCKETS_AT_ONCE).boxed().try_collect().await?;
        let mut reading = self.reading.lock();
        reading.measured = found.iter().map(|findings| findings.tally.bytes).sum();
        reading.written -= written;
        reading.began = Some(began);
        Ok(())
    }
}
