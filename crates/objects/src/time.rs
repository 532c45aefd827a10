//! Cluster time, on which locks and lifecycle rules rest. No clock can make it leap.
//!
//! It has two witnesses: the access nodes' **clocks**, of which the median counts, and the time that the cluster
//! has **counted** on monotonic clocks while it ran. Things expire by the earlier and are dated by the later, so
//! while either is right nothing goes early.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::timestamp::DAY;

/// The count makes up for a difference of up to this much, which downtime or drift can explain.
const MOST_STEERED: u64 = 7 * DAY;
/// It does so by running faster or slower by one part in this many.
const STEERING: u64 = 10;

/// The time of day lies between these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub counted: Timestamp,
    pub clocks: Timestamp,
}

impl Reading {
    pub fn now(self) -> Now {
        Now { earliest: self.counted.min(self.clocks), latest: self.counted.max(self.clocks) }
    }

    /// The witnesses are so far apart that only the operator can say which is right.
    pub fn is_disputed(self) -> bool {
        self.counted.0.abs_diff(self.clocks.0) > MOST_STEERED
    }

    pub(crate) fn after(self, elapsed: Duration) -> Self {
        Self { counted: self.counted + elapsed, clocks: self.clocks + elapsed }
    }

    /// Takes in the clocks, of which there is at least one, `elapsed` after it last did.
    pub(crate) fn steered(self, mut clocks: Vec<Timestamp>, elapsed: Duration) -> Self {
        clocks.sort_unstable();
        // Between the middle two of an even number, the count decides.
        let middle = [clocks[(clocks.len() - 1) / 2], clocks[clocks.len() / 2]];
        let distance = |clock: Timestamp| clock.0.abs_diff(self.counted.0);
        let heard = Self { clocks: middle[usize::from(distance(middle[1]) < distance(middle[0]))], ..self };
        let most = if heard.is_disputed() { 0 } else { elapsed.as_millis() as u64 / STEERING };
        let counted = heard.clocks.0.clamp(self.counted.0.saturating_sub(most), self.counted.0 + most);
        Self { counted: Timestamp(counted), ..heard }
    }

    /// The operator says that today is `date`, in whatever time zone. That counts only if the clocks agree.
    pub(crate) fn confirmed(self, date: Timestamp) -> Option<Self> {
        let agree = (date.0.saturating_sub(DAY / 2)..date.0 + 3 * DAY / 2).contains(&self.clocks.0);
        agree.then_some(Self { counted: self.clocks, ..self })
    }
}
