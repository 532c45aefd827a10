//! The climb, and the stages that serve single groups: swaps, pushes and 3-cycles, tried only where they can
//! help.
//!
//! It ends because every change that is kept lowers the score.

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
    /// Swaps, pushes and 3-cycles get a number of looks at fragments in proportion to the cluster's size.
    Bounded,
    Exhaustive,
}

const SWAP_LOOKS_PER_GROUP: usize = 20_000;
const CHAIN_LOOKS_PER_GROUP: usize = 2000;

impl Board<'_> {
    /// Goes back to the first stage whenever a later one has changed something. True if any did.
    pub fn climb(&mut self, stages: &[Stage], effort: Effort) -> bool {
        let [mut swap_looks, mut looks] =
            [SWAP_LOOKS_PER_GROUP, CHAIN_LOOKS_PER_GROUP].map(|each| match effort {
                Effort::Bounded => each * self.groups.len(),
                Effort::Exhaustive => usize::MAX,
            });
        let mut has_climbed = false;
        while stages.iter().any(|&stage| match stage {
            Stage::Level => self.relocate(),
            Stage::Push => self.push(&mut looks),
            Stage::Trade(2) => self.trade(2, effort, &mut swap_looks),
            Stage::Trade(length) => self.trade(length, effort, &mut looks),
            Stage::Reshape => self.reshape(),
            Stage::Reorder => self.reorder(),
        }) {
            has_climbed = true;
        }
        has_climbed
    }

    pub(super) fn chain<const N: usize>(&mut self, moves: [Move; N]) -> bool {
        let is_possible = |at: usize| {
            let Move { group, from, to, .. } = moves[at];
            moves[..at].iter().all(|earlier| earlier.group != group)
                && self.consider(group, from, to).is_some()
        };
        (0..N).all(is_possible) && self.attempt(&moves.map(|step| self.after(step)))
    }

    pub(super) fn best(&self, from: At, to: At, except: &[usize], looks: &mut usize) -> Option<Move> {
        *looks = looks.saturating_sub(self.held[from as usize].len());
        if *looks == 0 {
            return None;
        }
        self.moves(from, to).filter(|step| !except.contains(&step.group)).min_by_key(|step| step.hint)
    }

    fn trade(&mut self, length: usize, effort: Effort, looks: &mut usize) -> bool {
        let is_spent = |looks: usize| length > 1 && looks == 0;
        let wishes = if is_spent(*looks) { Vec::new() } else { self.wishes() };
        // Where one group has found no partner, another with the same wish is unlikely to.
        let mut failed = None;
        let mut has_moved = false;
        for wish in &wishes {
            let is_hopeless =
                is_spent(*looks) || (effort == Effort::Bounded && failed == Some((wish.from, wish.to)));
            let current = (!is_hopeless).then(|| self.consider(wish.group, wish.from, wish.to)).flatten();
            let Some(first) = current.filter(|first| first.hint < 0) else { continue };
            let is_granted = match length {
                1 => self.chain([first]),
                2 => self.swap(first, looks),
                _ => self.cycle(first, &wishes, effort, looks),
            };
            has_moved |= is_granted;
            if !is_granted && length > 1 {
                failed = Some((wish.from, wish.to));
            }
        }
        has_moved
    }

    fn swap(&mut self, first: Move, looks: &mut usize) -> bool {
        *looks = looks.saturating_sub(self.held[first.to as usize].len());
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
            *looks > 0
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
