//! Two shapes in one cluster.
//!
//! The best single shape may leave the largest nodes short of full, since it allows them one fragment of a
//! group and they have room for one and a third. Giving some groups a shape that allows two fills them.

use crate::climber::{Caps, Level, Row, Site};
use crate::shape::Shape;

const PARTS: usize = 16;

pub struct Blend<'a> {
    pub second: &'a Shape,
    /// How many groups take the second shape.
    pub groups: usize,
    /// An upper bound: it counts fragments as if they could be cut.
    pub level: Level,
}

/// The blend of `first` with one of the `others` that promises most, if that is above `bar`.
pub fn best<'a>(
    site: &Site,
    groups: usize,
    first: &Shape,
    others: &'a [Shape],
    bar: Level,
) -> Option<Blend<'a>> {
    let mut best: Option<Blend> = None;
    for second in others.iter().filter(|other| other.caps.data != first.caps.data) {
        for share in (1..PARTS).map(|part| groups * part / PARTS) {
            let mix = [(&first.caps, groups - share), (&second.caps, share)];
            let mut level = best.as_ref().map_or(bar, |best| best.level);
            if fits(site, mix, level.plus(1024)) {
                for halving in 0..=10 {
                    let higher = level.plus(1 << halving);
                    level = if fits(site, mix, higher) { higher } else { level };
                }
                best = Some(Blend { second, groups: share, level });
            }
        }
    }
    best
}

fn fits(site: &Site, mix: [(&Caps, usize); 2], level: Level) -> bool {
    let load = |fragments: &dyn Fn(&Caps) -> usize| -> i64 {
        mix.iter().map(|&(caps, groups)| (groups * fragments(caps)) as i64 * caps.weight()).sum()
    };
    let (mut on_node, mut in_rack) = (vec![(0, 0); site.nodes], vec![0; site.racks]);
    let room = site.room(level);
    for disk in site.open() {
        let (spot, disk) = (site.spot(disk), disk as usize);
        let (held, rack) = &mut on_node[spot.node as usize];
        (*held, *rack) = (*held + room[disk].min(load(&|caps| caps.disks[disk])), spot.rack as usize);
    }
    for (node, (held, rack)) in on_node.into_iter().enumerate() {
        in_rack[rack] += held.min(load(&|caps| caps.nodes[node]));
    }
    in_rack.iter().map(|&held| held.min(load(&|caps| caps.rack))).sum::<i64>() >= load(&|caps| caps.width)
}

impl Blend<'_> {
    /// The groups to take the second shape. Those that have its width already come first.
    pub fn takers(&self, anchors: &[Row]) -> Vec<usize> {
        let mut groups: Vec<usize> = (0..anchors.len()).collect();
        groups.sort_by_key(|&group| anchors[group].len().abs_diff(self.second.caps.width));
        groups.truncate(self.groups);
        groups
    }
}
