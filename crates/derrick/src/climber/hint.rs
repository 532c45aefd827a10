//! Cheap guesses at what a move would do, which pick the few moves that are worth scoring.

use super::board::{Board, Freedom};
use super::row::{Row, UNIT};
use super::score::Dim;
use super::site::{At, Site};
use crate::{LEADS, Racks};

/// A code, and the most fragments of one group that each disk, node and rack may hold under it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caps {
    pub width: usize,
    pub data: usize,
    pub disks: Vec<usize>,
    pub nodes: Vec<usize>,
    pub rack: usize,
}

/// How many of a row's fragments share a disk, a node and a rack with some disk.
#[derive(Clone, Copy, Default)]
pub struct Company {
    pub disk: usize,
    pub node: usize,
    pub rack: usize,
}

impl Site {
    pub fn company(&self, row: &[At], disk: At) -> Company {
        let (spot, mut company) = (self.spot(disk), Company::default());
        for &other in row {
            company.disk += usize::from(other == disk);
            company.node += usize::from(self.spot(other).node == spot.node);
            company.rack += usize::from(self.spot(other).rack == spot.rack);
        }
        company
    }

    /// The crowding and rack dimensions of one fragment, in their order, as one number.
    pub fn crowding(&self, company: Company) -> i64 {
        let rack = if self.policy == Racks::Spread { company.rack as i64 } else { -(company.rack as i64) };
        ((company.disk as i64) << 24) + ((company.node as i64) << 16) + (rack << 8)
    }
}

impl Caps {
    pub fn weight(&self) -> i64 {
        UNIT / self.data as i64
    }

    pub fn admit(&self, site: &Site, disk: At, company: Company) -> bool {
        company.disk < self.disks[disk as usize]
            && company.node < self.nodes[site.spot(disk).node as usize]
            && company.rack < self.rack
    }
}

/// One fragment of `group` goes from one disk to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Move {
    pub from: At,
    pub to: At,
    /// The change in the group's own dimensions: below zero if the group gains.
    pub hint: i64,
    pub group: usize,
}

impl Board<'_> {
    /// None if the rules forbid it.
    pub(super) fn consider(&self, group: usize, from: At, to: At) -> Option<Move> {
        let (site, aim, row) = (self.site, &self.aims[group], &self.groups[group].row);
        let (source, target) = (site.spot(from), site.spot(to));
        let on_source = row.count(from);
        let is_displaced = on_source > aim.anchor.count(from);
        let may_leave = is_displaced || matches!(self.rules.freedom, Freedom::Within(_));
        if !may_leave || on_source == 0 || from == to || !target.open || aim.bars(to) {
            return None;
        }
        let mut there = site.company(row, to);
        there.node -= usize::from(source.node == target.node);
        there.rack -= usize::from(source.rack == target.rack);
        let moves = i64::from(there.disk >= aim.anchor.count(to)) - i64::from(is_displaced);
        let hint = match self.rules.freedom {
            Freedom::Within(caps) if !caps[aim.caps].admit(site, to, there) => return None,
            Freedom::Homeward if aim.arrivals_left(row) == 0 => return None,
            Freedom::Homeward => moves,
            Freedom::Within(_) | Freedom::Displaced => {
                let Company { disk, node, rack } = site.company(row, from);
                let here = Company { disk: disk - 1, node: node - 1, rack: rack - 1 };
                site.crowding(there) - site.crowding(here) + moves
            }
        };
        Some(Move { from, to, hint, group })
    }

    /// The permitted moves from one disk to another.
    pub(super) fn moves(&self, from: At, to: At) -> impl Iterator<Item = Move> {
        self.held[from as usize].iter().filter_map(move |&group| self.consider(group, from, to))
    }

    /// All moves by which a group gains, sorted.
    pub(super) fn wishes(&self) -> Vec<Move> {
        let mut wishes = Vec::new();
        for (at, (group, aim)) in self.groups.iter().zip(self.aims).enumerate() {
            let is_content =
                [Dim::NodeCrowding, Dim::Racks].iter().all(|&dim| group.terms[dim as usize] == 0);
            let (displaced, missed) = (group.row.beyond(&aim.anchor), aim.anchor.beyond(&group.row));
            let is_free = !is_content && matches!(self.rules.freedom, Freedom::Within(_));
            let sources = if is_free { &group.row } else { &displaced };
            // Only a rack that the group is in already can bring it closer together.
            let only_near =
                self.site.policy == Racks::Together && group.terms[Dim::NodeCrowding as usize] == 0;
            let racks: Row = group.row.iter().map(|&disk| self.site.spot(disk).rack).collect();
            let is_target = |&disk: &At| !only_near || racks.contains(&self.site.spot(disk).rack);
            let targets: Vec<At> =
                if is_content { missed.to_vec() } else { self.site.open().filter(is_target).collect() };
            for &from in sources.iter() {
                let moves = targets.iter().filter_map(|&to| self.consider(at, from, to));
                wishes.extend(moves.filter(|wish| wish.hint < 0));
            }
        }
        wishes.sort_unstable();
        wishes.dedup();
        wishes
    }

    pub(super) fn after(&self, Move { group, from, to, .. }: Move) -> (usize, Row) {
        let mut row = self.groups[group].row;
        if let Some(disk) = row.iter_mut().rfind(|disk| **disk == from) {
            *disk = to;
        }
        (group, row)
    }

    /// Whether the fragments in two positions of a group, `early` before `late`, might do better to swap
    /// roles.
    pub(super) fn might_swap_roles(&self, group: usize, early: usize, late: usize) -> bool {
        let group = &self.groups[group];
        let (giver, taker) = (group.row[early], group.row[late]);
        let parts_leads = early < LEADS && late >= LEADS;
        if matches!(self.rules.freedom, Freedom::Homeward) {
            return parts_leads && group.terms[Dim::LeadMoves as usize] > 0;
        }
        let (from, to) = (self.site.spot(giver), self.site.spot(taker));
        let has_more = |tally: &[i64], from: At, to: At| tally[from as usize] > tally[to as usize] + 1;
        let reads = |disk: At, sign: i64| 2 * self.reads[disk as usize] + sign * group.code.weight();
        let evens_reads = i128::from(reads(giver, -1)) * i128::from(from.scarcity)
            > i128::from(reads(taker, 1)) * i128::from(to.scarcity);
        let evens_leads = group.terms[Dim::LeadCrowding as usize] > 0
            || has_more(&self.node_leads, from.node, to.node)
            || has_more(&self.disk_leads, giver, taker);
        (early < group.code.data && late >= group.code.data && evens_reads)
            || (parts_leads && evens_leads)
            || (early == 0 && has_more(&self.firsts, from.node, to.node))
    }
}
