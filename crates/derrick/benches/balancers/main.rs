//! Derrick beside Ceph's and Swift's balancers. `docs/placement.md` has the method and the figures.
//!
//! Arguments name the parts to run: `capacity`, `random`, `moves`, `time`, `largest`. None runs them all.
//! The run fails if a target is missed.

mod capacity;
mod moves;
mod rivals;
mod time;

use anyhow::{Result, ensure};
use fastrand::Rng;
use onefold_block::{DiskId, NodeId};
use onefold_derrick::{Cluster, Disk, Home, RackId, Racks};

const GB: u64 = 1_000_000_000;

type Part = fn() -> Result<()>;

fn main() -> Result<()> {
    let parts: [(&str, Part); 5] = [
        ("capacity", capacity::paper),
        ("random", capacity::random),
        ("moves", moves::run),
        ("time", time::paper),
        ("largest", time::largest),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for word in &wanted {
        ensure!(parts.iter().any(|(name, _)| name == word), "there is no part named {word}");
    }
    for (name, run) in
        parts.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("\n## {name}\n");
        run()?;
    }
    Ok(())
}

/// Runs of alike nodes in one rack: how many, and the sizes of each one's disks in GB.
fn cluster(asked: u32, nodes: &[(usize, &[u64])]) -> Cluster {
    let mut cluster = Cluster { disks: Vec::new(), asked, racks: Racks::Together };
    nodes.iter().for_each(|&(count, sizes)| (0..count).for_each(|_| add_node(&mut cluster, 0, sizes)));
    cluster
}

/// Disks are numbered from 0, as both rivals need.
fn add_node(cluster: &mut Cluster, rack: u64, sizes: &[u64]) {
    let node = NodeId(node_count(cluster) as u64);
    for size in sizes {
        let home = Home { node, disk: DiskId(cluster.disks.len() as u64) };
        cluster.disks.push(Disk { rack: RackId(rack), ..Disk::new(home, size * GB) });
    }
}

/// The paper's rack: 15 servers with disks of 4, 6 or 8 TB.
fn add_rack(cluster: &mut Cluster, disks_each: usize, random: &mut Rng) {
    let rack = node_count(cluster) as u64 / 15;
    (0..15).for_each(|_| add_node(cluster, rack, &vec![2000 * random.u64(2..=4); disks_each]));
}

fn node_count(cluster: &Cluster) -> usize {
    cluster.disks.last().map_or(0, |disk| disk.home.node.0 as usize + 1)
}
