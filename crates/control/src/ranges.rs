//! The table of key ranges: the top of the OMT. Each range has a log, a tree and one owner.
//!
//! The ranges cover all keys. Any change to a range's owner or bounds begins a new tenure, and only the
//! current tenure can claim the range's log. Tenures and generations are numbers of the changes that
//! granted them, so neither repeats when a retired log's id is used again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use onefold_block::{Address, Error, NodeId, OwnerId, Result, Sealed, Tenure};
use serde::{Deserialize, Serialize};

use crate::{LogState, State};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges {
    /// By least key.
    table: BTreeMap<Vec<u8>, Range>,
    /// Ids whose logs are gone. New logs take them first, because a disk keeps a fence for every id.
    pub retired: BTreeSet<OwnerId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub log: OwnerId,
    pub owner: NodeId,
    pub tenure: Tenure,
}

/// By what right a log's next generation is claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Claim {
    /// The range's owner opens the log.
    Tenure(Tenure),
    /// The holder of this generation moves the log to other disks.
    Holds(u64),
}

/// Each fails with `Deposed` if what it names is no longer current.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RangeChange {
    /// Makes the first range, of all keys.
    Found(NodeId),
    /// A move or a takeover.
    Assign { tenure: Tenure, to: NodeId },
    /// The keys from `at` on become a range with a new log. Each half, the lower first, has an owner and a tree.
    Split { whole: Sealed, at: Vec<u8>, halves: [(NodeId, Option<Address>); 2] },
    /// The lower of two neighbours takes in the upper, whose log is retired.
    Join { lower: Sealed, upper: Sealed, root: Option<Address> },
}

impl Ranges {
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Range)> {
        self.table.iter().map(|(start, range)| (&start[..], *range))
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn holding(&self, key: &[u8]) -> Option<Range> {
        self.table.range::<[u8], _>((Unbounded, Included(key))).next_back().map(|(_, range)| *range)
    }

    /// The start of the range after the one that holds `key`.
    pub fn next_start(&self, key: &[u8]) -> Option<&[u8]> {
        self.table.range::<[u8], _>((Excluded(key), Unbounded)).next().map(|(start, _)| &start[..])
    }

    pub(crate) fn find(&self, wanted: impl Fn(Range) -> bool) -> Result<(Vec<u8>, Range)> {
        let found = self.iter().find(|(_, range)| wanted(*range));
        found.map(|(start, range)| (start.to_vec(), range)).ok_or(Error::Deposed)
    }
}

impl State {
    pub(crate) fn claim_log(&mut self, id: OwnerId, claim: Claim) -> Result<()> {
        let (_, range) = self.ranges.find(|range| range.log == id)?;
        let log = self.logs.get_mut(&id).ok_or(Error::Deposed)?;
        if claim != Claim::Tenure(range.tenure) && claim != Claim::Holds(log.claimed) {
            return Err(Error::Deposed);
        }
        log.claimed = self.number + 1;
        Ok(())
    }

    pub(crate) fn change_ranges(&mut self, change: RangeChange) -> Result<()> {
        match change {
            RangeChange::Found(_) if !self.ranges.is_empty() => return Err(Error::Deposed),
            RangeChange::Found(owner) => drop(self.grant(Vec::new(), OwnerId(0), owner)),
            RangeChange::Assign { tenure, to } => {
                let (start, range) = self.ranges.find(|range| range.tenure == tenure)?;
                self.grant(start, range.log, to);
            }
            RangeChange::Split { whole, at, halves: [lower, upper] } => {
                let (start, range) = self.still_sealed(whole)?;
                if at == start || self.ranges.holding(&at) != Some(range) {
                    return Err(Error::Deposed);
                }
                let new = self.ranges.retired.pop_first().unwrap_or(OwnerId(self.logs.len() as u64));
                self.grant(start, range.log, lower.0).root = lower.1;
                // Two tenures need two numbers.
                self.number += 1;
                self.grant(at, new, upper.0).root = upper.1;
            }
            RangeChange::Join { lower, upper, root } => {
                let ((start, range), (middle, _)) = (self.still_sealed(lower)?, self.still_sealed(upper)?);
                if self.ranges.next_start(&start) != Some(&middle[..]) {
                    return Err(Error::Deposed);
                }
                self.ranges.table.remove(&middle);
                self.logs.remove(&upper.log);
                self.ranges.retired.insert(upper.log);
                self.grant(start, range.log, range.owner).root = root;
            }
        }
        Ok(())
    }

    /// Has the owners of the chosen ranges open them afresh.
    pub(crate) fn renew_tenures(&mut self, chosen: impl Fn(Range) -> bool) {
        for (start, range) in self.ranges.table.clone().into_iter().filter(|(_, range)| chosen(*range)) {
            self.grant(start, range.log, range.owner);
            self.number += 1;
        }
    }

    /// The log's range, unless the log has been claimed or checkpointed since it was sealed.
    fn still_sealed(&self, sealed: Sealed) -> Result<(Vec<u8>, Range)> {
        let unchanged = |log: &LogState| {
            (log.claimed, log.root, log.first) == (sealed.generation, sealed.root, sealed.next)
        };
        self.ranges.find(|range| range.log == sealed.log && self.logs.get(&range.log).is_some_and(unchanged))
    }

    /// Begins a tenure. The log's last holder can change nothing in the state from here on.
    fn grant(&mut self, start: Vec<u8>, log: OwnerId, owner: NodeId) -> &mut LogState {
        self.ranges.table.insert(start, Range { log, owner, tenure: Tenure(self.number + 1) });
        let log = self.logs.entry(log).or_default();
        log.claimed = self.number + 1;
        log
    }
}

#[cfg(test)]
mod tests {
    use onefold_block::RecordNumber;

    use super::*;
    use crate::Change;

    const NODE: NodeId = NodeId(1);

    fn founded() -> State {
        let mut state = State::default();
        state.apply(Change::Ranges(RangeChange::Found(NODE))).unwrap();
        state
    }

    fn claim(range: Range) -> Change {
        Change::ClaimLog { owner: range.log, claim: Claim::Tenure(range.tenure) }
    }

    fn seal(state: &mut State, key: &[u8]) -> Sealed {
        let range = state.ranges.holding(key).unwrap();
        state.apply(claim(range)).unwrap();
        let log = &state.logs[&range.log];
        Sealed { log: range.log, generation: log.claimed, root: log.root, next: log.first }
    }

    fn split(whole: Sealed, at: &[u8]) -> Change {
        Change::Ranges(RangeChange::Split { whole, at: at.to_vec(), halves: [(NODE, None); 2] })
    }

    #[test]
    fn a_claim_or_a_new_tenure_leaves_the_earlier_holder_no_change_to_make() {
        for reassigned in [false, true] {
            let mut state = founded();
            let (range, sealed) = (state.ranges.holding(b"").unwrap(), seal(&mut state, b""));
            let (owner, generation) = (sealed.log, sealed.generation);
            let assign = Change::Ranges(RangeChange::Assign { tenure: range.tenure, to: NodeId(2) });
            state.apply(if reassigned { assign.clone() } else { claim(range) }).unwrap();
            let mut stale = vec![
                Change::ClaimLog { owner, claim: Claim::Holds(generation) },
                Change::SwitchLog { owner, generation, disks: vec![] },
                Change::Checkpoint { owner, generation, root: None, next: RecordNumber(5) },
                Change::Ranges(RangeChange::Found(NODE)),
                split(sealed, b"m"),
            ];
            stale.extend([assign, claim(range)].into_iter().filter(|_| reassigned));
            let before = state.clone();
            stale.into_iter().for_each(|change| assert_eq!(state.apply(change), Err(Error::Deposed)));
            assert_eq!(state, before);
        }
    }

    #[test]
    fn a_retired_log_is_never_claimed_again_and_its_id_is_reused() {
        let (mut state, mut retired) = (founded(), Vec::new());
        for _ in 0..3 {
            let whole = seal(&mut state, b"");
            state.apply(split(whole, b"m")).unwrap();
            let (lower, upper) = (seal(&mut state, b"a"), seal(&mut state, b"m"));
            assert_eq!(upper.log, OwnerId(1));
            assert!(retired.iter().all(|&range| state.apply(claim(range)).is_err()));
            assert_eq!(state.apply(split(lower, b"z")), Err(Error::Deposed));
            retired.extend(state.ranges.holding(b"m"));
            state.apply(Change::Ranges(RangeChange::Join { lower, upper, root: None })).unwrap();
            assert!(retired.iter().all(|&range| state.apply(claim(range)).is_err()));
        }
    }
}
