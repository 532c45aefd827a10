//! Keeping each group off one node, or off one disk.
//!
//! A group on four nodes is coded to survive two, and the smallest node then bounds the capacity. On three of
//! the four it survives one, which is all that their majority does, and every node can fill.

use crate::climber::{At, Caps, Row, Site};

#[derive(Clone, PartialEq, Eq)]
pub struct Absences {
    /// The open disks of each node, or each open disk alone, and how many groups stay off them.
    parts: Vec<(Vec<At>, usize)>,
    /// How many groups may use each disk and node.
    pub on_disk: Vec<usize>,
    pub on_node: Vec<usize>,
    /// How many disks and nodes a group can be on.
    pub disks: usize,
    pub nodes: usize,
}

impl Absences {
    pub fn none(site: &Site, groups: usize) -> Self {
        let (on_disk, on_node) = (vec![groups; site.disks.len()], vec![groups; site.nodes]);
        Self { parts: Vec::new(), on_disk, on_node, disks: site.open().count(), nodes: by_node(site).len() }
    }

    pub fn from_nodes(site: &Site, groups: usize) -> Vec<Self> {
        let mut choices = Self::choices(site, groups, &by_node(site));
        for absences in &mut choices {
            absences.nodes -= 1;
            for (disks, absent) in &absences.parts {
                absences.on_node[site.spot(disks[0]).node as usize] -= absent;
            }
        }
        choices
    }

    pub fn from_disks(site: &Site, groups: usize) -> Vec<Self> {
        Self::choices(site, groups, &site.open().map(|disk| vec![disk]).collect::<Vec<_>>())
    }

    /// Each part is in a share of the groups that suits its size. Which way to round depends on the code,
    /// since a part may take less of a group than the others do.
    fn choices(site: &Site, groups: usize, parts: &[Vec<At>]) -> Vec<Self> {
        let mut choices: Vec<Self> =
            (0..4).map(|quarters| Self::among(site, groups, parts, quarters)).collect();
        choices.dedup();
        choices
    }

    fn among(site: &Site, groups: usize, parts: &[Vec<At>], quarters_off: usize) -> Self {
        let mut parts: Vec<_> = parts.iter().map(|disks| (disks.clone(), 0)).collect();
        let mut absences = Self::none(site, groups);
        let size = |disks: &[At]| disks.iter().map(|&disk| u128::from(site.spot(disk).size)).sum::<u128>();
        for _ in 0..groups {
            let fullest = parts.iter_mut().max_by_key(|(disks, absent)| {
                (((4 * (groups - absent) - quarters_off) as u128) << 96) / size(disks)
            });
            if let Some((disks, absent)) = fullest {
                *absent += 1;
                disks.iter().for_each(|&disk| absences.on_disk[disk as usize] -= 1);
            }
        }
        Self { parts, disks: absences.disks - 1, ..absences }
    }

    pub fn are_of_disks(&self, site: &Site) -> bool {
        self.parts.len() == site.open().count()
    }

    /// Whether `held` fragments on each disk can be dealt out: a part must make up what the others cannot
    /// take of each group that it is in.
    pub fn allow(&self, site: &Site, width: usize, held: &[usize], caps: &Caps) -> bool {
        let cap = |disks: &[At]| {
            let on_disks: usize = disks.iter().map(|&disk| caps.disks[disk as usize]).sum();
            on_disks.min(caps.nodes[site.spot(disks[0]).node as usize])
        };
        let all: usize = self.parts.iter().map(|(disks, _)| cap(disks)).sum();
        self.parts.iter().all(|(disks, absent)| {
            let others = self.parts.iter().filter(|(other, _)| other != disks);
            let owed =
                others.map(|(other, absent)| absent * (width + cap(disks) + cap(other)).saturating_sub(all));
            let is_wide_enough = *absent == 0 || all - cap(disks) >= width;
            is_wide_enough && disks.iter().map(|&disk| held[disk as usize]).sum::<usize>() >= owed.sum()
        })
    }

    /// For each group, the first and last of the disks that it stays off. Where it can, one that is off a
    /// part already stays off that.
    pub fn deal(&self, anchors: &[Row]) -> Vec<Option<(At, At)>> {
        let (mut parts, mut barred) = (self.parts.clone(), vec![None; anchors.len()]);
        for may_move in [false, true] {
            for (barred, anchor) in barred.iter_mut().zip(anchors).filter(|(barred, _)| barred.is_none()) {
                let is_off = |disks: &[At]| may_move || disks.iter().all(|disk| !anchor.contains(disk));
                let wanted = parts.iter_mut().filter(|(disks, absent)| *absent > 0 && is_off(disks));
                if let Some((disks, absent)) = wanted.max_by_key(|(_, absent)| *absent) {
                    *absent -= 1;
                    *barred = Some((disks[0], disks[disks.len() - 1]));
                }
            }
        }
        barred
    }
}

fn by_node(site: &Site) -> Vec<Vec<At>> {
    let open: Vec<At> = site.open().collect();
    open.chunk_by(|&a, &b| site.spot(a).node == site.spot(b).node).map(<[At]>::to_vec).collect()
}
