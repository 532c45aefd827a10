//! Where CentrBal's climb starts when the layout it has will not do.

use std::cmp::Reverse;

use crate::climber::{Aim, At, Caps, Floor, Level, Row, Site};
use crate::{COMPONENTS, Racks};

/// Rows of the width and within the caps that each group is to have: what may stay of its anchor, and then
/// the emptiest disks.
pub fn seed(site: &Site, caps: &[Caps], aims: &[Aim], level: Level) -> Vec<Row> {
    let mut loads = vec![0; site.disks.len()];
    for aim in aims {
        aim.anchor.iter().for_each(|&disk| loads[disk as usize] += caps[aim.caps].weight());
    }
    let mut seed = Seed { site, loads, room: site.room(level), disks: site.open().collect() };
    let kept: Vec<Row> = aims.iter().map(|aim| seed.keep(aim, &caps[aim.caps])).collect();
    let fill = |(group, (row, aim)): (usize, (Row, &Aim))| seed.fill(group, row, aim, &caps[aim.caps]);
    kept.into_iter().zip(aims).enumerate().map(fill).collect()
}

/// Caps on racks can leave a group too few nodes or disks for its floor. Such a group is spread as widely as
/// a group can be, which meets any floor, whatever that does to capacity.
pub fn secure(site: &Site, floor: Floor, rows: &mut [Row]) {
    let floor = Floor { rack: false, ..floor };
    for (group, row) in
        rows.iter_mut().enumerate().filter(|(_, row)| Floor::of(site, row).least(floor) != floor)
    {
        let mut wide = Row::default();
        for _ in 0..COMPONENTS {
            let rank = |&disk: &At| {
                (site.crowding(site.company(&wide, disk)), !row.contains(&disk), scatter(group, disk))
            };
            site.open().min_by_key(rank).into_iter().for_each(|disk| wide.push(disk));
        }
        *row = site.trim(wide);
    }
}

struct Seed<'a> {
    site: &'a Site,
    loads: Vec<i64>,
    room: Vec<i64>,
    disks: Vec<At>,
}

impl Seed<'_> {
    fn keep(&mut self, aim: &Aim, caps: &Caps) -> Row {
        let (mut anchor, mut row) = (aim.anchor, Row::default());
        anchor.sort_by_key(|&disk| self.fullness(disk, caps));
        for &disk in anchor.iter() {
            if row.len() < caps.width && self.admits(aim, caps, &row, disk) {
                row.push(disk);
            } else {
                self.loads[disk as usize] -= caps.weight();
            }
        }
        row
    }

    fn fill(&mut self, group: usize, mut row: Row, aim: &Aim, caps: &Caps) -> Row {
        let mut disks = std::mem::take(&mut self.disks);
        if row.len() < caps.width {
            // Ties fall differently for each group, so that a disk shares its groups with many others.
            disks.sort_by_cached_key(|&disk| (self.fullness(disk, caps), scatter(group, disk)));
        }
        while row.len() < caps.width {
            let is_together = self.site.policy == Racks::Together && self.site.racks > 1;
            let rank = |&disk: &At| {
                let company = self.site.company(&row, disk);
                (
                    self.fullness(disk, caps).0,
                    company.disk,
                    Reverse(if is_together { company.rack } else { 0 }),
                )
            };
            let admits = |&disk: &At| self.admits(aim, caps, &row, disk);
            let rack = row.first().filter(|_| is_together).map(|&first| self.site.spot(first).rack);
            let near = disks.iter().copied().filter(|&disk| Some(self.site.spot(disk).rack) == rack);
            let emptiest = disks.iter().copied().filter(admits).take(caps.width);
            let disk =
                emptiest.chain(near.filter(admits).take(caps.width)).min_by_key(rank).unwrap_or(disks[0]);
            self.loads[disk as usize] += caps.weight();
            row.push(disk);
        }
        self.disks = disks;
        row.aligned(&aim.anchor)
    }

    /// Whether one more fragment is too much for the disk, and how full it is.
    fn fullness(&self, disk: At, caps: &Caps) -> (bool, i128) {
        let load = self.loads[disk as usize];
        let fullness = i128::from(2 * load + caps.weight()) * i128::from(self.site.spot(disk).scarcity);
        (load + caps.weight() > self.room[disk as usize], fullness)
    }

    fn admits(&self, aim: &Aim, caps: &Caps, row: &Row, disk: At) -> bool {
        let company = self.site.company(row, disk);
        // The last places are kept for the nodes and disks that the floor still needs.
        let leaves_room = |company: usize, floor: usize, id: &dyn Fn(At) -> At| {
            let is_first = |&at: &usize| row[..at].iter().all(|&earlier| id(earlier) != id(row[at]));
            company == 0 || (0..row.len()).filter(is_first).count() + caps.width - row.len() > 2 * floor
        };
        self.site.spot(disk).open
            && !aim.bars(disk)
            && caps.admit(self.site, disk, company)
            && leaves_room(company.node, aim.floor.nodes, &|disk| self.site.spot(disk).node)
            && leaves_room(company.disk, aim.floor.disks, &|disk| disk)
    }
}

fn scatter(group: usize, disk: At) -> u64 {
    let mixed = ((group as u64) << 32 | u64::from(disk)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
