use std::collections::BTreeSet;

use super::*;

#[test]
fn two_failed_servers_of_the_papers_sixteen_leave_three_more_to_survive_at_the_best_capacity() {
    let mut cluster = cluster(3, &[vec![[10, 10]; 14], vec![[5, 5]; 2]].concat());
    let layout = cluster.balance(32, &[]);
    let assessment =
        cluster.assess(&cluster.stand_in(&layout, &[], &BTreeSet::from([0, 1, 100, 101].map(DiskId))));
    assert_eq!(assessment.survives.nodes, 3);
    cluster.disks[..4].iter_mut().for_each(|disk| disk.draining = true);
    assert_eq!(assessment.capacity, cluster.assess(&cluster.balance(32, &layout)).capacity);
}

#[test]
fn servers_that_fail_one_after_the_other_cost_no_more_capacity_than_together() {
    let cluster = cluster(3, &[vec![[10, 10]; 14], vec![[5, 5]; 2]].concat());
    let layout = cluster.balance(cluster.group_count(), &[]);
    let first = cluster.stand_in(&layout, &[], &BTreeSet::from([0, 1].map(DiskId)));
    let both = BTreeSet::from([0, 1, 100, 101].map(DiskId));
    let capacity = |earlier| cluster.assess(&cluster.stand_in(&layout, earlier, &both)).capacity;
    assert_eq!(capacity(&first), capacity(&[]));
}

#[test]
fn stand_ins_replace_only_what_failed_and_go_when_it_is_back() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let cluster = random_cluster(&mut random);
        let layout = cluster.balance(16, &[]);
        let (mut failed, mut current) = (BTreeSet::new(), layout.clone());
        for _ in 0..2.min(cluster.disks.len() - 1) {
            failed.insert(cluster.disks[random.usize(..cluster.disks.len())].home.disk);
            let next = cluster.stand_in(&layout, &current, &failed);
            for (now, next) in current.iter().zip(&next) {
                assert!(next.iter().all(|home| !failed.contains(&home.disk)), "seed {seed}");
                let mut healthy = data_plan(&cluster, now).homes;
                healthy.retain(|home| !failed.contains(&home.disk));
                assert_eq!(beyond(&healthy, next), [], "seed {seed}");
                let survives = |plan: Plan| crate::tolerance(&plan.homes, plan.data).unwrap();
                let left = crate::Survives::possible(cluster.asked, &healthy);
                assert!(survives(data_plan(&cluster, next)).covers(left), "seed {seed}");
            }
            current = next;
        }
        assert_eq!(cluster.stand_in(&layout, &current, &BTreeSet::new()), layout, "seed {seed}");
    }
}
