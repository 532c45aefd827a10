//! The cheapest erasure code that survives what was asked on a group's real placement.

use serde::{Deserialize, Serialize};

use crate::resilience::{Home, by_disk, by_node, worst_loss};

/// What a run holds, which decides how widely it is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Data,
    /// Pointer blocks and OMT nodes. Losing one loses all beneath it, so they survive two more disks.
    Tree,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The home of each fragment, data fragments first.
    pub homes: Vec<Home>,
    pub data: usize,
}

/// The code for a run on the `components` that can be reached. None if there are none.
pub fn plan(components: &[Home], asked: u32, class: Class) -> Option<Plan> {
    let (nodes, disks) = (by_node(components), by_disk(components));
    // Half is one more than majorities outlive when the number is even: two disks or nodes are a mirror. So
    // what is written while one of three is away outlives the loss of another, once the first is back.
    let disk_failures = match class {
        Class::Tree if asked > 0 => (asked as usize + 2).min(disks.len().checked_sub(1)?),
        Class::Data | Class::Tree => (asked as usize).min(disks.len() / 2),
    };
    let node_failures = (asked as usize).min(nodes.len() / 2);
    let code = |homes: Vec<Home>| {
        let parity =
            worst_loss(&by_node(&homes), node_failures).max(worst_loss(&by_disk(&homes), disk_failures));
        Plan { data: homes.len() - parity, homes }
    };
    // The fullest disks and nodes set the parity, so leaving out some of their components can cost no data.
    let caps =
        (1..=*disks.first()?).flat_map(|on_disk| (1..=nodes[0]).map(move |on_node| (on_disk, on_node)));
    let best = caps
        .filter(|&(_, on_node)| node_failures > 0 || on_node == nodes[0])
        .map(|(on_disk, on_node)| code(capped(components, on_disk, on_node)))
        .min_by_key(|plan| (std::cmp::Reverse(plan.data), plan.homes.len()))?;
    Some(code(in_lowest_terms(&best.homes)))
}

fn capped(components: &[Home], on_disk: usize, on_node: usize) -> Vec<Home> {
    let mut kept: Vec<Home> = Vec::with_capacity(components.len());
    for &home in components {
        let on_its_node = kept.iter().filter(|other| other.node == home.node).count();
        if count(&kept, home) < on_disk && on_its_node < on_node {
            kept.push(home);
        }
    }
    kept
}

/// Two fragments on each of six disks, 8+4, protect and cost exactly what one on each, 4+2, does. The
/// second takes half the arithmetic and half the seeks.
fn in_lowest_terms(homes: &[Home]) -> Vec<Home> {
    let counts = by_disk(homes);
    let divisor = (1..=counts[0]).rfind(|&n| counts.iter().all(|count| count.is_multiple_of(n))).unwrap_or(1);
    let is_kept = |&(at, home): &(usize, Home)| count(&homes[..at], home) < count(homes, home) / divisor;
    homes.iter().copied().enumerate().filter(is_kept).map(|(_, home)| home).collect()
}

fn count(homes: &[Home], home: Home) -> usize {
    homes.iter().filter(|&&other| other == home).count()
}

#[cfg(test)]
mod tests {
    use onefold_block::{DiskId, NodeId};

    use super::*;
    use crate::{Cluster, Disk, Racks, Survives, tolerance};

    fn homes(nodes: u64, disks_each: u64) -> Vec<Home> {
        (0..nodes * disks_each).map(|n| Home { node: NodeId(n / disks_each), disk: DiskId(n) }).collect()
    }

    fn plans(homes: &[Home], asked: u32, class: Class) -> Vec<Plan> {
        let disks = homes.iter().map(|&home| Disk::new(home, 1 << 40)).collect();
        Cluster { disks, asked, racks: Racks::Together }
            .balance(8, &[])
            .iter()
            .map(|group| plan(group, asked, class).unwrap())
            .collect()
    }

    #[test]
    fn well_known_clusters_get_their_well_known_codes() {
        for (nodes, disks_each, asked, class, code) in [
            (1, 1, 2, Class::Data, (1, 0)),
            (1, 2, 2, Class::Data, (1, 1)),
            (1, 3, 2, Class::Data, (2, 1)),
            (1, 5, 2, Class::Data, (3, 2)),
            (1, 6, 2, Class::Data, (4, 2)),
            (1, 6, 2, Class::Tree, (2, 4)),
            (1, 6, 0, Class::Data, (6, 0)),
            (1, 24, 2, Class::Data, (10, 2)),
            (2, 3, 2, Class::Data, (3, 3)),
            (3, 4, 2, Class::Data, (8, 4)),
            (12, 1, 3, Class::Data, (9, 3)),
        ] {
            for plan in plans(&homes(nodes, disks_each), asked, class) {
                assert_eq!((plan.data, plan.homes.len() - plan.data), code, "{nodes} x {disks_each}");
            }
        }
    }

    #[test]
    fn every_plan_survives_all_that_its_cluster_can() {
        for (nodes, disks_each, asked) in
            (1..=14).flat_map(|n| (1..=5).flat_map(move |d| (0..=5).map(move |a| (n, d, a))))
        {
            let homes = homes(nodes, disks_each);
            for plan in [Class::Data, Class::Tree].into_iter().flat_map(|class| plans(&homes, asked, class)) {
                let survives = tolerance(&plan.homes, plan.data).unwrap();
                assert!(plan.data > 0, "{nodes} x {disks_each}, {asked}");
                assert!(
                    survives.covers(Survives::possible(asked, &homes)),
                    "{nodes} x {disks_each}, {asked}"
                );
            }
        }
    }
}
