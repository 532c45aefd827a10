//! Garbage collection on one machine: what it frees, what it spares, and when it runs.

use std::time::Duration;

use bytes::Bytes;
use onefold_block::BlockStore;
use onefold_control::{Control, State};
use onefold_objects::{Conditions, Error, Role};
use tokio::time::{sleep, timeout};

use super::machine::{Bay, Client, Machine, collect, healed, noise};
use crate::{Config, Node};

const MB: usize = 1_000_000;
/// What the catalog, the verdicts and a few tree nodes may take.
const SLACK: u64 = 20_000;
const INTERVAL: Duration = Duration::from_secs(20);

async fn started(disks: usize) -> (Machine, Node, Client) {
    let mut machine = Machine::new(1, disks);
    let node = machine.start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    (machine, node, client)
}

async fn stored(node: &Node) -> u64 {
    node.engine.report().await.stored_bytes
}

async fn until(node: &Node, condition: impl Fn(&State) -> bool) {
    let mut states = node.control.watch();
    timeout(Duration::from_secs(100), states.wait_for(|state| condition(state))).await.unwrap().unwrap();
}

/// Leaves key 1 with the first half of a run whose other half is dead.
async fn half_dead(client: &Client) -> Bytes {
    let whole = noise(1, 2 * MB);
    client.set(0, Some(whole.clone())).await.unwrap();
    client.set(1, Some(whole.slice(..MB))).await.unwrap();
    client.set(0, None).await.unwrap();
    whole.slice(..MB)
}

#[tokio::test(start_paused = true)]
async fn deleted_objects_old_nodes_and_abandoned_uploads_are_all_freed() {
    let (machine, node, client) = started(6).await;
    let empty: u64 = machine.bays.iter().map(|bay| bay.disk.used()).sum();
    for key in 0..40 {
        client.set(key, Some(noise(key as u64, [300, 20_000, 90_000, 900_000][key % 4]))).await.unwrap();
        node.objects.as_ref().unwrap().merge().await.unwrap();
    }
    drop(client.data(noise(50, MB), Role::Object).await.unwrap());
    let (upload, _) = client.upload(50, vec![noise(51, MB)]).await.unwrap();
    client.abort(50, upload).await.unwrap();
    for key in 0..40 {
        client.set(key, None).await.unwrap();
    }

    let before = stored(&node).await;
    let outcome = collect(&node).await;
    assert_eq!((outcome.error, outcome.missed), (None, false));
    assert!(stored(&node).await < SLACK && outcome.freed_bytes.abs_diff(before) < SLACK);
    let used: u64 = machine.bays.iter().map(|bay| bay.disk.used()).sum();
    assert!(used < empty + 2 * MB as u64, "{used} bytes are used, and {empty} at the start");
}

#[tokio::test(start_paused = true)]
async fn a_compacted_run_keeps_its_addresses_and_goes_on_giving_dedup_hits() {
    let (_machine, node, client) = started(6).await;
    let kept = half_dead(&client).await;
    assert!(collect(&node).await.freed_bytes > 800_000);
    assert!(client.get(1).await.unwrap() == Some(kept.clone()));

    client.set(2, Some(kept)).await.unwrap();
    assert!(stored(&node).await < MB as u64 + SLACK);
    client.set(3, Some(noise(1, 2 * MB))).await.unwrap();
    assert!(client.get(3).await.unwrap() == Some(noise(1, 2 * MB)));
}

#[tokio::test(start_paused = true)]
async fn a_run_with_little_garbage_is_not_worth_rewriting() {
    let (_machine, node, client) = started(1).await;
    client.set(0, Some(noise(1, 3 * MB))).await.unwrap();
    client.set(0, Some(noise(1, 3 * MB - 1000))).await.unwrap();
    assert!(collect(&node).await.freed_bytes < SLACK);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_of_a_sweep_loses_nothing_and_the_cycle_is_run_again() {
    for steps in (0..).step_by(3) {
        let (mut machine, node, client) = started(3).await;
        machine.rng.seed(steps);
        let kept = half_dead(&client).await;
        healed(&node).await;
        // In a task, since the test's own future is polled too seldom to come before the sweep.
        let (mut states, power) = (node.control.watch(), machine.power.clone());
        let arming = tokio::spawn(async move {
            drop(states.wait_for(|state| state.collection.verdict.is_some_and(|it| it.is_final)).await);
            power.fail_after(steps);
        });
        node.collector.request().await.unwrap();
        arming.await.unwrap();
        sleep(Duration::from_secs(1)).await;
        if node.control.state().collection.completed == 1 {
            return assert!(steps > 20, "the sweep took only {steps} steps");
        }

        drop((node, client));
        machine.cut_power();
        machine.bays[steps as usize % 3] = Bay::default();
        let node = machine.start().await.unwrap();
        assert!(Client::of(&node).await.unwrap().get(1).await.unwrap() == Some(kept), "after {steps} steps");
        until(&node, |state| state.collection.completed == 1).await;
        healed(&node).await;
        assert!(stored(&node).await < MB as u64 + SLACK, "after {steps} steps");
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_outlasts_any_number_of_cycles() {
    const PIECE: usize = 500_000;
    let (_machine, node, client) = started(3).await;
    // Every other piece is stored already, and deleted as soon as the upload has passed it.
    let pieces: Vec<Bytes> = (0..12).map(|piece| noise(piece, PIECE)).collect();
    for key in (0..pieces.len()).step_by(2) {
        client.set(key, Some(pieces[key].clone())).await.unwrap();
    }
    let (upload, completion) = client.upload(98, vec![noise(98, PIECE)]).await.unwrap();
    let mut writer = client.writer(pieces.len() * PIECE).await.unwrap();
    for (key, piece) in pieces.iter().enumerate() {
        writer.write(piece.clone()).await.unwrap();
        client.set(key, None).await.unwrap();
        assert_eq!(collect(&node).await.error, None);
    }
    let data = writer.finish(Role::Object).await.unwrap();
    collect(&node).await;
    client.put(99, data, Conditions::default()).await.unwrap();
    client.complete(98, upload, completion).await.unwrap();
    collect(&node).await;
    assert!(client.get(99).await.unwrap().unwrap() == pieces.concat());
    assert!(client.get(98).await.unwrap() == Some(noise(98, PIECE)));
}

#[tokio::test(start_paused = true)]
async fn a_download_and_a_copy_keep_a_deleted_object_until_they_end() {
    let (_machine, node, client) = started(3).await;
    for key in 0..2 {
        client.set(key, Some(noise(key as u64, MB))).await.unwrap();
    }
    let download = client.read(client.look_up(0).await.unwrap().unwrap());
    let source = client.look_up(1).await.unwrap().unwrap();
    for key in 0..2 {
        client.set(key, None).await.unwrap();
        collect(&node).await;
    }
    collect(&node).await;
    assert!(download.await.unwrap() == noise(0, MB));
    client.copy(source, 2).await.unwrap();
    assert!(collect(&node).await.freed_bytes >= MB as u64);
    assert!(client.get(2).await.unwrap() == Some(noise(1, MB)));
}

#[tokio::test(start_paused = true)]
async fn a_hold_takes_no_tree_that_was_looked_up_before_a_census() {
    let (_machine, node, _) = started(1).await;
    let overtaken = node.engine.hold();
    collect(&node).await;
    assert!(!overtaken.keep(&[]) && node.engine.hold().keep(&[]));
}

#[tokio::test(start_paused = true)]
async fn cycles_run_on_their_own_after_a_delete_or_a_failed_upload_but_not_on_an_idle_store() {
    let mut machine = Machine::new(1, 3);
    let (mut config, env): (Config, _) = machine.config();
    config.gc.interval = INTERVAL;
    let node = Node::start(config, env).await.unwrap();
    let client = Client::of(&node).await.unwrap();
    client.set(0, Some(noise(0, MB))).await.unwrap();
    until(&node, |state| state.collection.completed == 1).await;
    client.get(0).await.unwrap();
    sleep(3 * INTERVAL).await;
    assert_eq!(node.control.state().collection.completed, 1);

    drop(client.data(noise(1, MB), Role::Object).await.unwrap());
    until(&node, |state| state.collection.freed_bytes >= MB as u64).await;
    client.set(0, None).await.unwrap();
    until(&node, |state| state.collection.freed_bytes >= 2 * MB as u64).await;
}

#[tokio::test(start_paused = true)]
async fn a_cycle_comes_sooner_when_free_space_has_halved() {
    let (machine, node, client) = started(1).await;
    half_dead(&client).await;
    sleep(INTERVAL).await;
    machine.bays[0].disk.leave_free(100 << 20);
    until(&node, |state| state.collection.freed_bytes > 800_000).await;
    assert!(node.control.state().full.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_file_system_that_another_program_fills_still_serves_reads_deletes_and_collection() {
    let (machine, node, client) = started(3).await;
    let kept = half_dead(&client).await;
    client.set(2, Some(noise(2, MB))).await.unwrap();
    machine.bays.iter().for_each(|bay| bay.disk.set_full(true));
    until(&node, |state| state.full.len() == 3).await;
    for len in [10, MB] {
        assert_eq!(client.set(3, Some(noise(3, len))).await, Err(Error::Store(onefold_block::Error::Full)));
    }

    client.set(2, None).await.unwrap();
    until(&node, |state| state.collection.freed_bytes > 1_800_000).await;
    assert!(client.get(1).await.unwrap() == Some(kept));
    machine.bays.iter().for_each(|bay| bay.disk.set_full(false));
    until(&node, |state| state.full.is_empty()).await;
    client.set(3, Some(noise(3, MB))).await.unwrap();
}
