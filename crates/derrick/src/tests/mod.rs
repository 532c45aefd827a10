//! Tests of the public functions, judged by `plan` and never by the climber's own score.

mod balance;
mod brute_force;
mod describe;
mod edp;
mod stand_in;
mod transition;

use fastrand::Rng;
use onefold_block::{DiskId, NodeId};

use crate::{Class, Cluster, Disk, Home, Plan, RackId, Racks, plan};

const GB: u64 = 1_000_000_000;

/// One list of disk sizes in GB for each node.
fn cluster<N: AsRef<[u64]>>(asked: u32, nodes: &[N]) -> Cluster {
    let mut cluster = Cluster { disks: Vec::new(), asked, racks: Racks::Together };
    nodes.iter().for_each(|sizes| add_node(&mut cluster, 0, sizes.as_ref()));
    cluster
}

fn add_node(cluster: &mut Cluster, rack: u64, sizes: &[u64]) {
    let node = cluster.disks.last().map_or(0, |disk| disk.home.node.0 + 1);
    for (at, size) in (0..).zip(sizes) {
        let home = Home { node: NodeId(node), disk: DiskId(100 * node + at) };
        cluster.disks.push(Disk { rack: RackId(rack), ..Disk::new(home, size * GB) });
    }
}

fn random_node(random: &mut Rng) -> Vec<u64> {
    (0..random.usize(1..=3)).map(|_| [2, 4, 4, 6, 8, 12][random.usize(..6)]).collect()
}

fn random_cluster(random: &mut Rng) -> Cluster {
    let racks = if random.bool() { Racks::Together } else { Racks::Spread };
    let mut cluster = Cluster { disks: Vec::new(), asked: random.u32(0..=3), racks };
    let rack_count = random.u64(1..=4);
    for node in 0..random.u64(1..=18) {
        add_node(&mut cluster, node % rack_count, &random_node(random));
    }
    cluster
}

fn data_plan(cluster: &Cluster, group: &[Home]) -> Plan {
    plan(group, cluster.asked, Class::Data).unwrap()
}

/// The homes in `these` that have no counterpart in `those`.
fn beyond(these: &[Home], those: &[Home]) -> Vec<Home> {
    let mut rest = these.to_vec();
    for home in those {
        rest.iter().position(|other| other == home).map(|at| rest.remove(at));
    }
    rest
}

/// How many of the homes that `pick` takes from each group's plan are on each disk.
fn tally(cluster: &Cluster, layout: &[Vec<Home>], pick: impl Fn(&Plan) -> &[Home]) -> Vec<usize> {
    let picked: Vec<Home> =
        layout.iter().flat_map(|group| pick(&data_plan(cluster, group)).to_vec()).collect();
    cluster.disks.iter().map(|disk| picked.iter().filter(|&&home| home == disk.home).count()).collect()
}

fn spread(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

/// How full the emptiest disk that stays is, in percent, when the first is full.
fn least_full(cluster: &Cluster, layout: &[Vec<Home>]) -> f64 {
    let held = cluster.assess(layout).held;
    cluster
        .staying()
        .map(|disk| 100.0 * held[&disk.home.disk] as f64 / disk.size as f64)
        .fold(100.0, f64::min)
}
