//! Work on a span of the map that may have many owners. Each does its part, and says where that ended.

use std::ops::Range;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::{Address, Epoch};
use onefold_meta::Tally;
use serde::{Deserialize, Serialize};

use crate::history::is_tombstone;
use crate::layout::{Place, end_of};
use crate::ranges::{Call, Held, Miss, Ranges};
use crate::{Result, Summary};

const OWNERS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Task {
    /// Refuse requests checked against an older catalog, and finish those already admitted.
    Enforce(u64),
    Measure,
    /// A delete marker counts.
    FindVersion,
    /// Only for keys that nothing will write again.
    Delete,
    /// Learn of this epoch, finish the updates already admitted, merge, and give the tree.
    Settle(Epoch),
}

/// A tree that has all the entries of `span`, and perhaps more.
#[derive(Serialize, Deserialize)]
pub struct Tree {
    pub span: Range<Bytes>,
    pub root: Option<Address>,
}

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    span: Range<Bytes>,
    task: Task,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub tally: Tally,
    pub carried_bytes: u64,
    pub has_version: bool,
    pub trees: Vec<Tree>,
}

impl Findings {
    fn and(mut self, other: Self) -> Self {
        self.trees.extend(other.trees);
        Self {
            trees: self.trees,
            tally: self.tally + other.tally,
            carried_bytes: self.carried_bytes + other.carried_bytes,
            has_version: self.has_version || other.has_version,
        }
    }
}

impl Call for Sweep {
    /// With the end of the part that was covered.
    type Answer = (Findings, Bytes);
    const REPEATABLE: bool = true;

    fn place(&self) -> Bytes {
        self.span.start.clone()
    }

    async fn serve(&self, held: &Held, _: Option<u64>) -> Result<Self::Answer, Miss> {
        let (from, to) = (&self.span.start, (&self.span.end).min(&held.end));
        let mut findings = Findings::default();
        match self.task {
            Task::Enforce(version) => {
                held.floor.fetch_max(version, Ordering::SeqCst);
                held.map.drain().await;
                // Still the owner, so any successor has yet to claim the log, and will then read the version.
                held.map.snapshot().await?;
            }
            Task::Measure => {
                if *from == held.start {
                    findings.carried_bytes = held.map.stats().carried_bytes;
                }
                findings.tally = held.map.snapshot().await?.tally(from, to).await?;
            }
            Task::FindVersion => {
                let mut entries = held.map.snapshot().await?.scan(from, to);
                while !findings.has_version
                    && let Some((entry, value)) = entries.next().await?
                {
                    let place = Place::new(entry)?;
                    if let Some(rank) = place.rank() {
                        findings.has_version = !is_tombstone(rank, &Summary::of(&value)?);
                    }
                    entries.seek(&end_of(place.family()));
                }
            }
            Task::Settle(epoch) => {
                held.control.reach(epoch).await?;
                // A successor's claim comes after this, and tells it of the epoch too.
                findings.trees.push(Tree { span: from.clone()..to.clone(), root: held.map.settle().await? });
            }
            Task::Delete => {
                let mut transaction = held.map.lock(from).await?;
                if transaction.view().scan(from, to).next().await?.is_some() {
                    transaction.delete_range(from.clone(), to.clone());
                }
                transaction.commit().await?;
            }
        }
        Ok((findings, to.clone()))
    }
}

impl Ranges {
    /// Covers every key of `span` once, however the ranges change meanwhile. The table only says how to
    /// share out the work.
    pub async fn sweep(&self, span: Range<Bytes>, task: Task) -> Result<Findings> {
        let (state, mut from, mut pieces) = (self.control.state(), span.start, Vec::new());
        while from < span.end {
            let next = state.ranges.next_start(&from).map(Bytes::copy_from_slice);
            let to = next.filter(|next| *next < span.end).unwrap_or_else(|| span.end.clone());
            pieces.push(self.cover(Sweep { span: std::mem::replace(&mut from, to.clone())..to, task }));
        }
        let pieces = stream::iter(pieces).buffered(OWNERS_AT_ONCE).boxed();
        Ok(pieces.try_collect::<Vec<_>>().await?.into_iter().fold(Findings::default(), Findings::and))
    }

    async fn cover(&self, mut sweep: Sweep) -> Result<Findings> {
        let mut all = Findings::default();
        while sweep.span.start < sweep.span.end {
            let (findings, end) = self.call(&sweep).await?;
            (all, sweep.span.start) = (all.and(findings), end);
        }
        Ok(all)
    }
}
