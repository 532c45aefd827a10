//! Lost leaders, partitions, power cuts and broken disks.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::world::World;
use crate::{Change, Cluster, Control, State};

async fn set(control: &Cluster, value: u8) -> onefold_block::Result<Arc<State>> {
    let state = control.change(Change::SetAdminKey([value; 32])).await?;
    assert!(state.admin_key == Some([value; 32]) && control.state().number >= state.number);
    Ok(state)
}

fn down(state: &State) -> usize {
    state.nodes.values().filter(|node| !node.up).count()
}

#[tokio::test(start_paused = true)]
async fn a_dead_leader_is_marked_down_within_six_seconds_and_later_replaced() {
    for seed in 0..8 {
        let mut world = World::started(seed, &[1; 6]).await;
        let leader = world.leader().unwrap();
        let (id, address) = (world.machines[leader].id(), world.machines[leader].address.clone());
        world.wires.lock().cut_off.insert(address);
        world.machines[leader].cut_power();
        assert_eq!(down(&*world.until(6, |state| !state.nodes[&id].up).await), 1);
        world.until(12, |state| !state.votes(id) && state.voters[0].len() == 5).await;
        world.wires.lock().cut_off.clear();
        world.machines[leader].join = vec!["host5".into()];
        world.start_all().await;
        assert!(!world.settled().await.votes(id));
    }
}

#[tokio::test(start_paused = true)]
async fn a_minority_changes_nothing_and_catches_up_from_a_snapshot() {
    let world = World::started(1, &[1, 1, 1, 0]).await;
    let leader = &world.machines[world.leader().unwrap()];
    let (lonely, access) = (leader.control(), world.machines[3].control());
    world.wires.lock().cut_off.insert(leader.address.clone());
    for _ in 0..2 {
        let began = Instant::now();
        assert!(set(&lonely, 99).await.is_err() && lonely.current().await.is_err());
        assert!(began.elapsed() < Duration::from_secs(9) && !lonely.has_majority() && !lonely.leads());
    }
    for value in 0..40 {
        set(&access, value).await.unwrap();
    }
    world.wires.lock().cut_off.clear();
    assert_eq!(world.settled().await.admin_key, Some([39; 32]));
    assert_eq!(lonely.current().await.unwrap().admin_key, Some([39; 32]));

    let other = world.machines[..3].iter().find(|machine| machine.id() != leader.id()).unwrap();
    world.wires.lock().cut_off.insert(other.address.clone());
    sleep(Duration::from_secs(4)).await;
    set(&access, 40).await.unwrap();
}

/// The moments of all calls, as a trace.
async fn cut_power_repeatedly(seed: u64) -> Vec<Duration> {
    let (began, mut world) = (Instant::now(), World::started(seed, &[1, 3, 1]).await);
    let (mut acknowledged, mut sent) = (0, 0);
    for _ in 0..3 {
        world.machines.iter().for_each(|machine| machine.fail_after(world.rng.u64(..200)));
        let control = world.machines[world.rng.usize(..3)].control();
        loop {
            sent += 1;
            if set(&control, sent).await.is_err() {
                break;
            }
            acknowledged = sent;
        }
        world.machines.iter_mut().for_each(|machine| machine.cut_power());
        world.start_all().await;
        let found = world.settled().await.admin_key.map_or(0, |key| key[0]);
        assert!(found == acknowledged || found == sent, "seed {seed}: {found} for {acknowledged}");
        acknowledged = found;
    }
    world.machines.iter_mut().for_each(|machine| machine.cut_power());
    world.wires.lock().calls.iter().map(|(at, _)| *at - began).collect()
}

#[tokio::test(start_paused = true)]
async fn acknowledged_changes_outlive_power_cuts_on_every_machine() {
    for seed in 0..12 {
        cut_power_repeatedly(seed).await;
    }
}

#[test]
fn a_seed_gives_the_same_calls_twice() {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(cut_power_repeatedly(20))
    };
    assert!(run() == run());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_write_its_register_steps_aside_and_stays_up() {
    let world = World::started(2, &[2; 4]).await;
    let leader = &world.machines[world.leader().unwrap()];
    leader.bays[0].disk.set_broken(true);
    assert!(set(&leader.control(), 1).await.is_err());
    let state = world.until(6, |state| !state.votes(leader.id())).await;
    let failed: Vec<_> = state.disks.values().filter(|disk| disk.problem.is_some()).collect();
    assert_eq!((down(&state), failed.len(), failed[0].node), (0, 1, leader.id()));
    set(&leader.control(), 2).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_leaves_says_so_and_hands_over_at_once() {
    let mut world = World::started(3, &[1, 1, 1, 0]).await;
    let (leader, began) = (world.leader().unwrap(), Instant::now());
    world.machines[leader].control().leave().await;
    world.machines[leader].cut_power();
    assert_eq!(down(&set(&world.machines[3].control(), 1).await.unwrap()), 1);
    assert!(began.elapsed() < Duration::from_millis(400), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn changes_reach_every_node_at_once_and_calls_per_node_stay_flat() {
    for nodes in [6, 24] {
        let world = World::started(4, &vec![1; nodes]).await;
        let number = set(&world.machines[1].control(), 1).await.unwrap().number;
        let began = Instant::now();
        let hear = |control: Arc<Cluster>| async move {
            drop(control.watch().wait_for(|state| state.number >= number).await);
        };
        join_all(world.machines.iter().map(|machine| hear(machine.control()))).await;
        assert!(began.elapsed() < Duration::from_millis(20));

        world.wires.lock().calls.clear();
        sleep(Duration::from_secs(10)).await;
        for (number, machine) in world.machines.iter().enumerate() {
            let calls = world.wires.lock().calls.iter().filter(|(_, from)| *from == machine.address).count();
            assert!(calls <= if world.leader() == Some(number) { 220 } else { 22 }, "{calls} calls");
        }
    }
}
