//! The stages that even out the disks: relocations and pushes from fuller disks to emptier ones.

use std::collections::BTreeSet;

use super::board::Board;
use super::hint::Move;
use super::site::At;

impl Board<'_> {
    /// Whether a disk is overfull, and how full it is, halfway through gaining (1) or losing (-1) a fragment.
    fn pressure(&self, disk: At, sign: i64) -> (bool, i128) {
        let weight = self.grain;
        let load = self.loads[disk as usize];
        let is_over = load + sign.max(0) * weight > self.room[disk as usize];
        (is_over, i128::from(2 * load + sign * weight) * i128::from(self.site.spot(disk).scarcity))
    }

    /// Always from the fullest disk to the emptiest that will take something, so that little moves twice.
    pub(super) fn relocate(&mut self) -> bool {
        let entry = |board: &Self, disk: At, sign: i64| (board.pressure(disk, sign), disk);
        let mut givers: BTreeSet<_> = (0..self.held.len() as At).map(|disk| entry(self, disk, -1)).collect();
        let mut takers: BTreeSet<_> = self.site.open().map(|disk| entry(self, disk, 1)).collect();
        let mut has_moved = false;
        while let Some((pressure, from)) = givers.pop_last() {
            let as_taker = entry(self, from, 1);
            let relieves = |&&(_, to): &&(_, At)| {
                let mut moves: Vec<Move> = self.moves(from, to).collect();
                moves.sort_by_key(|step| step.hint);
                moves.into_iter().any(|step| self.chain([step]))
            };
            // A move that changes a code leaves other disks out of order, until the next sweep.
            if let Some(&taker) = takers.range(..(pressure, 0)).find(relieves) {
                has_moved = true;
                takers.remove(&taker);
                takers.insert(entry(self, taker.1, 1));
                givers.insert(entry(self, from, -1));
                if takers.remove(&as_taker) {
                    takers.insert(entry(self, from, 1));
                }
            }
        }
        has_moved
    }

    pub(super) fn push(&mut self, looks: &mut usize) -> bool {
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
}
