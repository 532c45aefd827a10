//! Going on without a majority of the voters.

use std::time::Duration;

use tokio::time::sleep;

use super::world::World;
use crate::{Change, Control, State};

async fn set(world: &World, machine: usize, value: u8) {
    while world.machines[machine].control().change(Change::SetAdminKey([value; 32])).await.is_err() {}
    sleep(Duration::from_secs(1)).await;
}

fn up(state: &State) -> usize {
    state.nodes.values().filter(|node| node.up).count()
}

/// Five voters and an access node. All saw the key 1; all but the first saw 2. Only the second still runs.
async fn stricken(seed: u64) -> World {
    let mut world = World::started(seed, &[1, 3, 1, 1, 1, 0]).await;
    set(&world, 0, 1).await;
    world.machines[0].cut_power();
    set(&world, 1, 2).await;
    world.machines[2..].iter_mut().for_each(|machine| machine.cut_power());
    world.machines[0].give_word().await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_recovery_on_a_stale_node_ends_with_the_newest_state_of_any_survivor() {
    for (seed, is_late) in [(0, false), (1, true)] {
        let mut world = stricken(seed).await;
        if is_late {
            world.machines[1].cut_power();
        }
        world.machines[0].start().await.unwrap();
        if is_late {
            assert_eq!(world.machines[0].control().state().admin_key, Some([1; 32]));
            world.machines[1].start().await.unwrap();
        }
        world.machines[5].start().await.unwrap();
        let state = world.until(10, |state| up(state) == 3).await;
        assert!(state.era() > 0 && state.admin_key == Some([2; 32]), "seed {seed}");

        // The old voters come back, and every node can then do without the one that recovered.
        world.start_all().await;
        world
            .until(20, |state| up(state) == 6 && state.voters_are_settled() && state.voters[0].len() == 5)
            .await;
        world.machines[0].cut_power();
        set(&world, 2, 3).await;
        assert!(world.machines[1..].iter().all(|machine| machine.control().state().era() == state.era()));
    }
}

#[tokio::test(start_paused = true)]
async fn old_voters_that_went_on_apart_give_way_when_they_are_back_in_reach() {
    for seed in 0..2 {
        let mut world = World::started(seed, &[1, 1, 1]).await;
        world.wires.lock().cut_off.insert("host0".into());
        world.machines[0].cut_power();
        world.machines[0].give_word().await;
        world.machines[0].start().await.unwrap();
        let era = world.machines[0].control().state().era();
        set(&world, 1, 7).await;
        sleep(Duration::from_secs(20)).await;

        world.wires.lock().cut_off.clear();
        world.until(10, |state| state.era() == era && up(state) == 3 && state.voters_are_settled()).await;
        let leaders = world.machines.iter().filter(|machine| machine.control().leads());
        assert!(era > 0 && leaders.count() == 1, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_word_does_nothing_to_a_cluster_with_a_majority_and_is_used_up() {
    let mut world = World::started(1, &[1, 1, 1]).await;
    world.machines[2].cut_power();
    world.machines[0].cut_power();
    world.machines[0].give_word().await;
    world.machines[0].start().await.unwrap();
    assert_eq!(world.machines[0].control().state().era(), 0);

    world.machines[..2].iter_mut().for_each(|machine| machine.cut_power());
    assert!(tokio::time::timeout(Duration::from_secs(30), world.machines[0].start()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn of_two_survivors_with_the_word_one_recovers() {
    for seed in 0..2 {
        let mut world = stricken(seed).await;
        world.machines[1].cut_power();
        world.machines[1].give_word().await;
        world.machines.truncate(2);
        world.start_all().await;
        let state = world.until(10, |state| up(state) == 2).await;
        assert!(state.era() > 0 && state.admin_key == Some([2; 32]), "seed {seed}");
    }
}
