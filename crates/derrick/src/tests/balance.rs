use std::collections::BTreeSet;

use super::*;
use crate::climber::{Code, Row, Site};
use crate::{COMPONENTS, LEADS, Layout, Refusal, Survives, group_of, position_in, split};

fn fresh(cluster: &Cluster) -> Layout {
    cluster.balance(cluster.group_count(), &[])
}

fn in_racks(asked: u32, racks: Racks, count: u64, nodes_each: u64) -> Cluster {
    let mut cluster = Cluster { disks: Vec::new(), asked, racks };
    (0..count * nodes_each).for_each(|node| add_node(&mut cluster, node / nodes_each, &[4]));
    cluster
}

#[test]
fn the_climber_and_plan_agree_on_the_fragments_of_any_group() {
    let mut random = Rng::with_seed(1);
    for _ in 0..400 {
        let cluster = random_cluster(&mut random);
        let site = Site::new(&cluster);
        for _ in 0..25 {
            let some = random.usize(1..=cluster.disks.len());
            let group: Vec<Home> =
                (0..random.usize(1..=12)).map(|_| cluster.disks[random.usize(..some)].home).collect();
            let homes = |row: Row| row.iter().map(|&disk| site.spot(disk).home).collect::<Vec<_>>();
            let (row, plan) =
                (group.iter().map(|&home| site.find(home).unwrap()).collect(), data_plan(&cluster, &group));
            assert_eq!(homes(Code::of(&site, &row).fragments(&row)), plan.homes);
            let padded = data_plan(&cluster, &site.components(&site.row(&group)));
            assert!(
                padded.data * plan.homes.len() >= plan.data * padded.homes.len() || cluster.asked == 0,
                "{group:?}"
            );
        }
    }
}

#[test]
fn the_papers_sixteen_servers_hold_at_most_6_on_a_small_disk_and_13_on_a_large_one() {
    let cluster = cluster(3, &[vec![[10, 10]; 14], vec![[5, 5]; 2]].concat());
    let layout = cluster.balance(32, &[]);
    let held = tally(&cluster, &layout, |plan| &plan.homes);
    assert_eq!(held.iter().sum::<usize>(), 384);
    assert_eq!((held[..28].iter().max(), held[28..].iter().max()), (Some(&13), Some(&6)));
    assert_eq!(cluster.assess(&layout).survives.nodes, 3);
}

#[test]
fn equal_disks_share_bytes_data_fragments_and_leads_evenly() {
    for (nodes, disks, code) in [
        (1, 1, (1, 0)),
        (1, 2, (1, 1)),
        (1, 3, (2, 1)),
        (1, 6, (4, 2)),
        (1, 8, (6, 2)),
        (3, 4, (8, 4)),
        (17, 1, (10, 2)),
    ] {
        let cluster = cluster(2, &vec![vec![4; disks]; nodes]);
        let layout = fresh(&cluster);
        assert_eq!(Vec::from_iter(cluster.assess(&layout).codes.into_keys()), [code]);
        assert!(spread(&tally(&cluster, &layout, |plan| &plan.homes)) <= 1, "{nodes} x {disks}");
        assert!(spread(&tally(&cluster, &layout, |plan| &plan.homes[..plan.data])) <= 1, "{nodes} x {disks}");
        let leads = tally(&cluster, &layout, |plan| &plan.homes[..LEADS.min(plan.homes.len())]);
        assert!(spread(&leads) <= 2, "{nodes} x {disks}: {leads:?}");
    }
}

#[test]
fn disks_end_equally_full_as_a_cluster_grows_to_eight_mixed_nodes_and_shrinks_to_four() {
    for asked in [1, 2] {
        let (mut cluster, mut layout) = (cluster::<[u64; 0]>(asked, &[]), Vec::new());
        for node in [&[4, 4][..], &[6], &[2, 4], &[8], &[4], &[2, 2, 4], &[2, 3], &[3, 4]] {
            add_node(&mut cluster, 0, node);
            layout = cluster.balance(cluster.group_count(), &layout);
        }
        assert!(least_full(&cluster, &layout) >= 97.0, "{asked}: {:?}", cluster.assess(&layout));
        cluster.disks.iter_mut().for_each(|disk| disk.draining = disk.home.node.0 >= 4);
        layout = cluster.balance(cluster.group_count(), &layout);
        assert!(least_full(&cluster, &layout) >= 97.0, "{asked}: {:?}", cluster.assess(&layout));
    }
}

#[test]
fn a_tiny_node_never_costs_capacity() {
    for nodes in 2..=12 {
        let mut cluster = cluster(2, &vec![[50, 50]; nodes]);
        let before = fresh(&cluster);
        let (had, could) = (cluster.assess(&before).capacity, cluster.possible());
        add_node(&mut cluster, 0, &[1]);
        let has = cluster.assess(&cluster.balance(cluster.group_count(), &before)).capacity;
        assert!(has >= had, "{nodes} nodes that survive {could:?}: {had} to {has}");
    }
}

#[test]
fn any_cluster_survives_what_it_can_and_moves_again_only_for_a_gain() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let mut cluster = random_cluster(&mut random);
        let before = cluster.balance(16, &[]);
        cluster.disks.iter_mut().skip(1).for_each(|disk| disk.draining = random.u8(..8) == 0);
        let layout = cluster.balance(32, &before);
        let assessment = cluster.assess(&layout);
        assert!(assessment.survives.covers(cluster.possible()), "seed {seed}");
        assert!(layout.iter().all(|group| group.len() == COMPONENTS), "seed {seed}");
        assert!(
            layout.iter().flatten().all(|&home| cluster.staying().any(|disk| disk.home == home)),
            "seed {seed}"
        );

        random.shuffle(&mut cluster.disks);
        assert_eq!(cluster.balance(32, &before), layout, "seed {seed}");
        let again = cluster.balance(32, &layout);
        let is_still = cluster.movement(&layout, &again, 0).fragments == 0;
        let has = cluster.assess(&again).capacity;
        assert!(has >= assessment.capacity, "seed {seed}");
        // Among groups of unequal codes the climb is not exact, and a second one may level them a little
        // more.
        assert!(is_still || has > assessment.capacity || assessment.codes.len() > 1, "seed {seed}");
    }
}

#[test]
fn a_group_that_the_racks_leave_too_few_nodes_still_survives_what_it_can() {
    let mut cluster = Cluster { disks: Vec::new(), asked: 4, racks: Racks::Spread };
    let nodes = [&[12, 8, 4][..], &[2, 4], &[4, 12], &[6, 4, 4], &[2], &[4, 12, 4], &[8, 4]];
    (0..).zip(nodes).for_each(|(node, sizes)| add_node(&mut cluster, node % 2, sizes));
    assert!(cluster.assess(&cluster.balance(32, &[])).survives.covers(cluster.possible()));
}

#[test]
fn an_equal_node_that_joins_gets_its_share_and_nothing_else_moves() {
    let mut cluster = cluster(2, &[[4]; 12]);
    let mut layout = fresh(&cluster);
    for nodes in 13..=48 {
        add_node(&mut cluster, 0, &[4]);
        let next = cluster.balance(cluster.group_count(), &layout);
        assert_eq!(cluster.movement(&layout, &next, 0).fragments, next.len() * COMPONENTS / nodes);
        assert!(spread(&tally(&cluster, &next, |plan| &plan.homes)) <= 1);
        layout = next;
    }
}

#[test]
fn groups_stay_in_one_rack_when_a_rack_joins() {
    let before = in_racks(2, Racks::Together, 3, 15).balance(128, &[]);
    let cluster = in_racks(2, Racks::Together, 4, 15);
    let layout = cluster.balance(128, &before);
    let is_whole = |group: &&Vec<Home>| group.iter().all(|home| home.node.0 / 15 == group[0].node.0 / 15);
    assert!(layout.iter().filter(is_whole).count() >= 120, "{}", layout.iter().filter(is_whole).count());
    assert!(spread(&tally(&cluster, &layout, |plan| &plan.homes)) <= 1);
}

#[test]
fn spread_groups_survive_a_rack_at_the_cost_of_one_rack() {
    for racks in 2..=6 {
        let cluster = in_racks(2, Racks::Spread, racks, 4);
        let assessment = cluster.assess(&fresh(&cluster));
        assert!(assessment.survives_rack);
        assert_eq!(assessment.capacity, (racks - 1) * 16 * GB);
    }
}

#[test]
fn a_split_leaves_every_position_where_it_was() {
    let cluster = cluster(2, &[[4]; 16]);
    let layout = cluster.balance(64, &[]);
    let finer = split(&layout, 256);
    let mut random = Rng::with_seed(2);
    assert_eq!(finer.len(), 256);
    for (group, homes) in finer.iter().enumerate() {
        let position = position_in(group, 256, random.u64(..));
        assert_eq!(group_of(position, 256), group);
        assert_eq!(*homes, layout[group_of(position, 64)]);
    }
    assert_eq!(cluster.movement(&layout, &cluster.balance(256, &layout), GB).bytes, 0);
}

#[test]
fn a_removal_is_refused_with_its_reason() {
    let cluster = cluster(2, &[[10]; 6]);
    let layout = fresh(&cluster);
    let remove = |nodes: u64, used| {
        cluster.removal(&layout, &BTreeSet::from_iter((0..nodes).map(|n| DiskId(100 * n))), used)
    };
    assert!(remove(1, 30 * GB).unwrap().iter().flatten().all(|home| home.node.0 != 0));
    assert_eq!(remove(1, 31 * GB), Err(Refusal::Space { used: 31 * GB, capacity: 30 * GB }));
    let (now, after) = (Survives { nodes: 2, disks: 2 }, Survives { nodes: 1, disks: 1 });
    assert_eq!(remove(2, 0), Err(Refusal::Resilience { now, after }));
    assert_eq!(remove(6, 0), Err(Refusal::NothingLeft));

    let racked = in_racks(1, Racks::Spread, 2, 3);
    let rack = BTreeSet::from([0, 100, 200].map(DiskId));
    assert_eq!(racked.removal(&fresh(&racked), &rack, 0), Err(Refusal::Rack));
}
