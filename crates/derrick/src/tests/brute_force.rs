//! Every way to put two or three groups of up to 12 fragments on a few disks.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{COMPONENTS, tolerance};

/// For each number of data fragments, the fragments on each disk of every group that is resilient enough.
fn groups_by_code(cluster: &Cluster, nodes: u32, disks: u32) -> BTreeMap<(usize, usize), BTreeSet<Vec<u64>>> {
    let mut choices = vec![Vec::new()];
    for disk in &cluster.disks {
        let more = |homes: Vec<Home>| {
            (0..=COMPONENTS - homes.len()).map(move |n| [&homes[..], &vec![disk.home; n]].concat())
        };
        choices = choices.into_iter().flat_map(more).collect();
    }
    let mut by_code = BTreeMap::<_, BTreeSet<_>>::new();
    for homes in choices.iter().filter(|homes| homes.len() == COMPONENTS) {
        let plan = data_plan(cluster, homes);
        let survives = tolerance(&plan.homes, plan.data).unwrap();
        if survives.nodes >= nodes && survives.disks >= disks {
            let on = |disk: &Disk| plan.homes.iter().filter(|&&home| home == disk.home).count() as u64;
            by_code
                .entry((plan.data, plan.homes.len()))
                .or_default()
                .insert(cluster.disks.iter().map(on).collect());
        }
    }
    by_code
}

fn best_capacity(cluster: &Cluster, groups: u64, data: usize, choices: &BTreeSet<Vec<u64>>) -> u64 {
    let mut sums = BTreeSet::from([vec![0; cluster.disks.len()]]);
    for _ in 0..groups {
        let add = |sum: &Vec<u64>, choice: &Vec<u64>| sum.iter().zip(choice).map(|(a, b)| a + b).collect();
        sums = sums.iter().flat_map(|sum| choices.iter().map(move |choice| add(sum, choice))).collect();
    }
    let capacity = |sum: &Vec<u64>| {
        let limits = cluster
            .disks
            .iter()
            .zip(sum)
            .filter_map(|(disk, &held)| (disk.size * groups * data as u64).checked_div(held));
        limits.min().unwrap()
    };
    sums.iter().map(capacity).max().unwrap()
}

#[test]
fn no_layout_of_one_code_that_is_as_resilient_holds_more() {
    let mut misses = Vec::new();
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let mut nodes = vec![Vec::new(); random.usize(1..=5)];
        let node_count = nodes.len();
        (0..random.usize(node_count.max(2)..=5))
            .for_each(|disk| nodes[disk % node_count].push(random.u64(2..=12)));
        let (cluster, groups) = (cluster(random.u32(1..=2), &nodes), random.u64(2..=3));
        let ours = cluster.assess(&cluster.balance(groups as usize, &[]));
        assert!(ours.survives.covers(cluster.possible()));

        let by_code = groups_by_code(&cluster, ours.survives.nodes, ours.survives.disks);
        let best =
            by_code.iter().map(|(&(data, _), choices)| best_capacity(&cluster, groups, data, choices)).max();
        if ours.capacity < best.unwrap() {
            misses.push(format!(
                "{nodes:?}, {} x {groups}: {:?} {} of {best:?}",
                cluster.asked, ours.codes, ours.capacity
            ));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
