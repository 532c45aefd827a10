//! Founding, joining, moving and being replaced.

use std::time::Duration;

use onefold_derrick::Survives;
use tokio::time::{Instant, sleep};

use super::world::{Bay, World};
use crate::{Control, State};

async fn survey(world: &World) -> Survives {
    let (control, state) = (world.machines[0].control(), world.settled().await);
    let state = control.change(state.replan(&Default::default())).await.unwrap();
    control.change(super::placement::surveyed(&state, &[], 0)).await.unwrap().upkeep.survives
}

#[tokio::test(start_paused = true)]
async fn a_machine_alone_starts_at_once() {
    let machine = &mut World::new(0, &[3]).machines[0];
    for _ in 0..2 {
        let began = Instant::now();
        machine.start().await.unwrap();
        assert!(began.elapsed() < Duration::from_millis(100), "{:?}", began.elapsed());
        machine.cut_power();
    }
}

#[tokio::test(start_paused = true)]
async fn racing_founders_make_one_cluster() {
    for seed in 0..24 {
        let mut world = World::new(seed, &[1; 4]);
        let listed = [&[0, 1, 2, 3][..], &[3], &[2, 1]][seed as usize % 3];
        for (number, machine) in world.machines.iter_mut().enumerate() {
            machine.join = listed.iter().map(|number| format!("host{number}")).collect();
            machine.init = seed % 2 == 0 || !listed[1..].contains(&number) && number != 3;
        }
        world.start_all().await;
        assert_eq!(world.clusters().len(), 1, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_voters_are_the_best_odd_number_and_bound_what_is_claimed() {
    for (disks, voters, survives) in [
        (&[1, 6][..], &[1][..], (0, 2)),
        (&[2, 2, 2], &[0, 1, 2], (1, 1)),
        (&[1, 3, 3, 3], &[1, 2, 3], (1, 2)),
        (&[1, 3, 3, 3, 3, 3, 0], &[1, 2, 3, 4, 5], (2, 2)),
    ] {
        let world = World::started(1, disks).await;
        let state = world.settled().await;
        let voting: Vec<usize> =
            (0..disks.len()).filter(|&at| state.votes(world.machines[at].id())).collect();
        assert_eq!(voting, voters);
        let claimed = survey(&world).await;
        assert_eq!(((claimed.nodes, claimed.disks), claimed), (survives, state.possible()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wiped_founder_takes_its_old_place_with_a_new_seat() {
    let mut world = World::started(2, &[3, 3, 3]).await;
    assert_eq!(survey(&world).await, Survives { nodes: 1, disks: 2 });
    let (before, founder) = (world.settled().await, &mut world.machines[0]);
    let id = founder.id();
    founder.cut_power();
    (founder.bays, founder.address) = (vec![Bay::default(), Bay::default()], "elsewhere".into());
    founder.join = vec!["elsewhere".into(), "host1".into()];
    world.start_all().await;

    let after = world.settled().await;
    assert_eq!((world.machines[0].id(), after.nodes.len(), after.voters[0].len()), (id, 3, 3));
    assert_ne!(after.voters, before.voters);
    assert_eq!((after.disks.len(), after.upkeep.survives), (8, Survives::default()));
    assert!(after.disks.values().all(|disk| disk.refilling == (disk.node == id)));
    assert!(after.layout().iter().all(|group| group.len() == onefold_derrick::COMPONENTS));
}

#[tokio::test(start_paused = true)]
async fn a_voter_that_lost_half_its_disks_takes_a_new_seat_unless_it_is_the_only_one() {
    for nodes in [3, 1] {
        let mut world = World::started(3, &vec![2; nodes]).await;
        let (before, machine) = (world.settled().await, &mut world.machines[nodes - 1]);
        machine.cut_power();
        machine.bays[0] = Bay::default();
        match machine.start().await {
            Ok(()) => assert!(nodes == 3 && world.settled().await.voters != before.voters),
            Err(error) => assert!(nodes == 1 && error.to_string().contains("only 1 of this node's 2 disks")),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_name_of_a_live_node_and_another_cluster_are_refused() {
    let mut world = World::started(4, &[1, 1]).await;
    for disks in [1, 0] {
        let namesake = world.add(disks);
        namesake.name = "node1".into();
        assert!(namesake.start().await.unwrap_err().to_string().contains("already called \"node1\""));
    }
    let stranger = world.add(1);
    (stranger.init, stranger.join) = (true, Vec::new());
    stranger.start().await.unwrap();
    stranger.cut_power();
    stranger.join = vec!["host0".into()];
    assert!(stranger.start().await.unwrap_err().to_string().contains("another cluster"));
}

#[tokio::test(start_paused = true)]
async fn nodes_find_each_other_again_while_one_address_stays() {
    let mut world = World::started(5, &[1; 6]).await;
    sleep(Duration::from_secs(1)).await;
    for (number, machine) in world.machines.iter_mut().enumerate() {
        machine.cut_power();
        if number != 3 {
            machine.address = format!("new{number}");
        }
    }
    world.start_all().await;
    world.settled().await;
}

#[tokio::test(start_paused = true)]
async fn an_access_node_is_dropped_when_it_leaves_is_replaced_or_stays_silent() {
    let mut world = World::started(6, &[1, 0]).await;
    let has = |count: usize| move |state: &State| state.nodes.len() == count;
    let first = world.machines[1].id();
    world.machines[1].cut_power();
    world.machines[1].name = "renamed".into();
    world.start_all().await;
    assert!(!world.until(0, has(2)).await.nodes.contains_key(&first));

    world.wires.lock().cut_off.insert("host1".into());
    world.until(35, has(1)).await;
    world.wires.lock().cut_off.clear();
    world.until(3, has(2)).await;

    world.machines[1].control().leave().await;
    sleep(Duration::from_secs(2)).await;
    world.until(0, has(1)).await;
}
