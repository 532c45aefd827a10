//! The code for a whole cluster, and the caps on disks, nodes and racks under which every group has it.
//!
//! Moving one fragment at a time cannot find the best code, since most steps between two codes lose capacity.
//! So each set of caps is weighed by counting alone: fragments go one by one to the disk that is then least
//! full. Counts within nested caps can always be dealt out to the groups, so the climber can reach that
//! level.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::absence::Absences;
use crate::climber::{At, Caps, Floor, Level, Site, UNIT};
use crate::{COMPONENTS, Racks};

/// A new width recodes every run, which a gain of less than this many percent is not worth.
const KEEP_WIDTH_WITHIN: u128 = 2;
/// The percentage of capacity that must be left for a failure beyond the minority to be survived too. Four
/// equal disks that survive two hold 75% of what they would surviving one.
const EXTRA_FAILURE_KEEPS: u128 = 73;

#[derive(Clone)]
pub struct Shape {
    pub floor: Floor,
    pub caps: Caps,
    pub level: Level,
    pub absences: Absences,
    /// The caps alone put every group on enough nodes and disks for its floor.
    is_certain: bool,
}

/// The best shape, and those that it could be blended with. `usual` is the width that most groups have now.
/// None if no disk is open.
pub fn choose(site: &Site, groups: usize, usual: usize) -> Option<(Shape, Vec<Shape>)> {
    let everywhere = Absences::none(site, groups);
    let half = |count: usize| site.asked.min(count.min(COMPONENTS) / 2);
    // Two are a mirror, although no majority outlives one of them.
    let minority = |count: usize| half(count).min((count.saturating_sub(1) / 2).max(1));
    let best = |floor: Floor| {
        // `plan` protects a group against half its nodes and disks. To be spared that, it must stay off one.
        let mut absences = vec![everywhere.clone()];
        if !floor.rack && floor.nodes < half(everywhere.nodes) {
            absences.extend(Absences::from_nodes(site, groups));
        }
        if !floor.rack && floor.disks < half(everywhere.disks) {
            absences.extend(Absences::from_disks(site, groups));
        }
        let search = |absences| Search { site, groups, floor, absences }.shapes();
        let mut shapes: Vec<Shape> = absences.into_iter().flat_map(search).collect();
        let best = shapes
            .iter()
            .max_by_key(|Shape { caps, level, is_certain, .. }| {
                let worth = level.0 * if caps.width == usual { 100 + KEEP_WIDTH_WITHIN } else { 100 };
                (*is_certain, worth, Reverse(top(&caps.disks, 1)), caps.data, Reverse(caps.width))
            })?
            .clone();
        shapes.retain(|shape| {
            shape.is_certain && [shape, &best].iter().all(|shape| shape.absences == everywhere)
        });
        shapes.sort_by(|a, b| a.caps.cmp(&b.caps));
        shapes.dedup_by(|a, b| a.caps == b.caps);
        Some((best, shapes))
    };
    let with_rack = |rack: bool| {
        let most = Floor { nodes: half(everywhere.nodes), disks: half(everywhere.disks), rack };
        let least = Floor { nodes: minority(everywhere.nodes), disks: minority(everywhere.disks), rack };
        match (best(most), (least != most).then(|| best(least)).flatten()) {
            (Some(strong), Some(weak)) if strong.0.level.0 * 100 < weak.0.level.0 * EXTRA_FAILURE_KEEPS => {
                Some(weak)
            }
            (strong, weak) => strong.or(weak),
        }
    };
    (site.policy == Racks::Spread).then(|| with_rack(true)).flatten().or_else(|| with_rack(false))
}

struct Search<'a> {
    site: &'a Site,
    groups: usize,
    floor: Floor,
    absences: Absences,
}

/// The fragments of all groups on each disk and node, for one width.
#[derive(Clone)]
struct Counts {
    disks: Vec<usize>,
    nodes: Vec<usize>,
}

impl Search<'_> {
    fn shapes(&self) -> Vec<Shape> {
        let mut counts = self.fill(COMPONENTS, COMPONENTS);
        // Caps above what the disks and nodes take of their own accord would change nothing.
        let Some(loose) = counts.last().map(|widest| self.caps(widest)) else { return Vec::new() };
        let most = (top(&loose.disks, 1), top(&loose.nodes, 1));
        let tighter =
            (1..=most.0).flat_map(|on_disk| (on_disk..=most.1).map(move |on_node| (on_disk, on_node)));
        counts.extend(tighter.filter(|&caps| caps != most).flat_map(|(disk, node)| self.fill(disk, node)));
        counts.iter().filter_map(|counts| self.shape(counts)).collect()
    }

    /// The counts for each width that the caps leave room for.
    fn fill(&self, disk_cap: usize, node_cap: usize) -> Vec<Counts> {
        let site = self.site;
        let mut counts = Counts { disks: vec![0; site.disks.len()], nodes: vec![0; site.nodes] };
        let (mut in_rack, mut total, mut widths) = (vec![0; site.racks], 0, Vec::new());
        let entry =
            |disk: At, held: usize| Reverse((site.spot(disk).scarcity * (held as i64 + 1), held, disk));
        let mut emptiest: BinaryHeap<_> = site.open().map(|disk| entry(disk, 0)).collect();
        while let Some(Reverse((_, held, disk))) = emptiest.pop().filter(|_| widths.len() < COMPONENTS) {
            let (node, rack) = (site.spot(disk).node as usize, site.spot(disk).rack as usize);
            if held < disk_cap * self.absences.on_disk[disk as usize]
                && counts.nodes[node] < node_cap * self.absences.on_node[node]
                && in_rack[rack] < self.rack_cap() * self.groups
            {
                counts.disks[disk as usize] += 1;
                counts.nodes[node] += 1;
                in_rack[rack] += 1;
                total += 1;
                emptiest.push(entry(disk, held + 1));
                if total % self.groups == 0 {
                    widths.push(counts.clone());
                }
            }
        }
        widths
    }

    /// `plan` knows nothing of racks, but it gives at least one parity fragment for each disk to survive.
    fn rack_cap(&self) -> usize {
        if self.floor.rack { self.floor.disks } else { COMPONENTS }
    }

    fn caps(&self, counts: &Counts) -> Caps {
        let caps = |held: &[usize], groups: &[usize]| {
            held.iter().zip(groups).map(|(held, &groups)| held.div_ceil(groups.max(1)).max(1)).collect()
        };
        let mut disks: Vec<usize> = caps(&counts.disks, &self.absences.on_disk);
        if self.absences.are_of_disks(self.site) {
            // Where a group stays off a disk, the node's other disks make up for it.
            disks = vec![top(&disks, 1); disks.len()];
        }
        Caps {
            width: counts.disks.iter().sum::<usize>() / self.groups,
            data: 0,
            disks,
            nodes: caps(&counts.nodes, &self.absences.on_node),
            rack: self.rack_cap(),
        }
    }

    fn shape(&self, counts: &Counts) -> Option<Shape> {
        let (floor, caps) = (self.floor, self.caps(counts));
        let width = caps.width;
        let loss = |caps: &[usize], count: usize, floor: usize| {
            let failures = self.site.asked.min(count.min(width) / 2);
            top(caps, failures).min(width.saturating_sub(floor.max(1)))
        };
        let node_loss = loss(&caps.nodes, self.absences.nodes, floor.nodes);
        let data = width - node_loss.max(loss(&caps.disks, self.absences.disks, floor.disks));
        let cannot_repeat = floor.disks == 0 && !COMPONENTS.is_multiple_of(width);
        if width < 2 * floor.disks
            || cannot_repeat
            || !self.absences.allow(self.site, width, &counts.disks, &caps)
        {
            return None;
        }
        let spans = |caps: &[usize], failures: usize| top(caps, (2 * failures).saturating_sub(1)) < width;
        let is_certain = spans(&caps.nodes, floor.nodes) && spans(&caps.disks, floor.disks);
        let loads: Vec<i64> = counts.disks.iter().map(|&held| held as i64 * (UNIT / data as i64)).collect();
        let level = self.site.level(&loads);
        Some(Shape { floor, caps: Caps { data, ..caps }, level, absences: self.absences.clone(), is_certain })
    }
}

/// The sum of the `count` highest.
fn top(caps: &[usize], count: usize) -> usize {
    (1..=COMPONENTS).map(|tier| caps.iter().filter(|&&cap| cap >= tier).take(count).count()).sum()
}
