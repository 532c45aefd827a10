//! What a recovery does to the state.
//!
//! The state that it begins from may be stale, so every counter leaps past whatever was used since. The
//! number's leading bits count those leaps, and are its **era**. Tenures, log generations, map versions and
//! survey terms are state numbers, so they leap with it.

use std::collections::BTreeSet;

use onefold_block::{Epoch, NodeId, OwnerId};
use onefold_env::Random;

use crate::{LogState, RangeChange, State, Step, Voter};

const ERA_SHIFT: u32 = 40;
/// Leaps are random, so that two survivors that recover out of each other's reach differ.
const MOST_ERAS: u64 = 1 << 12;
/// More starts or epochs than a survivor can have missed. It leaves room for 2,000 recoveries.
const LEAP: u64 = 1 << 20;

fn progress(log: &LogState) -> impl Ord + use<> {
    (log.generation, log.first)
}

impl State {
    /// Zero until the first recovery. Nodes of a later era do nothing for those of an earlier.
    pub fn era(&self) -> u64 {
        self.number >> ERA_SHIFT
    }

    /// The first state of a new era, in which `voter` alone votes and every node has yet to arrive.
    pub(crate) fn recovered(&self, voter: Voter, random: &Random) -> Self {
        let leap = || LEAP + random.u64() % LEAP;
        let mut state = self.clone();
        state.basis = self.reach();
        state.number = (self.era() + 1 + random.u64() % MOST_ERAS) << ERA_SHIFT;
        state.incarnation += leap() as u32;
        state.skip_to(Epoch(self.collection.epoch.0 + leap()));

        state.members.retain(|_, member| member.seat.is_some());
        state.nodes.retain(|node, _| state.members.contains_key(node));
        state.nodes.values_mut().for_each(|info| info.up = false);
        state.members.values_mut().for_each(|member| (member.start, member.left) = (0, true));
        state.full.clear();
        state.set_voters(vec![BTreeSet::from([voter])]);
        state.logs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|log| state.orphan(log));
        state.doubt_map();
        state.number += 1;
        state
    }

    /// Takes what it still can from the last state that a late survivor saw of an earlier era: the whole
    /// table of ranges if no log has been opened since the recovery, and else each log that has not.
    pub(crate) fn take_in(&mut self, offered: &Self) {
        if offered.reach() > self.basis {
            let is_ahead = |(id, log): (&OwnerId, &LogState)| {
                offered.logs.get(id).is_some_and(|theirs| progress(log) > progress(theirs))
            };
            let taken: Vec<OwnerId> = if self.has_reopened_logs() || self.logs.iter().any(is_ahead) {
                let is_behind = |&(id, log): &(&OwnerId, &LogState)| {
                    offered.bounds(*id) == self.bounds(*id)
                        && offered.logs.get(id).is_some_and(|theirs| progress(theirs) > progress(log))
                };
                self.logs.iter().filter(is_behind).map(|(&id, _)| id).collect()
            } else {
                (self.ranges, self.logs) = (offered.ranges.clone(), offered.logs.clone());
                self.admin_key = offered.admin_key;
                self.revoked_admin_keys = offered.revoked_admin_keys.clone();
                self.logs.keys().copied().collect()
            };
            for log in taken {
                self.logs.insert(log, offered.logs[&log].clone());
                self.orphan(log);
            }
            self.losses.add_gaps(offered.losses.gaps.clone());
            self.losses.accepted = self.losses.accepted.max(offered.losses.accepted);
            self.losses.pruned = self.losses.pruned.max(offered.losses.pruned);
            self.basis = offered.reach();
            self.doubt_map();
        }
        // Only a rival recovery has got this far.
        self.incarnation = self.incarnation.max(offered.incarnation);
        if offered.collection.epoch > self.collection.epoch {
            self.skip_to(offered.collection.epoch);
        }
        self.number += 1;
    }

    /// The latest state whose logs it knows. A recovery that has opened none knows no more than its basis.
    pub(crate) fn reach(&self) -> u64 {
        if self.era() > 0 && !self.has_reopened_logs() { self.basis } else { self.number }
    }

    pub(crate) fn has_reopened_logs(&self) -> bool {
        self.logs.values().any(|log| log.generation >> ERA_SHIFT == self.era())
    }

    fn bounds(&self, log: OwnerId) -> Option<(&[u8], Option<&[u8]>)> {
        let (start, _) = self.ranges.iter().find(|(_, range)| range.log == log)?;
        Some((start, self.ranges.next_start(start)))
    }

    /// Deposes the log's holder, and leaves its range to whichever access node takes it.
    fn orphan(&mut self, log: OwnerId) {
        let Some((_, range)) = self.ranges.iter().find(|(_, range)| range.log == log) else { return };
        let assign = RangeChange::Assign { tenure: range.tenure, to: NodeId::default() };
        self.change_ranges(assign).expect("the tenure is current");
        self.number += 1;
    }

    /// Ends any cycle. A census that hears nobody voids every hold, as unseen cycles may have.
    fn skip_to(&mut self, epoch: Epoch) {
        let collection = &mut self.collection;
        collection.epoch = epoch;
        collection.take(epoch, Step::Begin).expect("the epoch is current");
        collection.closing = collection.epoch;
        collection.take(collection.epoch, Step::Counted(BTreeSet::new())).expect("the epoch is closing");
        collection.cycle = None;
    }
}

#[cfg(test)]
mod tests {
    use onefold_block::{RecordNumber, Sealed};

    use super::*;
    use crate::{Change, Claim};

    fn recovered(state: &State) -> State {
        state.recovered(Voter::default(), &Random::seeded(1))
    }

    /// Opens the log that holds `key`, and merges it.
    fn reopen(state: &mut State, key: &[u8]) -> Sealed {
        let range = state.ranges.holding(key).unwrap();
        let owner = range.log;
        state.apply(Change::ClaimLog { owner, claim: Claim::Tenure(range.tenure) }).unwrap();
        let (generation, next) = (state.logs[&owner].claimed, RecordNumber(state.number));
        state.apply(Change::SwitchLog { owner, generation, disks: Vec::new() }).unwrap();
        state.apply(Change::Checkpoint { owner, generation, root: None, next }).unwrap();
        Sealed { log: owner, generation, root: None, next }
    }

    fn split(state: &mut State, at: &[u8]) {
        let (whole, halves) = (reopen(state, at), [(NodeId(1), None); 2]);
        state.apply(Change::Ranges(RangeChange::Split { whole, at: at.into(), halves })).unwrap();
    }

    fn two_ranges() -> State {
        let mut state = State::default();
        state.apply(Change::Ranges(RangeChange::Found(NodeId(1)))).unwrap();
        split(&mut state, b"m");
        state
    }

    #[test]
    fn a_recovery_from_a_stale_state_ends_above_all_that_was_used_since() {
        let stale = two_ranges();
        let mut later = stale.clone();
        for _ in 0..1000 {
            reopen(&mut later, b"a");
            later.apply(Change::Collect(later.collection.epoch, Step::Begin)).unwrap();
            later.incarnation += 1;
        }
        let mut state = recovered(&stale);
        assert!(state.incarnation > later.incarnation && state.collection.open > later.collection.epoch);
        assert!(
            state.logs.values().all(|log| log.claimed > later.number) && state.map.version > later.number
        );
        assert!(!state.collection.honours(1, later.collection.open));
        let tenure = stale.ranges.holding(b"a").unwrap().tenure;
        assert!(state.apply(Change::ClaimLog { owner: OwnerId(0), claim: Claim::Tenure(tenure) }).is_err());
    }

    #[test]
    fn a_late_survivor_is_heard_after_two_recoveries_and_brings_what_was_given_up() {
        let stale = two_ranges();
        let mut later = stale.clone();
        let merged = reopen(&mut later, b"a");
        later.losses.gaps.push(b"b".to_vec()..b"c".to_vec());
        (later.losses.accepted, later.losses.pruned) = (1, later.number);

        let first = recovered(&stale);
        let mut state = recovered(&first);
        state.take_in(&first);
        state.take_in(&later);
        assert_eq!((state.logs[&merged.log].first, &state.losses), (merged.next, &later.losses));
    }

    #[test]
    fn a_late_survivor_brings_forward_the_logs_that_were_not_reopened() {
        let (older, mut stale) = (two_ranges(), two_ranges());
        reopen(&mut stale, b"z");
        let mut later = stale.clone();
        reopen(&mut later, b"a");
        reopen(&mut later, b"z");
        let firsts = |state: &State| state.logs.values().map(|log| log.first).collect::<Vec<_>>();

        let mut state = recovered(&stale);
        state.take_in(&older);
        assert_eq!(firsts(&state), firsts(&stale));
        let reopened = reopen(&mut state, b"a");
        state.take_in(&later);
        assert_eq!(firsts(&state), [reopened.next, firsts(&later)[1]]);

        split(&mut later, b"t");
        let mut state = recovered(&stale);
        state.take_in(&later);
        assert_eq!((firsts(&state), state.ranges.iter().count()), (firsts(&later), 3));
        assert!(state.logs.values().all(|log| log.claimed > later.number));
    }
}
