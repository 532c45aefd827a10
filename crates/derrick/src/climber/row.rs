//! One group as the climber sees it, and its code: the twin of `plan` for data runs, which allocates nothing.

use std::ops::{Deref, DerefMut};

use super::site::{At, Site};
use crate::{COMPONENTS, LEADS};

/// Every possible number of data fragments divides this.
pub const UNIT: i64 = 27_720;

/// The disks of a group's fragments, data first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    len: usize,
    disks: [At; COMPONENTS],
}

impl Row {
    pub fn push(&mut self, disk: At) {
        self.disks[self.len] = disk;
        self.len += 1;
    }

    /// Takes out the last fragment on `disk`. The row's last one fills the gap.
    pub fn remove(&mut self, disk: At) {
        if let Some(at) = self.iter().rposition(|&other| other == disk) {
            self.len -= 1;
            self.disks[at] = self.disks[self.len];
        }
    }

    pub fn count(&self, disk: At) -> usize {
        self.iter().filter(|&&other| other == disk).count()
    }

    /// The fragments that `other` has no counterpart of.
    pub fn beyond(&self, other: &Row) -> Row {
        let is_beyond = |&at: &usize| {
            self[..at].iter().filter(|&&disk| disk == self[at]).count() >= other.count(self[at])
        };
        (0..self.len).filter(is_beyond).map(|at| self[at]).collect()
    }

    pub fn leads(&self) -> Row {
        Row { len: self.len.min(LEADS), ..*self }
    }

    /// The same fragments, each in the position that its disk has in `model` where there is one.
    pub fn aligned(&self, model: &Row) -> Row {
        let model = Row { len: model.len.min(self.len), ..*model };
        let (mut unused, others) = (*self, self.beyond(&model));
        let mut others = others.iter().copied();
        let pick = |at: usize| match model.get(at) {
            Some(&disk) if unused.contains(&disk) => {
                unused.remove(disk);
                Some(disk)
            }
            _ => others.next(),
        };
        (0..self.len).filter_map(pick).collect()
    }
}

impl Deref for Row {
    type Target = [At];

    fn deref(&self) -> &[At] {
        &self.disks[..self.len]
    }
}

impl DerefMut for Row {
    fn deref_mut(&mut self) -> &mut [At] {
        &mut self.disks[..self.len]
    }
}

impl FromIterator<At> for Row {
    fn from_iter<I: IntoIterator<Item = At>>(disks: I) -> Self {
        let mut row = Row::default();
        disks.into_iter().take(COMPONENTS).for_each(|disk| row.push(disk));
        row
    }
}

/// Entry n is the number of disks, or of nodes, that hold more than n fragments.
#[derive(Clone, Copy, Default)]
pub struct Tiers(pub [u8; COMPONENTS]);

impl Tiers {
    pub fn worst_loss(&self, failures: usize) -> usize {
        let failures = failures.min(COMPONENTS) as u8;
        self.0.iter().map(|&tier| tier.min(failures)).sum::<u8>().into()
    }

    pub fn distinct(&self) -> usize {
        self.0[0].into()
    }

    fn highest(&self) -> u8 {
        self.0.iter().filter(|&&tier| tier > 0).count() as u8
    }
}

#[derive(Clone, Copy, Default)]
pub struct Code {
    /// A bit for each entry of the row that holds a fragment.
    pub used: u16,
    pub data: usize,
    pub parity: usize,
    /// The parity that node failures alone call for.
    pub node_loss: usize,
    pub by_disk: Tiers,
    pub by_node: Tiers,
}

impl Code {
    pub fn of(site: &Site, row: &Row) -> Self {
        let nodes: Row = row.iter().map(|&disk| site.spot(disk).node).collect();
        let first = |ids: &Row, at: usize| ids.iter().position(|&id| id == ids[at]).unwrap_or(at);
        let mut firsts = [(0, 0); COMPONENTS];
        (0..row.len()).for_each(|at| firsts[at] = (first(row, at), first(&nodes, at)));
        let capped = |disk_cap: u8, node_cap: u8| {
            let (mut code, mut on_disk, mut on_node) = (Code::default(), [0; COMPONENTS], [0; COMPONENTS]);
            for (at, &(disk, node)) in firsts[..row.len()].iter().enumerate() {
                if on_disk[disk] < disk_cap && on_node[node] < node_cap {
                    code.used |= 1 << at;
                    code.by_disk.0[usize::from(on_disk[disk])] += 1;
                    code.by_node.0[usize::from(on_node[node])] += 1;
                    on_disk[disk] += 1;
                    on_node[node] += 1;
                }
            }
            code
        };
        let all = capped(u8::MAX, u8::MAX);
        let failures = |tiers: Tiers| site.asked.min(tiers.distinct() / 2);
        let (disk_failures, node_failures) = (failures(all.by_disk), failures(all.by_node));
        let coded = |code: Code| {
            let node_loss = code.by_node.worst_loss(node_failures);
            let parity = node_loss.max(code.by_disk.worst_loss(disk_failures));
            Code { data: code.used.count_ones() as usize - parity, parity, node_loss, ..code }
        };
        let all = coded(all);
        let most_on_node = all.by_node.highest();
        let least_on_node = if node_failures > 0 { 1 } else { most_on_node };
        if most_on_node <= 1 {
            return all;
        }
        // No part of a row has more data fragments than the whole, so the search is for the shortest with as
        // many.
        let shortest = |disk_cap| {
            let narrower = (least_on_node..=most_on_node).rev().map(|cap| coded(capped(disk_cap, cap)));
            narrower.take_while(|code| code.data == all.data).last()
        };
        (1..=all.by_disk.highest()).filter_map(shortest).min_by_key(|code| code.parity).unwrap_or(all)
    }

    pub fn uses(&self, at: usize) -> bool {
        self.used >> at & 1 == 1
    }

    /// The size of one fragment, in 1/`UNIT` of the run's.
    pub fn weight(&self) -> i64 {
        UNIT / self.data.max(1) as i64
    }

    pub fn fragments_unreduced(&self, row: &Row) -> impl Iterator<Item = At> {
        row.iter().enumerate().filter(|&(at, _)| self.uses(at)).map(|(_, &disk)| disk)
    }

    /// The used entries in lowest terms, as `plan` gives them.
    pub fn fragments(&self, row: &Row) -> Row {
        let used: Row = self.fragments_unreduced(row).collect();
        let divides = |&n: &usize| used.iter().all(|&disk| used.count(disk).is_multiple_of(n));
        let divisor = (2..=self.by_disk.highest().into()).rfind(divides).unwrap_or(1);
        let mut kept = Row::default();
        for &disk in used.iter() {
            if divisor == 1 || kept.count(disk) < used.count(disk) / divisor {
                kept.push(disk);
            }
        }
        kept
    }
}
