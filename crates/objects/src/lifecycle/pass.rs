//! The background pass. Each access node walks the ranges that it owns, under the rules' prefixes, and has
//! [`Expire`] applied to each key that seems to have something due.
//!
//! Rules fall due at midnight, so a bucket is walked once a day, and when its rules or the node's ranges change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use onefold_block::Tenure;
use onefold_block::record::Record;
use tokio::time::{Instant, sleep};

use super::Lifecycle;
use super::expire::{Expire, Review, Target};
use crate::checked::Checked;
use crate::history::History;
use crate::layout::{Place, Space, end_of, overlap};
use crate::ranges::{Held, Miss, Ranges, unavailable};
use crate::update::{Change, Update};
use crate::{Bucket, BucketId, Error, Result, Timestamp, Upload};

const WAKE: Duration = Duration::from_secs(5);
/// The least time before a walk is repeated because it failed, or because ranges have moved.
const REPEAT: Duration = Duration::from_secs(600);
/// A step ends after this many keys and uploads, or when this many of them have something due.
const STEP: usize = 1000;
const AT_ONCE: usize = 32;
/// The pass rests for this many times as long as it has worked.
const REST: u32 = 4;

struct Walked {
    bucket: Arc<Bucket>,
    day: Timestamp,
    /// The ranges that were walked to their ends.
    tenures: Vec<Tenure>,
    ended: Instant,
}

impl Ranges {
    pub(crate) async fn apply_lifecycles(self: Arc<Self>) {
        let mut walked = BTreeMap::<BucketId, Walked>::new();
        loop {
            sleep(WAKE).await;
            let has_rules = |bucket: &&Arc<Bucket>| bucket.lifecycle.enabled().next().is_some();
            let buckets: Vec<_> =
                self.catalog.read(|it| it.buckets.values().filter(has_rules).cloned().collect());
            let mut before = std::mem::take(&mut walked);
            for bucket in buckets {
                let (id, last) = (bucket.id, before.remove(&bucket.id));
                walked.extend(self.walk_if_due(bucket, last).await.map(|walk| (id, walk)));
            }
        }
    }

    async fn walk_if_due(&self, bucket: Arc<Bucket>, last: Option<Walked>) -> Option<Walked> {
        let (day, space) = (self.time.now().earliest.next_midnight(), Space::objects(bucket.id));
        let part = |held: &Held, span: &Range<Bytes>| overlap(span, &(held.start.clone()..held.end.clone()));
        let mut ranges = self.holdings.all();
        ranges.retain(|held| part(held, &space.span()).is_some());

        let mut tenures = Vec::new();
        if let Some(last) = last.filter(|last| last.day == day && same_rules(&last.bucket, &bucket)) {
            ranges.retain(|held| !last.tenures.contains(&held.tenure));
            if ranges.is_empty() || last.ended.elapsed() < REPEAT {
                return Some(last);
            }
            tenures = last.tenures;
        } else if ranges.is_empty() {
            return None;
        }
        for held in ranges {
            let spans =
                prefixes(&bucket.lifecycle).into_iter().map(|prefix| Bytes::from(space.prefix(prefix)));
            let spans = spans.filter_map(|start| part(&held, &(start.clone()..end_of(&start)))).collect();
            match self.walk(&held, &bucket, spans).await {
                Ok(()) => tenures.push(held.tenure),
                Err(error) => {
                    tracing::info!(%error, bucket = bucket.name, "lifecycle rules wait for a later pass")
                }
            }
        }
        Some(Walked { bucket, day, tenures, ended: Instant::now() })
    }

    /// It fails if the rules change, since the same ones may be put back.
    async fn walk(&self, held: &Held, bucket: &Bucket, spans: Vec<Range<Bytes>>) -> Result<()> {
        for mut span in spans {
            let mut due = Vec::new();
            while !span.is_empty() || !due.is_empty() {
                let began = Instant::now();
                let version = self
                    .version_with_rules_of(bucket)
                    .ok_or_else(|| unavailable("the rules have changed"))?;
                if due.is_empty() {
                    due = find_due(held, bucket, &mut span).await?;
                }
                let left =
                    join_all(due.drain(..).map(|(key, target)| self.expire(version, bucket, key, target)));
                due = left.await.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
                sleep(began.elapsed() * REST).await;
            }
        }
        Ok(())
    }

    /// The cached catalog's version, if in it the bucket has these terms and rules.
    fn version_with_rules_of(&self, bucket: &Bucket) -> Option<u64> {
        self.catalog.read(|state| {
            let now = state.buckets.get(&bucket.name)?;
            same_rules(now, bucket).then_some(state.version)
        })
    }

    /// Gives what is left to do for the key.
    async fn expire(
        &self,
        version: u64,
        bucket: &Bucket,
        key: Bytes,
        target: Target,
    ) -> Result<Option<(Bytes, Target)>> {
        let rules = Lifecycle(bucket.lifecycle.covering(&key).cloned().collect());
        let request = Expire { key: key.clone(), rules, target };
        let left = match self.call(&Checked::of_store(version, bucket, request)).await {
            Err(Miss::Stale(version)) => self.catch_up_to(version).await.map(|()| Some(target))?,
            Err(Miss::Failed(Error::Refused(_))) => return Ok(None),
            left => left?,
        };
        if let (None, Target::Upload(id)) = (left, target) {
            let request = Update { key: key.clone(), change: Change::Unindex(id) };
            // Listings skip an entry that stays.
            drop(self.call(&Checked::of_store(version, bucket, request)).await);
        }
        Ok(left.map(|target| (key, target)))
    }
}

/// Whether a walk for the one does what a walk for the other would.
fn same_rules(a: &Bucket, b: &Bucket) -> bool {
    std::ptr::eq(a, b) || (a.id, a.versioning) == (b.id, b.versioning) && a.lifecycle == b.lifecycle
}

/// In order, and none under another.
fn prefixes(rules: &Lifecycle) -> Vec<&[u8]> {
    let mut prefixes: Vec<_> = rules.enabled().map(|rule| rule.filter.prefix()).collect();
    prefixes.sort_unstable();
    prefixes.dedup_by(|later, earlier| later.starts_with(earlier));
    prefixes
}

/// One step from the start of `span`, which it moves on.
async fn find_due(held: &Held, bucket: &Bucket, span: &mut Range<Bytes>) -> Result<Vec<(Bytes, Target)>> {
    let (view, terms, now) = (held.map.snapshot().await?, bucket.terms(), held.time.now().earliest);
    let (mut entries, mut due, rules) = (view.scan(&span.start, &span.end), Vec::new(), &bucket.lifecycle);
    for _ in 0..STEP {
        let Some((entry, value)) = entries.next().await? else {
            span.start = span.end.clone();
            break;
        };
        let place = Place::new(entry.clone())?;
        let key = place.key();
        let family = Space::objects(bucket.id).family(&key);
        let target = if place.rank().is_some() {
            span.start = end_of(&family.versions());
            let history = History { view: &view, held, bucket: &terms, family: &family };
            Review::new(history, &key, rules, None).next(&family, now).await?.map(|_| Target::Versions(None))
        } else if place.is_upload() {
            span.start = end_of(&entry);
            let Upload { id, created, .. } = Upload::decode(&value.bytes)?;
            rules.abortion(&key, created).filter(|(due, _)| *due <= now).map(|_| Target::Upload(id))
        } else {
            span.start = end_of(&entry);
            None
        };
        entries.seek(&span.start);
        due.extend(target.map(|target| (Bytes::copy_from_slice(&key), target)));
        if due.len() == AT_ONCE {
            break;
        }
    }
    Ok(due)
}
