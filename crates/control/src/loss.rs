//! What is known to be lost beyond repair, and what the operator has given up.
//!
//! Each step of giving up is conditional on the disks that the cluster had when the damage was seen, so a
//! later removal is never accepted with it. What a disk that is merely down may hold never counts as damaged.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use onefold_block::{Address, DiskId, Epoch, Error, OwnerId, Result, RunId, Tenure};
use serde::{Deserialize, Serialize};

use crate::{LogState, State};

/// Beyond this, the closest are joined. That turns more absent keys into errors, and hides none that is there.
const MOST_GAPS: usize = 128;
pub const MOST_SPOILT: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses {
    /// Spans of the map in which a key that is absent may have been lost. They are in order, and apart.
    pub gaps: Vec<Range<Vec<u8>>>,
    /// Counts the times that metadata was given up.
    pub accepted: u64,
    /// The state's number when a tree last gave way. What a later generation of a log wrote is not lost.
    pub pruned: u64,
    /// The root of the marks of the pointer blocks that garbage collection may pass over.
    pub blocks: Option<Address>,
    /// The latest runs found to be beyond repair. They give no dedup hits.
    pub spoilt: VecDeque<RunId>,
    /// The generation of each log that could not be read whole, and whether that is accepted.
    logs: BTreeMap<OwnerId, (u64, bool)>,
    /// Leaving disks that the operator has said are dead, and whether the loss of their data is accepted.
    pub(crate) dead: BTreeMap<DiskId, bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    Runs(Vec<RunId>),
    Log {
        owner: OwnerId,
        generation: u64,
    },
    /// It fails with `Deposed` unless these are still the disks that stay, and what it names is current.
    Accept(BTreeSet<DiskId>, Acceptance),
}

/// No hold keeps the new blocks that these name, so they count only in the `epoch` in which their writing began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Acceptance {
    /// The leaving disks that are down will not come back.
    Disks,
    /// The log may be opened from what is left of it.
    Log(OwnerId),
    /// A range's tree gives way to one without its lost nodes.
    Tree { tenure: Tenure, epoch: Epoch, old: Address, new: Option<Address>, gaps: Vec<Range<Vec<u8>>> },
    /// Ends the acceptance.
    Blocks { epoch: Epoch, root: Option<Address> },
    /// Keys that are absent from the gaps no longer count as lost.
    Forget,
}

impl Losses {
    /// Whether a key from `from` up to but not including `to` may have been lost.
    pub fn reach(&self, from: &[u8], to: &[u8]) -> bool {
        let next = self.gaps.partition_point(|gap| *gap.end <= *from);
        from < to && self.gaps.get(next).is_some_and(|gap| *gap.start < *to)
    }

    pub(crate) fn add_gaps(&mut self, gaps: Vec<Range<Vec<u8>>>) {
        let mut all = [std::mem::take(&mut self.gaps), gaps].concat();
        all.sort_by(|a, b| a.start.cmp(&b.start));
        self.join_gaps(all, |_, before, gap| gap.start <= before.end);

        let mut seams: Vec<usize> = (1..self.gaps.len()).collect();
        seams.sort_by_cached_key(|&at| {
            std::iter::zip(&self.gaps[at - 1].end, &self.gaps[at].start).take_while(|(a, b)| a == b).count()
        });
        let (closest, all) = (BTreeSet::from_iter(seams.iter().skip(MOST_GAPS - 1)), self.gaps.split_off(0));
        self.join_gaps(all, |at, _, _| closest.contains(&at));
    }

    fn join_gaps(
        &mut self,
        sorted: Vec<Range<Vec<u8>>>,
        joins: impl Fn(usize, &Range<Vec<u8>>, &Range<Vec<u8>>) -> bool,
    ) {
        for (at, gap) in sorted.into_iter().enumerate() {
            match self.gaps.last_mut().filter(|before| joins(at, before, &gap)) {
                Some(before) => before.end = gap.end.max(std::mem::take(&mut before.end)),
                None => self.gaps.push(gap),
            }
        }
    }
}

impl State {
    /// Whether nothing waits for the disk any longer: what only such disks hold is damaged, not unavailable.
    pub fn is_gone(&self, disk: DiskId) -> bool {
        !self.disks.contains_key(&disk) || self.losses.dead.contains_key(&disk) && self.is_down(disk)
    }

    /// As its node and the leader have reported.
    pub fn is_down(&self, disk: DiskId) -> bool {
        self.disks.get(&disk).is_none_or(|info| info.problem.is_some() || !self.is_up(info.node))
    }

    pub fn staying_disks(&self) -> BTreeSet<DiskId> {
        self.staying().iter().map(|home| home.disk).collect()
    }

    /// Those of the `disks` that are leaving and down will not come back.
    pub(crate) fn give_up(&mut self, disks: &BTreeSet<DiskId>) {
        self.losses.dead.retain(|disk, _| self.disks.contains_key(disk));
        for &disk in disks {
            if self.is_down(disk) && self.disks.get(&disk).is_some_and(|info| info.leaving) {
                self.losses.dead.entry(disk).or_default();
            }
        }
    }

    /// A disk that comes back all the same is drained like any other.
    pub(crate) fn revive_disks(&mut self) {
        let dead = std::mem::take(&mut self.losses.dead);
        self.losses.dead = dead.into_iter().filter(|&(disk, _)| self.is_down(disk)).collect();
    }

    /// The logs that cannot be read whole, each with whether that is accepted.
    pub fn lost_logs(&self) -> BTreeMap<OwnerId, bool> {
        let lost = |(&owner, log): (&OwnerId, &LogState)| {
            let left = log.disks.iter().filter(|disk| !self.is_gone(**disk)).count();
            let is_minority = !log.disks.is_empty() && left <= log.disks.len() / 2;
            let known = self.losses.logs.get(&owner).filter(|(generation, _)| *generation == log.generation);
            (is_minority || known.is_some()).then_some((owner, known.is_some_and(|known| known.1)))
        };
        self.logs.iter().filter_map(lost).collect()
    }

    pub(crate) fn take_loss(&mut self, loss: Loss) -> Result<()> {
        match loss {
            Loss::Runs(runs) => {
                let spoilt = &mut self.losses.spoilt;
                spoilt.retain(|run| !runs.contains(run));
                spoilt.extend(runs);
                spoilt.drain(..spoilt.len().saturating_sub(MOST_SPOILT));
                self.scrub.suspects_loss = true;
                // As after a restart, every node asks the disks again before it trusts a cached layout.
                self.incarnation += 1;
            }
            Loss::Log { owner, generation } => {
                let known = self.losses.logs.entry(owner).or_default();
                *known = (generation, false).max(*known);
            }
            Loss::Accept(disks, _) if disks != self.staying_disks() => return Err(Error::Deposed),
            Loss::Accept(_, acceptance) => self.accept(acceptance)?,
        }
        Ok(())
    }

    fn accept(&mut self, acceptance: Acceptance) -> Result<()> {
        match acceptance {
            Acceptance::Tree { epoch, .. } | Acceptance::Blocks { epoch, .. }
                if epoch != self.collection.epoch =>
            {
                return Err(Error::Deposed);
            }
            Acceptance::Disks => self.give_up(&self.disks.keys().copied().collect()),
            Acceptance::Log(owner) => {
                self.lost_logs().get(&owner).ok_or(Error::Deposed)?;
                self.losses.logs.insert(owner, (self.logs[&owner].generation, true));
                self.reopen_after_loss(owner);
            }
            Acceptance::Tree { tenure, old, new, gaps, .. } => {
                let (_, range) = self.ranges.find(|range| range.tenure == tenure)?;
                let log = self.logs.get_mut(&range.log).filter(|log| log.root == Some(old));
                log.ok_or(Error::Deposed)?.root = new;
                self.losses.add_gaps(gaps);
                self.losses.pruned = self.number;
                self.reopen_after_loss(range.log);
            }
            Acceptance::Blocks { root, .. } => {
                self.losses.blocks = root;
                self.losses.dead.values_mut().for_each(|is_accepted| *is_accepted = true);
                (self.upkeep.lost_data, self.upkeep.overrun) = (false, false);
            }
            Acceptance::Forget => self.losses.gaps.clear(),
        }
        Ok(())
    }

    /// The first range too, since its owner restores the catalog as it opens.
    fn reopen_after_loss(&mut self, log: OwnerId) {
        self.renew_tenures(|range| range.log == log || range.log == OwnerId(0));
        self.losses.accepted += 1;
    }
}

#[cfg(test)]
mod tests {
    use onefold_block::{Fingerprint, NodeId};

    use super::*;
    use crate::{Change, RangeChange};

    #[test]
    fn gaps_stay_few_and_never_let_go_of_a_lost_key() {
        let (mut losses, mut rng, mut lost) = (Losses::default(), fastrand::Rng::with_seed(0), Vec::new());
        let key = |number: u32| number.to_be_bytes().to_vec();
        for _ in 0..20 {
            let starts: Vec<u32> = (0..20).map(|_| rng.u32(..100_000)).collect();
            losses.add_gaps(starts.iter().map(|&start| key(start)..key(start + 30)).collect());
            lost.extend(starts.iter().flat_map(|&start| start..start + 30));
            assert!(losses.gaps.is_sorted_by(|a, b| a.end < b.start));
        }
        let reached = |number: &u32| losses.reach(&key(*number), &key(number + 1));
        assert_eq!(losses.gaps.len(), MOST_GAPS);
        assert!(lost.iter().all(reached) && (0..100_000).filter(reached).count() < 70_000);
    }

    #[test]
    fn a_tree_is_replaced_only_if_disks_tenure_root_and_epoch_are_as_they_were_seen() {
        let block = |number| Address { run: RunId::default(), number, fingerprint: Fingerprint([0; 32]) };
        let mut state = State::default();
        state.apply(Change::Ranges(RangeChange::Found(NodeId(1)))).unwrap();
        state.logs.get_mut(&OwnerId(0)).unwrap().root = Some(block(1));
        let replace = |disks: &[DiskId], tenure, epoch, old| {
            let tree = Acceptance::Tree { tenure, epoch, old: block(old), new: None, gaps: Vec::new() };
            Change::Loss(Loss::Accept(disks.iter().copied().collect(), tree))
        };
        let (before, tenure) = (state.clone(), state.ranges.holding(b"").unwrap().tenure);
        for stale in [
            replace(&[DiskId(1)], tenure, Epoch(0), 1),
            replace(&[], Tenure(99), Epoch(0), 1),
            replace(&[], tenure, Epoch(1), 1),
            replace(&[], tenure, Epoch(0), 2),
        ] {
            assert_eq!((state.apply(stale), &state), (Err(Error::Deposed), &before));
        }
        state.apply(replace(&[], tenure, Epoch(0), 1)).unwrap();
        assert!(state.logs[&OwnerId(0)].root.is_none() && state.ranges.holding(b"").unwrap().tenure > tenure);
    }
}
