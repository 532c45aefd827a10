//! An arrangement and its score, which is kept up to date: changing a row costs that row's terms and those of
//! the disks it touches, whatever the size of the cluster. A change is kept only if the score falls.

use super::hint::Caps;
use super::row::{Code, Row};
use super::score::{DIMS, Dim, Floor, GROUP_DIMS};
use super::site::{At, Level, Site};
use crate::{COMPONENTS, LEADS};

/// What is asked of one group.
#[derive(Clone, Copy, Default)]
pub struct Aim {
    /// Where it should be, other things being equal.
    pub anchor: Row,
    /// Where its fragments are.
    pub origin: Row,
    pub floor: Floor,
    /// Which of the caps apply.
    pub caps: usize,
    /// The data and parity counts to keep.
    pub code: Option<(usize, usize)>,
    /// The first and last of some disks to stay off.
    pub barred: Option<(At, At)>,
}

impl Aim {
    pub fn bars(&self, disk: At) -> bool {
        self.barred.is_some_and(|(first, last)| (first..=last).contains(&disk))
    }
}

/// Which fragments may move, and where.
#[derive(Clone, Copy)]
pub enum Freedom<'a> {
    Within(&'a [Caps]),
    /// Those away from their anchor, with regard only to getting there.
    Homeward,
    /// Those away from their anchor, anywhere.
    Displaced,
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The dimensions, weightiest first.
    pub order: &'a [Dim],
    pub freedom: Freedom<'a>,
    pub level: Level,
    /// Weigh every entry as a fragment of the code that its caps name, whatever its row's real code.
    /// All then weigh the same, which is what lets relocations and pushes reach the optimum.
    pub is_nominal: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub row: Row,
    pub code: Code,
    pub terms: [u8; GROUP_DIMS],
    shares: [Share; COMPONENTS],
}

/// What one entry of a row puts on its disk.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Share {
    disk: At,
    load: i32,
    reads: i32,
}

#[derive(Clone)]
pub struct Board<'a> {
    pub(super) site: &'a Site,
    pub(super) rules: Rules<'a>,
    pub(super) aims: &'a [Aim],
    pub(super) groups: Vec<Group>,
    /// The group of each entry on each disk.
    pub(super) held: Vec<Vec<usize>>,
    pub(super) room: Vec<i64>,
    pub(super) loads: Vec<i64>,
    pub(super) reads: Vec<i64>,
    pub(super) disk_leads: Vec<i64>,
    pub(super) node_leads: Vec<i64>,
    pub(super) firsts: Vec<i64>,
    /// The weight of the smallest fragment at the start.
    pub(super) grain: i64,
    score: [i128; DIMS],
}

impl<'a> Board<'a> {
    pub fn new(site: &'a Site, rules: Rules<'a>, aims: &'a [Aim], rows: &[Row]) -> Self {
        let (by_disk, by_node) = (vec![0; site.disks.len()], vec![0; site.nodes]);
        let mut board = Self {
            site,
            rules,
            aims,
            groups: vec![Group::default(); rows.len()],
            held: vec![Vec::new(); site.disks.len()],
            room: site.room(rules.level),
            loads: by_disk.clone(),
            reads: by_disk.clone(),
            disk_leads: by_disk,
            node_leads: by_node.clone(),
            firsts: by_node,
            grain: 0,
            score: [0; DIMS],
        };
        for (group, row) in rows.iter().enumerate() {
            board.put(group, board.weigh(group, *row));
            row.iter().for_each(|&disk| board.held[disk as usize].push(group));
        }
        let weights = board.groups.iter().map(|group| i64::from(group.shares[0].load));
        board.grain = weights.filter(|&weight| weight > 0).min().unwrap_or(0);
        board
    }

    pub fn rows(&self) -> Vec<Row> {
        self.groups.iter().map(|group| group.row).collect()
    }

    pub fn is_free_of(&self, dim: Dim) -> bool {
        self.score[dim as usize] == 0
    }

    pub fn level(&self) -> Level {
        self.site.level(&self.loads)
    }

    /// Gives up to three different groups new rows, if that lowers the score.
    pub(super) fn attempt(&mut self, changes: &[(usize, Row)]) -> bool {
        let score = self.score;
        let mut before = [None; 3];
        for (before, &(group, row)) in before.iter_mut().zip(changes) {
            *before = Some(self.put(group, self.weigh(group, row)));
        }
        let mut changed = self.rules.order.iter().map(|&dim| self.score[dim as usize] - score[dim as usize]);
        let is_better = changed.find(|&change| change != 0).is_some_and(|change| change < 0);
        for (before, &(group, row)) in before.into_iter().flatten().zip(changes) {
            if is_better {
                for &disk in before.row.beyond(&row).iter() {
                    let held = &mut self.held[disk as usize];
                    held.iter().position(|&other| other == group).map(|at| held.swap_remove(at));
                }
                row.beyond(&before.row).iter().for_each(|&disk| self.held[disk as usize].push(group));
            } else {
                self.put(group, before);
            }
        }
        is_better
    }

    fn weigh(&self, group: usize, row: Row) -> Group {
        let code = Code::of(self.site, &row);
        let mut weighed = Group { row, code, ..Group::default() };
        for &dim in self.rules.order.iter().filter(|&&dim| (dim as usize) < GROUP_DIMS) {
            weighed.terms[dim as usize] = dim.of_group(self.site, &self.aims[group], &row, &code) as u8;
        }
        let weight = match self.rules.freedom {
            Freedom::Within(caps) if self.rules.is_nominal => caps[self.aims[group].caps].weight(),
            _ => code.weight(),
        } as i32;
        let used = (0..row.len()).filter(|&at| self.rules.is_nominal || code.uses(at));
        for (fragment, at) in used.enumerate() {
            let reads = if fragment < code.data { weight } else { 0 };
            weighed.shares[at] = Share { disk: row[at], load: weight, reads };
        }
        weighed
    }

    fn put(&mut self, group: usize, new: Group) -> Group {
        let old = std::mem::replace(&mut self.groups[group], new);
        for (score, (new, old)) in self.score.iter_mut().zip(new.terms.iter().zip(old.terms)) {
            *score += i128::from(*new) - i128::from(old);
        }
        for (at, (old, new)) in old.shares.into_iter().zip(new.shares).enumerate() {
            if old != new {
                self.count(at, old, -1);
                self.count(at, new, 1);
            }
        }
        old
    }

    fn count(&mut self, position: usize, share: Share, sign: i64) {
        if share.load == 0 {
            return;
        }
        let (disk, spot) = (share.disk as usize, self.site.spot(share.disk));
        let (load, node) = (sign * i64::from(share.load), spot.node as usize);
        let over = |load: i64| (load - self.room[disk]).max(0);
        self.score[Dim::Overfull as usize] +=
            i128::from(over(self.loads[disk] + load) - over(self.loads[disk]));
        let mut add_squared = |dim: Dim, tally: &mut i64, change: i64, scale: i64| {
            self.score[dim as usize] += i128::from(change * (2 * *tally + change)) * i128::from(scale);
            *tally += change;
        };
        add_squared(Dim::Unevenness, &mut self.loads[disk], load, spot.scarcity);
        add_squared(Dim::Reads, &mut self.reads[disk], sign * i64::from(share.reads), spot.scarcity);
        if position < LEADS {
            add_squared(Dim::DiskLeads, &mut self.disk_leads[disk], sign, 1);
            add_squared(Dim::NodeLeads, &mut self.node_leads[node], sign, 1);
        }
        if position == 0 {
            add_squared(Dim::Firsts, &mut self.firsts[node], sign, 1);
        }
    }
}
