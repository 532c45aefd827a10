//! EDP and CEDP against round-robin on 16 nodes, for made-up objects whose versions keep some of their runs.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use onefold_block::NodeId;
use onefold_derrick::{Choice, Chooser, Class, Home, Layout, ReadLoad, plan};

use crate::cluster;

const RUN: u64 = 8 << 20;
const OBJECTS: usize = 100;
const VERSIONS: usize = 10;

pub fn run() -> Result<()> {
    let layout = cluster(2, &[(16, &[4000])]).balance(128, &[]);
    println!(
        "| Runs | Link speeds | Gap, round-robin | Gap, chosen | Read time saved |\n|---|---|---|---|---|"
    );
    for (runs, slowest) in [(4, 120), (16, 120), (64, 120), (4, 30), (16, 30), (64, 30)] {
        let speeds = (0..16).map(|node| (NodeId(node), slowest + (120 - slowest) * node / 15)).collect();
        let [in_turn, chosen] = [false, true].map(|is_chosen| write(&layout, &speeds, runs, is_chosen));
        let saved = 100.0 * (1.0 - chosen.1 / in_turn.1);
        println!("| {runs} | {slowest} to 120 | {:.1}% | {:.1}% | {saved:.0}% |", in_turn.0, chosen.0);
        ensure!(chosen.0 < in_turn.0, "round-robin is as good");
    }
    Ok(())
}

/// The mean gap in percent, and the time to read every version. Each keeps half the runs of the one before.
fn write(layout: &Layout, speeds: &BTreeMap<NodeId, u64>, runs: usize, is_chosen: bool) -> (f64, f64) {
    let (mut chooser, mut random) = (Chooser::new(layout, 2, 0), Rng::with_seed(1));
    chooser.set_speeds(speeds);
    let (mut objects, mut turn, mut gaps, mut time) = (vec![Vec::<Vec<Home>>::new(); OBJECTS], 0, 0.0, 0.0);
    for version in 0..OBJECTS * VERSIONS {
        let (object, mut load) = (&mut objects[version % OBJECTS], ReadLoad::default());
        object.retain(|_| random.bool());
        object.iter().for_each(|data| load.spread(data, RUN));
        while object.len() < runs {
            let Choice { group, data } =
                if is_chosen { chooser.choose(&[&load], RUN) } else { in_turn(layout, turn) };
            chooser.record(group, RUN);
            load.spread(&data, RUN);
            object.push(data);
            turn += 1;
        }
        gaps += f64::from(chooser.gap(&load)) / 1e4;
        time += speeds.iter().map(|(&node, &speed)| load.on(node) as f64 / speed as f64).fold(0.0, f64::max);
    }
    (gaps / (OBJECTS * VERSIONS) as f64, time)
}

fn in_turn(layout: &Layout, turn: usize) -> Choice {
    let group = turn % layout.len();
    let data = plan(&layout[group], 2, Class::Data).map(|plan| plan.homes[..plan.data].to_vec());
    Choice { group, data: data.unwrap_or_default() }
}
