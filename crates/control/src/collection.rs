//! What the cluster agrees on about garbage collection, and the steps of a cycle.
//!
//! Each step is a compare-and-set on the epoch, so a collector that has been frozen or has a rival changes
//! nothing. Always `closed <= open <= closing <= epoch`.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{Address, Epoch, Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    /// New runs are named in it.
    pub epoch: Epoch,
    /// Owners refuse an update that carries addresses and claims an earlier epoch.
    pub closing: Epoch,
    /// What updates may claim. While it is below `closing`, those with addresses wait.
    pub open: Epoch,
    /// The epoch of the last census that was completed.
    closed: Epoch,
    /// For each incarnation that it heard, the epoch since which every census has.
    heard: BTreeMap<u32, Epoch>,
    pub verdict: Option<Verdict>,
    /// Counts the operator's requests for a cycle.
    pub wanted: u64,
    pub cycle: Option<Cycle>,
    pub last: Option<Outcome>,
    /// Since the cluster's founding.
    pub completed: u64,
    pub failed: u64,
    pub freed_bytes: u64,
}

/// The blocks of runs named before `horizon` that are spared. Any other block of such a run gives no dedup
/// hit, and once the verdict is final it is dead for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub horizon: Epoch,
    /// The block that leads to the marks.
    pub root: Address,
    pub is_final: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycle {
    /// The value of `wanted` at its start.
    pub answers: u64,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub phase: Phase,
    pub done: u64,
    /// Unknown while marking and walking.
    pub total: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Marking,
    Discarding,
    CompactingRuns,
    CompactingDisks,
    /// The rest belong to the other walks.
    CheckingRuns,
    WalkingObjects,
    SalvagingMetadata,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub answers: u64,
    /// Seconds since 1970.
    pub ended: u64,
    pub millis: u64,
    pub live_blocks: u64,
    /// Before parity.
    pub freed_bytes: u64,
    /// A disk was down or full, so some garbage waits for the next cycle.
    pub missed: bool,
    /// Why it stopped short.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Begins an epoch, and a cycle in place of any other.
    Begin,
    /// Begins an epoch, puts a verdict in force that is not final, and pauses updates with addresses.
    Condemn {
        horizon: Epoch,
        root: Address,
    },
    /// Every range was closed, and then these incarnations reported their holds. It ends the pause.
    Counted(BTreeSet<u32>),
    /// Ends the pause without a census.
    Abandon,
    /// The marks now cover all that the census found.
    Finalize {
        root: Address,
    },
    Report(Progress),
    End(Outcome),
}

impl Collection {
    /// Whether every census since a hold `began` has heard its process.
    pub fn honours(&self, incarnation: u32, began: Epoch) -> bool {
        began >= self.heard_since(incarnation)
    }

    /// Whether a request of the operator's has had no cycle yet.
    pub fn is_wanted(&self) -> bool {
        self.wanted > self.last.as_ref().map_or(0, |last| last.answers)
    }

    fn heard_since(&self, incarnation: u32) -> Epoch {
        self.heard.get(&incarnation).copied().unwrap_or(self.closed)
    }

    pub(crate) fn take(&mut self, epoch: Epoch, step: Step) -> Result<()> {
        if epoch != self.epoch || (self.cycle.is_none() && step != Step::Begin) {
            return Err(Error::Deposed);
        }
        let next = Epoch(epoch.0 + 1);
        match step {
            Step::Begin => {
                (self.epoch, self.open) = (next, self.closing);
                self.cycle = Some(Cycle { answers: self.wanted, progress: Progress::default() });
            }
            Step::Condemn { horizon, root } => {
                (self.epoch, self.closing) = (next, next);
                self.verdict = Some(Verdict { horizon, root, is_final: false });
            }
            Step::Counted(heard) if self.open < self.closing => {
                self.heard = heard.into_iter().map(|process| (process, self.heard_since(process))).collect();
                (self.open, self.closed) = (epoch, epoch);
            }
            Step::Abandon => self.open = self.closing,
            Step::Finalize { root } if self.closed == epoch => {
                self.verdict = self.verdict.map(|verdict| Verdict { root, is_final: true, ..verdict });
            }
            Step::Counted(_) | Step::Finalize { .. } => return Err(Error::Deposed),
            Step::Report(progress) => self.cycle = self.cycle.map(|cycle| Cycle { progress, ..cycle }),
            Step::End(outcome) => {
                *if outcome.error.is_some() { &mut self.failed } else { &mut self.completed } += 1;
                self.freed_bytes += outcome.freed_bytes;
                (self.open, self.cycle, self.last) = (self.closing, None, Some(outcome));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use onefold_block::{Fingerprint, RunId};

    use super::*;

    fn root() -> Address {
        Address { run: RunId::default(), number: 0, fingerprint: Fingerprint([0; 32]) }
    }

    fn condemn(state: &mut Collection) {
        state.take(state.epoch, Step::Begin).unwrap();
        state.take(state.epoch, Step::Condemn { horizon: state.epoch, root: root() }).unwrap();
    }

    #[test]
    fn a_hold_is_honoured_only_if_every_census_since_its_start_heard_its_process() {
        let mut state = Collection::default();
        let began = state.open;
        for heard in [vec![1, 2], vec![1], vec![1, 2]] {
            condemn(&mut state);
            state.take(state.epoch, Step::Counted(heard.into_iter().collect())).unwrap();
        }
        assert_eq!([1, 2, 3].map(|process| state.honours(process, began)), [true, false, false]);
        assert!(state.honours(2, state.open) && state.honours(3, state.open));
    }

    #[test]
    fn a_verdict_is_never_final_without_a_census_taken_during_its_pause() {
        for interruption in [Step::Abandon, Step::Begin] {
            let mut state = Collection::default();
            condemn(&mut state);
            let epoch = state.epoch;
            assert_eq!(state.take(epoch, Step::Finalize { root: root() }), Err(Error::Deposed));
            state.take(epoch, interruption).unwrap();
            assert_eq!(state.open, state.closing);
            for late in [Step::Counted(BTreeSet::new()), Step::Finalize { root: root() }] {
                assert_eq!(state.take(epoch, late), Err(Error::Deposed));
            }
        }
    }

    #[test]
    fn a_collector_that_has_been_replaced_changes_nothing() {
        let mut state = Collection::default();
        state.take(state.epoch, Step::Begin).unwrap();
        let frozen = state.epoch;
        condemn(&mut state);
        let before = state.clone();
        let condemn = Step::Condemn { horizon: frozen, root: root() };
        for step in [Step::Begin, condemn, Step::Counted(BTreeSet::new()), Step::Abandon] {
            assert_eq!(state.take(frozen, step), Err(Error::Deposed));
        }
        assert_eq!(state, before);
    }
}
