//! Maps each group's components to disks: resilience first, then shares in proportion to disk size.

use std::collections::BTreeMap;

use crate::COMPONENTS;
use crate::resilience::Home;

/// Homes for the components of `groups` groups on `disks`, given with their sizes. Where it makes no
/// difference, a component stays where `before` had it.
pub fn place(groups: usize, disks: &[(Home, u64)], asked: u32, before: &[Vec<Home>]) -> Vec<Vec<Home>> {
    let total: u128 = disks.iter().map(|&(_, size)| u128::from(size.max(1))).sum();
    // Components owed, in 1/UNIT: whole numbers, so that every node computes the same map.
    const UNIT: i64 = 720_720;
    let share = |size: u64| (u128::from(size.max(1)) * (COMPONENTS as i64 * UNIT) as u128 / total) as i64;
    let mut owed = vec![0; disks.len()];
    let spread = 2 * asked as usize + 1;

    let mut place_group = |group: usize| {
        owed.iter_mut().zip(disks).for_each(|(owed, &(_, size))| *owed += share(size));
        let mut chosen: Vec<Home> = Vec::with_capacity(COMPONENTS);
        let mut on_node = BTreeMap::new();
        let mut on_disk = vec![0; disks.len()];
        let mut node_share = BTreeMap::new();
        disks.iter().for_each(|&(home, size)| *node_share.entry(home.node).or_insert(0) += share(size));
        for _ in 0..COMPONENTS {
            let distinct_disks = on_disk.iter().filter(|&&count| count > 0).count();
            let rank = |&at: &usize| {
                let (home, size) = disks[at];
                let held_by_node = on_node.get(&home.node).copied().unwrap_or(0);
                (
                    on_node.len() < spread && held_by_node == 0,
                    distinct_disks < spread && on_disk[at] == 0,
                    // Each disk and node takes its share of every group, rounded down or up.
                    (held_by_node + 1) * UNIT <= node_share[&home.node],
                    held_by_node * UNIT < node_share[&home.node],
                    (on_disk[at] + 1) * UNIT <= share(size),
                    on_disk[at] * UNIT < share(size),
                    owed[at],
                    before.get(group).is_some_and(|homes| homes.contains(&home)),
                    // Equal disks take turns at the front, where the data fragments go.
                    (at + group) % disks.len(),
                )
            };
            let Some(at) = (0..disks.len()).max_by_key(rank) else { break };
            owed[at] -= UNIT;
            on_disk[at] += 1;
            *on_node.entry(disks[at].0.node).or_insert(0) += 1;
            chosen.push(disks[at].0);
        }
        chosen
    };
    (0..groups).map(&mut place_group).collect()
}

#[cfg(test)]
mod tests {
    use onefold_block::{DiskId, NodeId};

    use super::*;

    #[test]
    fn disks_get_components_in_proportion_to_their_size() {
        let sizes = [4, 4, 4, 6, 8, 8, 10, 12];
        let disks: Vec<_> =
            (0..).zip(sizes).map(|(n, size)| (Home { node: NodeId(0), disk: DiskId(n) }, size)).collect();
        let placed = place(64, &disks, 2, &[]).concat();
        for (home, size) in disks {
            let held = placed.iter().filter(|&&other| other == home).count() as f64;
            let due = (64 * COMPONENTS) as f64 * size as f64 / 56.0;
            assert!((held - due).abs() < 2.0, "{home:?} holds {held} of {due}");
        }
    }
}
