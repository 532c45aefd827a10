//! How long planning takes for 150 servers in 10 racks.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use onefold_derrick::{Chooser, Racks, ReadLoad};

use crate::{add_rack, cluster};

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (std::hint::black_box(work()), start.elapsed())
}

pub fn paper() -> Result<()> {
    table(&[(1, 512, Racks::Together), (1, 512, Racks::Spread), (12, 512, Racks::Together)])
}

/// As many groups as a cluster of 1,800 disks is really given.
pub fn largest() -> Result<()> {
    table(&[(12, 4096, Racks::Together)])
}

fn table(cases: &[(usize, usize, Racks)]) -> Result<()> {
    println!(
        "| Disks each | Groups | Racks | From nothing | Rack joins | Slowest step (of) | Stand-ins | Choice |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for &(disks_each, groups, racks) in cases {
        let (mut cluster, mut random) = (cluster(2, &[]), Rng::with_seed(1));
        cluster.racks = racks;
        (0..9).for_each(|_| add_rack(&mut cluster, disks_each, &mut random));
        let mut layout = cluster.balance(groups, &[]);
        add_rack(&mut cluster, disks_each, &mut random);
        let (_, fresh) = timed(|| cluster.balance(groups, &[]));
        let (target, grown) = timed(|| cluster.balance(groups, &layout));
        let mut steps = Vec::new();
        while let (Some(step), took) = timed(|| cluster.step(&layout, &target)) {
            steps.push(took);
            layout = step.layout;
        }
        let failed: BTreeSet<_> = cluster
            .disks
            .iter()
            .filter(|disk| disk.home.node.0 % 50 == 7)
            .map(|disk| disk.home.disk)
            .collect();
        let (_, stand_in) = timed(|| cluster.stand_in(&layout, &[], &failed));
        let (mut chooser, mut load) = (Chooser::new(&layout, 2, 0), ReadLoad::default());
        let ((), choices) = timed(|| {
            for _ in 0..1000 {
                let choice = chooser.choose(&[&load], 8 << 20);
                chooser.record(choice.group, 8 << 20);
                load.spread(&choice.data, 8 << 20);
            }
        });
        let (step, count, choice) =
            (steps.iter().max().copied().unwrap_or_default(), steps.len(), choices / 1000);
        println!(
            "| {disks_each} | {groups} | {racks:?} | {fresh:.0?} | {grown:.0?} | {step:.0?} ({count}) | {stand_in:.0?} | {choice:.0?} |"
        );
        ensure!(groups > 512 || fresh.max(grown) < Duration::from_secs(10), "planning is too slow");
        ensure!(groups > 512 || stand_in < Duration::from_millis(100), "finding stand-ins is too slow");
    }
    Ok(())
}
