//! Fragments that change disk when a cluster grows, against the share of all fragments that is due to the new
//! disks.

use anyhow::{Result, ensure};
use fastrand::Rng;
use onefold_derrick::{COMPONENTS, Cluster, Layout, RackId};

use crate::rivals::{CEPH_WIDEST, Rival};
use crate::{add_node, add_rack, cluster};

pub fn run() -> Result<()> {
    println!("| Change | Derrick | CRUSH | Upmap | Swift |\n|---|---|---|---|---|");
    let equal = |nodes| cluster(2, &[(nodes, &[4000])]);
    let ours =
        compare("12 equal nodes to 16, one at a time", 256, &(12..=16).map(equal).collect::<Vec<_>>())?;
    ensure!(ours <= 1.03, "an equal node's joining moves {ours} times the least");
    compare("16 equal nodes to 32", 256, &[equal(16), equal(32)])?;

    let mut random = Rng::with_seed(1);
    let mut mixed = cluster(2, &[]);
    (0..24).for_each(|_| add_node(&mut mixed, 0, &[2000 * random.u64(2..=4); 2]));
    let mut grown = mixed.clone();
    add_node(&mut grown, 0, &[8000; 2]);
    compare("A node joins 24 mixed ones", 256, &[mixed, grown])?;

    let mut racks = vec![cluster(2, &[]); 2];
    (0..3).for_each(|_| add_rack(&mut racks[0], 1, &mut random));
    racks[1] = racks[0].clone();
    add_rack(&mut racks[1], 1, &mut random);
    compare("A fourth rack joins, groups kept in racks", 512, &racks)?;
    let layout = racks[1].balance(512, &racks[0].balance(512, &[]));
    let whole = layout
        .iter()
        .filter(|group| group.iter().all(|home| home.node.0 / 15 == group[0].node.0 / 15))
        .count();
    racks.iter_mut().flat_map(|cluster| &mut cluster.disks).for_each(|disk| disk.rack = RackId(0));
    let ignoring = excess(&racks, |cluster, before| Ok(cluster.balance(512, before)))?;
    println!("\n{whole} of 512 groups are then in one rack. Ignoring racks, Derrick moves {ignoring:.3}.");
    Ok(())
}

fn compare(name: &str, groups: usize, stages: &[Cluster]) -> Result<f64> {
    let ours = excess(stages, |cluster, before| Ok(cluster.balance(groups, before)))?;
    let (mut wide, mut narrow) = (Rival::new(groups, COMPONENTS)?, Rival::new(groups, CEPH_WIDEST)?);
    let crush = excess(stages, |cluster, _| wide.crush(cluster))?;
    let upmap = excess(stages, |cluster, _| narrow.upmap(cluster))?;
    let swift = excess(stages, |cluster, _| wide.swift(cluster, "1000%"))?;
    println!("| {name} | {ours:.3} | {crush:.3} | {upmap:.3} | {swift:.3} |");
    Ok(ours)
}

fn excess(stages: &[Cluster], mut balance: impl FnMut(&Cluster, &Layout) -> Result<Layout>) -> Result<f64> {
    let raw = |cluster: &Cluster| cluster.disks.iter().map(|disk| disk.size as f64).sum::<f64>();
    let mut layout = balance(&stages[0], &Vec::new())?;
    let (mut moved, mut least) = (0, 0.0);
    for pair in stages.windows(2) {
        let next = balance(&pair[1], &layout)?;
        let codes = pair[1].assess(&next).codes;
        let fragments: usize = codes.iter().map(|((data, parity), groups)| (data + parity) * groups).sum();
        moved += pair[1].movement(&layout, &next, 0).fragments;
        least += fragments as f64 * (1.0 - raw(&pair[0]) / raw(&pair[1]));
        layout = next;
    }
    Ok(moved as f64 / least)
}
