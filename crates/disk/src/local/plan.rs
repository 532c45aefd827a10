//! Which segments are worth compacting: what their removal frees, against what must be copied first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use onefold_block::{Error, Result};

use super::{LocalDisk, Parts};
use crate::appender::Book;
use crate::segments::Footprint;

/// About what a frame's table takes for a fragment, and for a discard.
const PUT_BYTES: u64 = 160;
const DISCARD_BYTES: u64 = 48;
/// Bytes that may be copied to free one, and the same on a full disk.
const PRICE: u64 = 4;
const PRICE_WHEN_FULL: u64 = 16;
/// A smaller gain could be lost again in the padding of the new frames.
const LEAST_GAIN: u64 = 16 << 10;
/// An open segment is closed early only to gain this part of a whole one.
const EARLY_CLOSE: u64 = 512;
/// Or once it has this many discards, whose entries stay in the index until then.
const EARLY_CLOSE_DISCARDS: u64 = 1024;

/// A segment of fragments on one disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentId(pub(crate) u64);

struct Candidate {
    segment: u64,
    footprint: Footprint,
    /// What a compaction would write.
    cost: u64,
}

impl Candidate {
    fn gain(&self) -> u64 {
        self.footprint.allocated.saturating_sub(self.cost)
    }

    /// A file that is mostly holes frees little, but such files would pile up without end.
    fn is_worth(&self, price: u64, least_gain: u64) -> bool {
        let Footprint { size, allocated } = self.footprint;
        let is_sparse = size > 2 * allocated.max(self.cost) && size >= least_gain;
        is_sparse || (self.gain() >= least_gain && self.gain() * price >= self.cost)
    }
}

impl Parts {
    /// The plan, and whether the newest segment must be closed for it.
    fn plan(&self, price: u64) -> io::Result<(Vec<SegmentId>, bool)> {
        let book = &self.fragments.book;
        let numbers = book.segments().numbers();
        let (mut chosen, mut staying, mut must_close) = (Vec::new(), BTreeSet::new(), false);
        for &segment in &numbers {
            let Some(footprint) = book.segments().measure(segment)? else { continue };
            let mark = book.marks.lock().get(segment);
            // Discards name only earlier segments, whose fate is known by now.
            let is_needed = mark.named.is_some_and(|(low, high)| staying.range(low..=high).next().is_some());
            let carried = if is_needed { mark.discards * DISCARD_BYTES } else { 0 };
            let cost = mark.live.raw + mark.live.fragments * PUT_BYTES + carried;
            let (candidate, is_newest) =
                (Candidate { segment, footprint, cost }, Some(&segment) == numbers.last());
            let is_worth = if is_newest {
                candidate.is_worth(price, self.least_gain_to_close())
            } else {
                cost == 0 || candidate.is_worth(price, LEAST_GAIN)
            };
            must_close = is_newest && (is_worth || mark.discards >= EARLY_CLOSE_DISCARDS);
            if is_worth {
                chosen.push(candidate);
            } else {
                staying.insert(segment);
            }
        }
        // Those that cost nothing need no room. They go oldest first, so that their discards are not carried.
        let yield_of = |candidate: &Candidate| (candidate.gain() << 10).checked_div(candidate.cost);
        chosen.sort_by_key(|candidate| Reverse(yield_of(candidate).unwrap_or(u64::MAX)));
        Ok((chosen.iter().map(|candidate| SegmentId(candidate.segment)).collect(), must_close))
    }

    fn least_gain_to_close(&self) -> u64 {
        LEAST_GAIN.max(self.segment_bytes / EARLY_CLOSE)
    }

    fn is_open_log_mostly_dead(&self) -> io::Result<bool> {
        let book = &self.logs.book;
        let Some(&newest) = book.segments().numbers().last() else { return Ok(false) };
        let is_dead =
            |Footprint { size, .. }| size >= self.least_gain_to_close() && size > 2 * book.live_bytes(newest);
        Ok(book.segments().measure(newest)?.is_some_and(is_dead))
    }
}

impl LocalDisk {
    /// The segments worth compacting, best first. It closes open segments that are worth reclaiming, and
    /// gives back what the logs and the index no longer need.
    pub async fn compaction_plan(&self) -> Result<Vec<SegmentId>> {
        self.reclaim_logs().await?;
        let price = if self.is_full() { PRICE_WHEN_FULL } else { PRICE };
        let (plan, must_close) = self.run(move |disk| disk.plan(price)).await?;
        if must_close {
            unless_full(self.0.fragments.roll().await)?;
        }
        self.wait_for(|disk| {
            if let Err(error) = disk.fragments.book.index.reclaim() {
                tracing::warn!(disk = disk.service.name, %error, "the index keeps its space");
            }
            Ok(plan)
        })
        .await
    }

    pub(super) async fn reclaim_logs(&self) -> Result<()> {
        if self.0.logs.book.awaits_segment() || self.run(Parts::is_open_log_mostly_dead).await? {
            unless_full(self.0.logs.roll().await)?;
        }
        self.run(|disk| disk.logs.book.remove_dead_segments().and_then(|()| disk.reserve.top_up())).await
    }
}

/// With no room even for a new segment, removing the dead ones is the only way on.
fn unless_full(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error == Error::Full { Ok(()) } else { Err(error) })
}
