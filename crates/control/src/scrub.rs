//! What the cluster agrees on about scrubbing: whether a pass is wanted, and how far it has come on each disk.

use std::collections::BTreeMap;

use onefold_block::{DiskId, Error, Result, RunId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scrub {
    /// Counts the operator's requests.
    pub wanted: u64,
    /// When the last pass began, or the timer was first set, in seconds since 1970.
    pub since: Option<u64>,
    pub pass: Option<Pass>,
    pub last: Option<Pass>,
    /// Some run was beyond repair, and no pass since has found every object whole.
    pub suspects_loss: bool,
    /// Since the cluster's founding.
    pub completed: u64,
    pub repaired: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    /// The value of `wanted` at its start.
    pub answers: u64,
    /// The disks that are not done, each with the run at which to go on. At the end, those that it missed.
    pub cursors: BTreeMap<DiskId, RunId>,
    /// What the disks held at its start.
    pub total_bytes: u64,
    pub read_bytes: u64,
    /// The time spent on it, rests included.
    pub millis: u64,
    /// Damaged runs: those made whole, those that wait for a disk or for room, and those beyond repair.
    pub repaired: u64,
    pub waiting: u64,
    pub lost: u64,
    /// These three are set at its end. The first is in seconds since 1970.
    pub ended: u64,
    pub damaged_objects: u64,
    /// Why the damaged objects could not all be counted.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScrubStep {
    /// Asks for a pass that begins after this change.
    Want,
    /// It counts only if the timer is not set.
    SetTimer(u64),
    /// These name the passes completed before theirs, and fail with `Deposed` once that one is over.
    Begin {
        after: u64,
        at: u64,
        pass: Pass,
    },
    Report {
        after: u64,
        pass: Pass,
    },
    End {
        after: u64,
        pass: Pass,
    },
}

impl Scrub {
    pub fn is_wanted(&self) -> bool {
        self.wanted > self.last.as_ref().map_or(0, |last| last.answers)
    }

    pub(crate) fn take(&mut self, step: ScrubStep) -> Result<()> {
        let running = self.pass.as_ref().map(|_| self.completed);
        match step {
            ScrubStep::Want => self.wanted += 1,
            ScrubStep::SetTimer(at) => self.since = self.since.or(Some(at)),
            ScrubStep::Begin { after, at, pass } if running.is_none() && after == self.completed => {
                (self.since, self.pass) = (Some(at), Some(Pass { answers: self.wanted, ..pass }));
            }
            ScrubStep::Report { after, pass } if running == Some(after) => self.pass = Some(pass),
            ScrubStep::End { after, pass } if running == Some(after) => {
                (self.completed, self.repaired) = (after + 1, self.repaired + pass.repaired);
                self.suspects_loss = pass.damaged_objects > 0 || pass.error.is_some();
                (self.pass, self.last) = (None, Some(pass));
            }
            _ => return Err(Error::Deposed),
        }
        Ok(())
    }
}

impl Pass {
    /// At its pace so far.
    pub fn seconds_left(&self) -> Option<u64> {
        let left = u128::from(self.total_bytes.saturating_sub(self.read_bytes));
        (left * u128::from(self.millis) / 1000).checked_div(self.read_bytes.into()).map(|left| left as u64)
    }
}
