//! The code for a whole cluster, and the caps on disks, nodes and racks under which every group has it.
//!
//! Moving one fragment at a time cannot find the best code, since most steps between two codes lose capacity.
//! So each set of caps is weighed by counting alone: fragments go one by one to the disk that is then least
//! full. Counts within nested caps can always be dealt out to the groups, so the climber can reach that level.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::climber::{At, Caps, Floor, Level, Site, UNIT};
use crate::{COMPONENTS, Racks};

/// A new width recodes every run, which a gain of less than this many percent is not worth.
const KEEP_WIDTH_WITHIN: u128 = 2;
/// Four equal disks that survive two failures hold 75% of what they would surviving one.
const EXTRA_FAILURE_KEEPS: u128 = 73;

#[derive(Clone)]
pub struct Shape {
    pub width: usize,
    pub data: usize,
    pub floor: Floor,
    pub caps: Caps,
    pub level: Level,
    /// How many groups stay off each node. No group stays off two.
    pub absences: Vec<usize>,
    /// The caps alone put every group on enough nodes and disks for its floor.
    is_certain: bool,
}

struct Search<'a> {
    site: &'a Site,
    groups: usize,
    node_sizes: Vec<u128>,
    nodes: usize,
    disks: usize,
    /// The width that most groups have now.
    usual: usize,
}

/// None if no disk is open.
pub fn choose(site: &Site, groups: usize, usual: usize) -> Option<Shape> {
    let mut node_sizes = vec![0; site.nodes];
    site.open()
        .map(|disk| site.spot(disk))
        .for_each(|spot| node_sizes[spot.node as usize] += u128::from(spot.size));
    let (nodes, disks) = (node_sizes.iter().filter(|&&size| size > 0).count(), site.open().count());
    let search = Search { site, groups, node_sizes, nodes, disks, usual };
    let half = |count: usize| site.asked.min(count.min(COMPONENTS) / 2);
    // Two are a mirror, although no majority outlives one of them.
    let minority = |count: usize| half(count).min((count.saturating_sub(1) / 2).max(1));
    let best = |rack: bool| {
        let most = Floor { nodes: half(nodes), disks: half(disks), rack };
        let least = Floor { nodes: minority(nodes), disks: minority(disks), rack };
        let strong = search.best(most);
        let weak = if least == most { None } else { search.best(least) };
        match (strong, weak) {
            (Some(strong), Some(weak)) if strong.level.0 * 100 < weak.level.0 * EXTRA_FAILURE_KEEPS => {
                Some(weak)
            }
            (strong, weak) => strong.or(weak),
        }
    };
    (site.policy == Racks::Spread).then(|| best(true)).flatten().or_else(|| best(false))
}

impl Search<'_> {
    fn best(&self, floor: Floor) -> Option<Shape> {
        let mut absences = vec![vec![0; self.site.nodes]];
        // `plan` protects a group against half its nodes, so to be spared that it must stay off one.
        if floor.nodes < self.site.asked.min(self.nodes.min(COMPONENTS) / 2) {
            absences.push(self.absences());
        }
        let mut shapes = Vec::new();
        for absences in &absences {
            let loose = self.fill(floor, absences, COMPONENTS, COMPONENTS);
            let (on_disk, on_node) = loose.most;
            shapes.extend(loose.shapes);
            for disk_cap in 1..=on_disk {
                let tighter = (disk_cap..=on_node).filter(|&node_cap| (disk_cap, node_cap) != loose.most);
                shapes.extend(tighter.flat_map(|cap| self.fill(floor, absences, disk_cap, cap).shapes));
            }
        }
        shapes.into_iter().max_by_key(|shape| {
            let worth = shape.level.0 * if shape.width == self.usual { 100 + KEEP_WIDTH_WITHIN } else { 100 };
            (
                shape.is_certain,
                worth,
                Reverse(shape.caps.disks.iter().copied().max()),
                shape.data,
                Reverse(shape.width),
            )
        })
    }

    /// Each group stays off one node, so that each node is in a share of the groups that suits its size.
    fn absences(&self) -> Vec<usize> {
        let mut absences = vec![0; self.site.nodes];
        for _ in 0..self.groups {
            let fullness =
                |&node: &usize| (((self.groups - absences[node]) as u128) << 96) / self.node_sizes[node];
            let fullest = (0..self.site.nodes).filter(|&node| self.node_sizes[node] > 0).max_by_key(fullness);
            fullest.into_iter().for_each(|node| absences[node] += 1);
        }
        absences
    }

    fn fill(&self, floor: Floor, absences: &[usize], disk_cap: usize, node_cap: usize) -> Filled {
        let site = self.site;
        let rack_cap = if floor.rack { floor.disks } else { COMPONENTS };
        let present = |node: usize| self.groups - absences[node];
        let (mut on_disk, mut on_node) = (vec![0; site.disks.len()], vec![0; site.nodes]);
        let mut in_rack = vec![0; site.racks];
        let entry =
            |disk: At, held: usize| Reverse((site.spot(disk).scarcity * (held as i64 + 1), held, disk));
        let mut emptiest: BinaryHeap<_> = site.open().map(|disk| entry(disk, 0)).collect();
        let (mut filled, mut total) = (Filled { shapes: Vec::new(), most: (0, 0) }, 0);
        while let Some(Reverse((_, held, disk))) = emptiest.pop().filter(|_| total < COMPONENTS * self.groups)
        {
            let (node, rack) = (site.spot(disk).node as usize, site.spot(disk).rack as usize);
            if held == disk_cap * present(node)
                || on_node[node] == node_cap * present(node)
                || in_rack[rack] == rack_cap * self.groups
            {
                continue;
            }
            [&mut on_disk[disk as usize], &mut on_node[node], &mut in_rack[rack], &mut total]
                .into_iter()
                .for_each(|n| *n += 1);
            emptiest.push(entry(disk, held + 1));
            if total % self.groups > 0 {
                continue;
            }
            let cap = |held: usize, node: usize| held.div_ceil(present(node).max(1)).max(1);
            let caps = Caps {
                disks: site
                    .disks
                    .iter()
                    .zip(&on_disk)
                    .map(|(spot, &held)| cap(held, spot.node as usize))
                    .collect(),
                nodes: on_node.iter().enumerate().map(|(node, &held)| cap(held, node)).collect(),
                rack: rack_cap,
            };
            filled.most = (top(&caps.disks, 1), top(&caps.nodes, 1));
            filled.shapes.extend(self.shape(floor, absences, caps, &on_disk));
        }
        filled
    }

    fn shape(&self, floor: Floor, absences: &[usize], caps: Caps, on_disk: &[usize]) -> Option<Shape> {
        let width = on_disk.iter().sum::<usize>() / self.groups;
        let nodes = self.nodes - usize::from(absences.iter().any(|&absent| absent > 0));
        let loss = |caps: &[usize], count: usize, floor: usize| {
            let failures = self.site.asked.min(count.min(width) / 2);
            top(caps, failures).min(width.saturating_sub(floor.max(1)))
        };
        let parity = loss(&caps.nodes, nodes, floor.nodes).max(loss(&caps.disks, self.disks, floor.disks));
        let is_even = nodes == self.nodes || width == nodes * top(&caps.nodes, 1);
        if width < 2 * floor.disks || !is_even || (floor.disks == 0 && !COMPONENTS.is_multiple_of(width)) {
            return None;
        }
        let spans = |caps: &[usize], failures: usize| top(caps, (2 * failures).saturating_sub(1)) < width;
        let is_certain = spans(&caps.nodes, floor.nodes) && spans(&caps.disks, floor.disks);
        let data = width - parity;
        let loads: Vec<i64> = on_disk.iter().map(|&held| held as i64 * (UNIT / data as i64)).collect();
        let level = self.site.level(&loads);
        Some(Shape { width, data, floor, caps, level, absences: absences.to_vec(), is_certain })
    }
}

struct Filled {
    /// One for each width that the caps leave room for.
    shapes: Vec<Shape>,
    /// The most that a disk and a node came to hold of a group.
    most: (usize, usize),
}

/// The sum of the `count` highest.
fn top(caps: &[usize], count: usize) -> usize {
    (1..=COMPONENTS).map(|tier| caps.iter().filter(|&&cap| cap >= tier).take(count).count()).sum()
}
