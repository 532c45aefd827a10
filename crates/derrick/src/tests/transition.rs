use super::*;
use crate::{LEADS, Layout, split, tolerance};

const CHANGES: usize = 200;

/// Takes every step and checks its rules. Returns how many groups were rushed.
fn walk(cluster: &Cluster, from: &Layout, target: &Layout, case: &str) -> usize {
    let (mut current, mut rushed) = (split(from, target.len()), 0);
    let goal = cluster.assess(target);
    let survives = |plan: &Plan| tolerance(&plan.homes, plan.data).unwrap();
    let asked = crate::Survives { nodes: cluster.asked, disks: cluster.asked };
    for _ in 0..target.len() * 12 {
        let Some(step) = cluster.step(&current, target) else {
            assert_eq!(&current, target, "{case}");
            return rushed;
        };
        let mut unstable = 0;
        for ((now, next), last) in
            current.iter().zip(&step.layout).zip(target).filter(|((now, next), _)| now != next)
        {
            // Without parity every component holds a fragment, even where `plan` merges them.
            let plan = |group: &Vec<Home>| match cluster.asked {
                0 => Plan { homes: group.clone(), data: group.len() },
                _ => data_plan(cluster, group),
            };
            let [now, next, last] = [now, next, last].map(plan);
            let [leads, new_leads] = [&now, &next].map(|plan| &plan.homes[..LEADS.min(plan.homes.len())]);
            unstable +=
                usize::from(beyond(&next.homes, &now.homes).len() > 3 || beyond(new_leads, leads).len() > 1);
            assert!(survives(&next).covers(survives(&now).least(survives(&last)).least(asked)), "{case}");
        }
        assert_eq!(unstable, step.rushed, "{case}");
        let (now, next) = (cluster.assess(&current), cluster.assess(&step.layout));
        assert!(next.capacity >= now.capacity.min(goal.capacity), "{case}");
        assert!(
            next.survives_rack
                || !(cluster.racks == Racks::Spread && now.survives_rack && goal.survives_rack),
            "{case}"
        );
        rushed += step.rushed;
        current = step.layout;
    }
    panic!("{case} does not end");
}

#[test]
fn any_change_to_any_cluster_is_walked_without_losing_capacity_or_resilience() {
    let mut rushes = 0;
    for seed in 0..CHANGES as u64 {
        let mut random = Rng::with_seed(seed);
        let mut cluster = random_cluster(&mut random);
        let before = cluster.balance(16, &[]);
        match random.u8(..3) {
            0 => (0..random.u8(1..=6))
                .for_each(|_| add_node(&mut cluster, random.u64(..3), &random_node(&mut random))),
            1 => cluster.disks.iter_mut().skip(1).for_each(|disk| disk.draining = random.u8(..4) == 0),
            _ => cluster.asked = random.u32(0..=3),
        }
        let target = cluster.balance(if random.bool() { 16 } else { 32 }, &before);
        let rushed = walk(&cluster, &before, &target, &format!("seed {seed}"));
        assert!(rushed == 0 || cluster.movement(&before, &target, 0).recoded > 0, "seed {seed}");
        rushes += usize::from(rushed > 0);
    }

    assert!(rushes <= CHANGES / 25, "{rushes}");
}

/// Both layouts fill every disk to the brim, so nothing can move but by swaps and cycles.
#[test]
fn a_full_cluster_is_reshuffled_without_rushing_a_group() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let cluster =
            cluster(random.u32(1..=3), &vec![vec![4; random.usize(1..=2)]; [16, 24][random.usize(..2)]]);
        let before = cluster.balance(16, &[]);
        let mut target = before.clone();
        random.shuffle(&mut target);
        target.iter_mut().for_each(|group| random.shuffle(group));
        assert_eq!(walk(&cluster, &before, &target, &format!("seed {seed}")), 0);
    }
}

#[test]
fn a_cluster_grows_from_one_disk_and_shrinks_again_without_rushing_a_group() {
    let (mut cluster, mut layout) = (cluster(2, &[[4]]), Vec::new());
    for change in 0..30 {
        let target = cluster.balance(64, &layout);
        if !layout.is_empty() {
            assert_eq!(walk(&cluster, &layout, &target, &format!("change {change}")), 0, "change {change}");
        }
        layout = target;
        match change {
            ..15 => add_node(&mut cluster, 0, &[4]),
            _ => cluster.disks[30 - change].draining = true,
        }
    }
}
