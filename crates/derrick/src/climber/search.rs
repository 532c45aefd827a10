//! The climb: relocations, swaps, pushes and 3-cycles, each tried only where it can help.
//!
//! It ends because every change that is kept lowers the score.

use std::collections::BTreeSet;

use super::board::Board;
use super::hint::Move;
use super::row::Row;
use super::score::Dim;
use super::site::At;

#[derive(Clone, Copy)]
pub enum Stage {
    /// Relocations from full disks to empty ones.
    Level,
    /// The same by way of a third disk.
    Push,
    /// Moves by which a group gains, with those that make room for them: chains of up to this many.
    Trade(usize),
    /// Several fragments of one group at once, towards its anchor. This is how a code gets wider or narrower.
    Reshape,
    /// Swaps within a group, which change roles and move no data.
    Reorder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Pushes and 3-cycles get a number of looks in proportion to the cluster's size.
    Bounded,
    Exhaustive,
}

const LOOKS_PER_GROUP: usize = 2000;

impl Board<'_> {
    /// Goes back to the first stage whenever a later one has changed something. True if any did.
    pub fn climb(&mut self, stages: &[Stage], effort: Effort) -> bool {
        let mut looks = match effort {
            Effort::Bounded => LOOKS_PER_GROUP * self.groups.len(),
            Effort::Exhaustive => usize::MAX,
        };
        let mut has_climbed = false;
        while stages.iter().any(|&stage| match stage {
            Stage::Level => self.relocate(),
            Stage::Push => self.push(&mut looks),
            Stage::Trade(length) => self.trade(length, effort, &mut looks),
            Stage::Reshape => self.reshape(),
            Stage::Reorder => self.reorder(),
        }) {
            has_climbed = true;
        }
        has_climbed
    }

    fn chain<const N: usize>(&mut self, moves: [Move; N]) -> bool {
        let is_possible = |at: usize| {
            let Move { group, from, to, .. } = moves[at];
            moves[..at].iter().all(|earlier| earlier.group != group)
                && self.consider(group, from, to).is_some()
        };
        (0..N).all(is_possible) && self.attempt(&moves.map(|step| self.after(step)))
    }

    /// Whether a disk is overfull, and how full it is, halfway through gaining (1) or losing (-1) a fragment.
    fn pressure(&self, disk: At, sign: i64) -> (bool, i128) {
        let weight = self.grain;
        let load = self.loads[disk as usize];
        let is_over = load + sign.max(0) * weight > self.room[disk as usize];
        (is_over, i128::from(2 * load + sign * weight) * i128::from(self.site.spot(disk).scarcity))
    }

    fn relocate(&mut self) -> bool {
        let mut givers: Vec<At> = (0..self.held.len() as At).collect();
        let mut takers: Vec<At> = self.site.open().collect();
        takers.sort_by_key(|&disk| self.pressure(disk, 1));
        givers.sort_by_key(|&disk| self.pressure(disk, -1));
        let mut has_moved = false;
        while let Some(&from) = givers.last() {
            let pressure = self.pressure(from, -1);
            let useful = takers.partition_point(|&to| self.pressure(to, 1) < pressure);
            let relieves = |&to: &At| {
                let mut moves: Vec<Move> = self.moves(from, to).collect();
                moves.sort_by_key(|step| step.hint);
                moves.into_iter().any(|step| self.chain([step]))
            };
            if takers[..useful].iter().any(relieves) {
                has_moved = true;
                takers.sort_by_key(|&disk| self.pressure(disk, 1));
                givers.sort_by_key(|&disk| self.pressure(disk, -1));
            } else {
                givers.pop();
            }
        }
        has_moved
    }

    fn push(&mut self, looks: &mut usize) -> bool {
        let disks = 0..self.held.len() as At;
        let mut takers: Vec<At> = self.site.open().collect();
        takers.sort_by_key(|&disk| self.pressure(disk, 1));
        let mut has_moved = false;
        for to in takers {
            let is_giver = |board: &Self, from| board.pressure(from, -1) > board.pressure(to, 1);
            let givers: Vec<At> = disks.clone().filter(|&from| is_giver(self, from)).collect();
            for via in disks.clone().filter(|_| !givers.is_empty()) {
                let Some(second) = self.best(via, to, &[], looks) else { continue };
                has_moved |= givers.iter().any(|&from| {
                    let first = is_giver(self, from).then(|| self.best(from, via, &[second.group], looks));
                    first.flatten().is_some_and(|first| self.chain([first, second]))
                });
            }
        }
        has_moved
    }

    fn best(&self, from: At, to: At, except: &[usize], looks: &mut usize) -> Option<Move> {
        *looks = looks.checked_sub(self.held[from as usize].len())?;
        self.moves(from, to).filter(|step| !except.contains(&step.group)).min_by_key(|step| step.hint)
    }

    fn trade(&mut self, length: usize, effort: Effort, looks: &mut usize) -> bool {
        let wishes = self.wishes();
        // Where one group has found no partner, another with the same wish is unlikely to.
        let mut failed = BTreeSet::new();
        let mut has_moved = false;
        for wish in &wishes {
            let is_hopeless =
                length > 1 && effort == Effort::Bounded && failed.contains(&(wish.from, wish.to));
            let current = (!is_hopeless).then(|| self.consider(wish.group, wish.from, wish.to)).flatten();
            let Some(first) = current.filter(|first| first.hint < 0) else { continue };
            let is_granted = match length {
                1 => self.chain([first]),
                2 => self.swap(first),
                _ => self.cycle(first, &wishes, effort, looks),
            };
            has_moved |= is_granted;
            if !is_granted && length > 1 {
                failed.insert((wish.from, wish.to));
            }
        }
        has_moved
    }

    fn swap(&mut self, first: Move) -> bool {
        let mut back: Vec<Move> =
            self.moves(first.to, first.from).filter(|second| first.hint + second.hint < 0).collect();
        back.sort_by_key(|second| second.hint);
        back.into_iter().any(|second| self.chain([first, second]))
    }

    /// Another wish makes room for `first`: as a push, or with a third move that closes the cycle.
    fn cycle(&mut self, first: Move, wishes: &[Move], effort: Effort, looks: &mut usize) -> bool {
        let onward = &wishes[wishes.partition_point(|wish| wish.from < first.to)..];
        let onward = &onward[..onward.partition_point(|wish| wish.from == first.to)];
        let each = if effort == Effort::Bounded { 1 } else { usize::MAX };
        let to_each_disk = onward.chunk_by(|a, b| a.to == b.to);
        let mut seconds =
            to_each_disk.flat_map(|same| same.iter().filter(|w| w.group != first.group).take(each));
        seconds.any(|&second| {
            let third = self.best(second.to, first.from, &[first.group, second.group], looks);
            let third = third.filter(|third| first.hint + second.hint + third.hint < 0);
            *looks > self.groups.len()
                && (self.chain([first, second])
                    || third.is_some_and(|third| self.chain([first, second, third])))
        })
    }

    fn reshape(&mut self) -> bool {
        let mut has_moved = false;
        for group in 0..self.groups.len() {
            let (row, aim) = (self.groups[group].row, &self.aims[group]);
            let (leaving, coming) = (row.beyond(&aim.anchor), aim.anchor.beyond(&row));
            let most = aim.arrivals_left(&row).min(coming.len());
            if self.groups[group].terms[Dim::Moves as usize] == 0 {
                continue;
            }
            // Leads leave last, since only one of them may.
            let reshaped = |arrivals: u32, departures: usize| {
                let mut kept = row;
                leaving.iter().rev().take(departures).for_each(|&disk| kept.remove(disk));
                let arriving = (0..coming.len()).filter(|at| arrivals >> at & 1 == 1).map(|at| coming[at]);
                kept.iter().copied().chain(arriving).collect::<Row>().aligned(&row)
            };
            let sets = (0..=most as u32)
                .rev()
                .flat_map(|n| (0..1 << coming.len()).filter(move |set: &u32| set.count_ones() == n));
            let mut choices =
                sets.flat_map(|set| (0..=leaving.len()).rev().map(move |departures| (set, departures)));
            has_moved |= choices.any(|(set, departures)| self.attempt(&[(group, reshaped(set, departures))]));
        }
        has_moved
    }

    fn reorder(&mut self) -> bool {
        let mut has_moved = false;
        for group in 0..self.groups.len() {
            let len = self.groups[group].row.len();
            for (early, late) in (0..len).flat_map(|early| (early + 1..len).map(move |late| (early, late))) {
                if self.might_swap_roles(group, early, late) {
                    let mut row = self.groups[group].row;
                    row.swap(early, late);
                    has_moved |= self.attempt(&[(group, row)]);
                }
            }
        }
        has_moved
    }
}
