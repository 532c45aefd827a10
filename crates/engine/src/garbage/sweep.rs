//! Giving back the space of dead blocks, a short step at a time.
//!
//! A block that is dead under a final verdict is dead for ever. So each step is safe however late it comes,
//! however often, and wherever it is cut short, and a disk that misses one is swept in the next cycle.

use std::time::Duration;

use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{Address, Error, Result};
use onefold_control::Verdict;
use onefold_disk::Check;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Span;
use crate::coding::Body;
use crate::fleet::View;
use crate::layout::{Layout, Spread};
use crate::{Engine, LocalShard};

/// A step starts nothing more after this long.
pub(super) const STEP: Duration = Duration::from_millis(100);
const MANIFESTS_AT_ONCE: usize = 16;
const HINTS_AT_ONCE: usize = 8192;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Swept {
    /// Before parity.
    pub freed_bytes: u64,
    /// Something was left, because a disk is down or full.
    pub missed: bool,
}

fn require_final(verdict: Verdict) -> Result<Option<Verdict>> {
    verdict
        .is_final
        .then_some(Some(verdict))
        .ok_or_else(|| Error::Unavailable("the verdict is not final".into()))
}

impl Engine {
    /// Discards the runs at the start of `span` that have no live block, and returns the rest of it.
    pub async fn discard_dead(&self, verdict: Verdict, span: Span) -> Result<(Swept, Option<Span>)> {
        let (view, verdict, mut dead) = (self.view(), require_final(verdict)?, Vec::new());
        let (runs, rest) = view.runs(span).await?;
        for generations in runs {
            if self.spared(verdict, generations[0].run).await?.nothing() {
                self.forget_layout(generations[0].run);
                dead.extend(generations);
            }
        }
        view.discard(&dead, None).await?;
        let freed_bytes = dead.iter().map(Spread::stored_bytes).sum();
        Ok((Swept { freed_bytes, missed: !view.missing().is_empty() }, rest))
    }

    /// Rewrites the runs at the start of `span` of which one byte in `odds` or more is dead: the dead bytes
    /// are the gain, and the live ones the cost. Returns the rest of the span.
    pub async fn compact_runs(
        &self,
        verdict: Verdict,
        odds: u32,
        span: Span,
    ) -> Result<(Swept, Option<Span>)> {
        let (view, began, mut swept) = (self.view(), Instant::now(), Swept::default());
        let (mut runs, rest) = view.runs(span).await?;
        runs.retain(|generations| generations[0].run.epoch() < verdict.horizon);
        for batch in runs.chunks(MANIFESTS_AT_ONCE) {
            let plans =
                batch.iter().map(|generations| self.worth_compacting(&view, verdict, odds, generations));
            for (generations, plan) in batch.iter().zip(join_all(plans.collect::<Vec<_>>()).await) {
                let run = generations[0].run;
                // The first batch is finished, so that a slow look at it is not taken again and again.
                if began.elapsed() > STEP && (swept.freed_bytes > 0 || batch[0][0].run != runs[0][0].run) {
                    return Ok((swept, Some(span.starting_at(run))));
                }
                let compacted = match plan {
                    Ok(Some(plan)) => self.compact(&view, generations, plan).await,
                    other => other.map(|_| 0),
                };
                match compacted {
                    Ok(freed) => swept.freed_bytes += freed,
                    // Each further attempt would leave fragments on the disks that still have room.
                    Err(Error::Full) => return Ok((Swept { missed: true, ..swept }, None)),
                    Err(error) => {
                        tracing::debug!(%run, %error, "a run was not compacted");
                        swept.missed |= !matches!(error, Error::Damaged(_));
                    }
                }
            }
        }
        Ok((swept, rest))
    }

    /// The run's layout, with only the live blocks left in its manifest.
    async fn worth_compacting(
        &self,
        view: &View,
        verdict: Verdict,
        odds: u32,
        generations: &[Spread],
    ) -> Result<Option<Layout>> {
        let spared = self.spared(require_final(verdict)?, generations[0].run).await?;
        let best = generations.iter().find(|spread| spread.survives(view).is_some());
        let Some(best) = best.filter(|_| !spared.nothing()) else { return Ok(None) };
        let mut layout = self.load_layout(view, best.clone()).await?;
        let dead = layout.manifest.retain(|number| spared.block(number));
        // Two generations are what a compaction leaves if it is cut short.
        let is_worth = dead * u64::from(odds) >= best.shape.body_len.into() || generations.len() > 1;
        Ok(is_worth.then_some(layout))
    }

    /// Returns the bytes that it freed.
    async fn compact(&self, view: &View, generations: &[Spread], layout: Layout) -> Result<u64> {
        let Layout { spread, mut manifest, .. } = layout;
        view.require_group(spread.run)?;
        let _permit = self.0.writing.acquire().await;
        let blocks = 0..spread.shape.body_len - spread.shape.manifest_len;
        let old = self.read_body(view, &spread, blocks, Check::Disk).await?;
        let mut pieces = manifest.pack(|range| old.slice(range));
        pieces.push(manifest.encode().into());
        let kept = self.write_above(generations, Body { class: spread.shape.class, pieces }).await?;
        self.supersede(view, generations, &kept).await?;
        Ok(generations.iter().map(Spread::stored_bytes).sum::<u64>().saturating_sub(kept.stored_bytes()))
    }

    /// Drops the hints to dead blocks from one page of the shard, and returns the key to go on from.
    pub async fn purge(
        &self,
        shard: &LocalShard,
        verdict: Verdict,
        from: Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let (hints, next) = shard.page(from, HINTS_AT_ONCE).await?;
        let mut dead: Vec<Address> = Vec::new();
        for hint in hints {
            if !self.spared(Some(verdict), hint.run).await?.block(hint.number) {
                dead.push(hint);
            }
        }
        shard.forget(dead).await?;
        if next.is_none() {
            shard.reclaim().await?;
        }
        Ok(next)
    }
}
