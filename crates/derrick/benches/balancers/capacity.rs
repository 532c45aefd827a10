//! Usable capacity at equal resilience. Every layout is judged by `Cluster::assess`, so a rival's groups get
//! the best code that Onefold would give them.

use anyhow::{Result, ensure};
use fastrand::Rng;
use onefold_derrick::{COMPONENTS, Cluster};

use crate::rivals::{CEPH_WIDEST, Rival};
use crate::{add_node, cluster, node_count};

pub fn paper() -> Result<()> {
    table(vec![
        ("14 x 2x10, 2 x 2x5".into(), cluster(3, &[(14, &[10, 10]), (2, &[5, 5])]), 32),
        ("14 x 4, 2 x 6, 1 x 8".into(), cluster(3, &[(14, &[4000]), (2, &[6000]), (1, &[8000])]), 256),
        ("4 x 1.2, 1 x 2, 1 x 3.5".into(), cluster(1, &[(4, &[1200]), (1, &[2000]), (1, &[3500])]), 256),
        ("3 x 4, 1 x 6".into(), cluster(1, &[(3, &[4000]), (1, &[6000])]), 256),
        ("32 x 4".into(), cluster(2, &[(32, &[4000])]), 256),
    ])
}

pub fn random() -> Result<()> {
    let scenario = |seed| {
        let mut random = Rng::with_seed(seed);
        let mut cluster = cluster(random.u32(1..=3), &[]);
        for _ in 0..random.usize(2 * cluster.asked as usize + 1..=30) {
            let sizes: Vec<u64> = (0..random.usize(1..=4)).map(|_| 2000 * random.u64(1..=6)).collect();
            add_node(&mut cluster, 0, &sizes);
        }
        (format!("{} nodes, {} disks", node_count(&cluster), cluster.disks.len()), cluster, 128)
    };
    table((0..10).map(scenario).collect())
}

fn table(scenarios: Vec<(String, Cluster, usize)>) -> Result<()> {
    println!(
        "| Cluster | Survives | Groups | Derrick | CRUSH | Upmap | Swift |\n|---|---|---|---|---|---|---|"
    );
    let mut losses = 0;
    for (name, cluster, groups) in scenarios {
        let raw = cluster.disks.iter().map(|disk| disk.size).sum::<u64>() as f64;
        let ours = cluster.assess(&cluster.balance(groups, &[]));
        let apart = node_count(&cluster).min(COMPONENTS);
        let widest = cluster.disks.len().min(COMPONENTS);
        let mut rings = vec![(widest, "0"), (widest, "1000%"), (apart, "1000%")];
        rings.dedup();
        let swift = |(width, overload)| Rival::new(groups, width)?.swift(&cluster, overload);
        let rivals = [
            vec![Rival::new(groups, apart)?.crush(&cluster)?],
            vec![Rival::new(groups, apart.min(CEPH_WIDEST))?.upmap(&cluster)?],
            rings.into_iter().map(swift).collect::<Result<_>>()?,
        ];
        let cell = |assessment: &onefold_derrick::Assessment| {
            let filled = assessment.held.values().sum::<u64>() as f64;
            format!("{:.1} ({:.1})", 100.0 * assessment.capacity as f64 / raw, 100.0 * filled / raw)
        };
        print!("| {name} | {} | {groups} | {} |", ours.survives.nodes, cell(&ours));
        for layouts in rivals {
            let as_resilient = layouts
                .iter()
                .map(|layout| cluster.assess(layout))
                .filter(|theirs| theirs.survives.covers(ours.survives));
            let best = as_resilient.max_by_key(|theirs| theirs.capacity);
            losses += usize::from(best.as_ref().is_some_and(|theirs| theirs.capacity > ours.capacity));
            print!(" {} |", best.as_ref().map_or("survives less".into(), cell));
        }
        println!();
    }
    ensure!(losses == 0, "a rival holds more in {losses} cases");
    Ok(())
}
