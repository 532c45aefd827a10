//! A cluster with its disks, nodes and racks numbered densely, and the way between layouts and rows.

use std::cmp::Reverse;

use super::row::{Code, Row, UNIT};
use super::score::Floor;
use crate::{COMPONENTS, Cluster, Home, Racks};

/// The number of a disk, node or rack in a site.
pub type At = u32;

/// The bytes that each group can hold, in 1/2^32. The higher, the fewer fragments fit on a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(pub u128);

impl Level {
    /// Higher by one part in `parts`.
    pub fn plus(self, parts: u128) -> Self {
        Self(self.0 + self.0 / parts + 1)
    }
}

pub struct Spot {
    pub home: Home,
    pub size: u64,
    pub node: At,
    pub rack: At,
    /// It may be given fragments.
    pub open: bool,
    /// In inverse proportion to the size: load times this is fullness.
    pub scarcity: i64,
}

pub struct Site {
    pub disks: Vec<Spot>,
    pub nodes: usize,
    pub racks: usize,
    pub asked: usize,
    pub policy: Racks,
}

impl Site {
    pub fn new(cluster: &Cluster) -> Self {
        let mut disks = cluster.disks.clone();
        disks.sort_by_key(|disk| disk.home);
        disks.dedup_by_key(|disk| disk.home);
        let distinct = |mut ids: Vec<u64>| {
            ids.sort_unstable();
            ids.dedup();
            ids
        };
        let nodes = distinct(disks.iter().map(|disk| disk.home.node.0).collect());
        let racks = distinct(disks.iter().map(|disk| disk.rack.0).collect());
        let largest = u128::from(disks.iter().map(|disk| disk.size).max().unwrap_or(0).max(1));
        let spots = disks.iter().map(|disk| Spot {
            home: disk.home,
            size: disk.size.max(1),
            node: nodes.partition_point(|&id| id < disk.home.node.0) as At,
            rack: racks.partition_point(|&id| id < disk.rack.0) as At,
            open: !disk.draining,
            scarcity: ((largest << 24) / u128::from(disk.size.max(1))).min(1 << 44) as i64,
        });
        let (asked, policy) = (cluster.asked as usize, cluster.racks);
        Self { disks: spots.collect(), nodes: nodes.len(), racks: racks.len(), asked, policy }
    }

    pub fn spot(&self, disk: At) -> &Spot {
        &self.disks[disk as usize]
    }

    pub fn open(&self) -> impl Iterator<Item = At> {
        (0..self.disks.len() as At).filter(|&disk| self.spot(disk).open)
    }

    pub fn find(&self, home: Home) -> Option<At> {
        self.disks.binary_search_by_key(&home, |spot| spot.home).ok().map(|at| at as At)
    }

    /// The disks of a group's fragments. Homes that the site does not have are left out.
    pub fn row(&self, components: &[Home]) -> Row {
        self.trim(components.iter().filter_map(|&home| self.find(home)).collect())
    }

    /// Without the entries that make no difference to `plan`.
    pub fn trim(&self, row: Row) -> Row {
        let code = Code::of(self, &row);
        let fragments = code.fragments(&row);
        let disks = |row: &Row| (0..row.len()).filter(|&at| !row[..at].contains(&row[at])).count();
        if fragments.len() == row.len() || disks(&fragments) / 2 >= self.asked.min(disks(&row) / 2) {
            return fragments;
        }
        // A disk without a fragment still counts towards the failures that the group is coded for.
        let mut kept: Row = code.fragments_unreduced(&row).collect();
        for &disk in row.iter() {
            if !kept.contains(&disk) {
                kept.push(disk);
            }
        }
        kept
    }

    /// All components of a group on which `plan` uses just `row`. The spare ones lie where each would need
    /// a parity fragment of its own, so `plan` has no use for them.
    pub fn components(&self, row: &Row) -> Vec<Home> {
        let code = Code::of(self, row);
        let on_node = |disk| row.iter().filter(|&&at| self.spot(at).node == self.spot(disk).node).count();
        let by_node = code.node_loss >= code.parity;
        let fullest = |&&disk: &&At| Reverse((if by_node { on_node(disk) } else { 0 }, row.count(disk)));
        let spares = match row.iter().min_by_key(fullest) {
            Some(disk) if code.parity > 0 => std::slice::from_ref(disk),
            // Without parity all are used, and repeating the row changes no disk's share.
            _ => &row[..],
        };
        row.iter().chain(spares.iter().cycle()).take(COMPONENTS).map(|&disk| self.spot(disk).home).collect()
    }

    /// What each disk stores, in 1/`UNIT` of a group's bytes.
    pub fn loads(&self, rows: &[Row]) -> Vec<i64> {
        let mut loads = vec![0; self.disks.len()];
        for row in rows {
            let code = Code::of(self, row);
            code.fragments_unreduced(row).for_each(|disk| loads[disk as usize] += code.weight());
        }
        loads
    }

    /// Where the first disk is full.
    pub fn level(&self, loads: &[i64]) -> Level {
        let held = self.disks.iter().zip(loads).filter(|&(_, &load)| load > 0);
        Level(held.map(|(spot, &load)| spot.scaled() / load as u128).min().unwrap_or(0))
    }

    /// No layout is above this level: what must be survived leaves the other disks to hold all the data.
    pub fn ceiling(&self, floor: Floor, groups: usize) -> Level {
        let (mut disks, mut nodes) = (Vec::new(), vec![0; self.nodes]);
        for spot in self.disks.iter().filter(|spot| spot.open) {
            disks.push(u128::from(spot.size));
            nodes[spot.node as usize] += u128::from(spot.size);
        }
        let left = |mut sizes: Vec<u128>, failures: usize| {
            sizes.sort_unstable();
            sizes.iter().rev().skip(failures).sum::<u128>()
        };
        Level((left(disks, floor.disks).min(left(nodes, floor.nodes)) << 32) / groups as u128)
    }

    /// The load that each disk has room for.
    pub fn room(&self, level: Level) -> Vec<i64> {
        self.disks.iter().map(|spot| (spot.scaled() / level.0.max(1)).min(1 << 60) as i64).collect()
    }
}

impl Spot {
    fn scaled(&self) -> u128 {
        (u128::from(self.size) << 32) * UNIT as u128
    }
}
