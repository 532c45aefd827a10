//! Scrub: what it finds, and how it goes on after a restart.

use std::time::Duration;

use onefold_control::{Control, Pass};
use onefold_disk::{Disk, FragmentKey};

use super::inquiries::{children, root, verify};
use super::machine::{Client, Machine, healed, noise};
use crate::Node;

const MB: usize = 1_000_000;

async fn ended(node: &Node, request: u64) -> Pass {
    let mut states = node.control.watch();
    let ended = states.wait_for(|state| state.scrub.last.as_ref().is_some_and(|it| it.answers >= request));
    let state = tokio::time::timeout(Duration::from_secs(100), ended).await.expect("the pass ends").unwrap();
    state.scrub.last.clone().unwrap()
}

async fn scrub(node: &Node) -> Pass {
    ended(node, node.collector.request_scrub().await.unwrap()).await
}

async fn filled(disks: usize) -> (Machine, Node) {
    let mut machine = Machine::new(1, disks);
    let node = machine.start().await.unwrap();
    Client::of(&node).await.unwrap().set(0, Some(noise(0, MB))).await.unwrap();
    healed(&node).await;
    (machine, node)
}

fn rot(machine: &Machine, bay: usize) {
    let (name, len) = machine.bays[bay].disk.files(".runs").pop().unwrap();
    machine.bays[bay].disk.flip_bit(&name, len - 250_000);
}

#[tokio::test(start_paused = true)]
async fn it_repairs_rot_in_data_and_in_parity_and_counts_what_is_beyond_repair() {
    let (machine, node) = filled(3).await;
    for bay in 0..3 {
        rot(&machine, bay);
        let pass = scrub(&node).await;
        assert_eq!((pass.repaired, pass.lost, pass.cursors.len()), (1, 0, 0));
        assert!(pass.read_bytes >= 3 * MB as u64 / 2, "{pass:?}");
    }
    assert_eq!(verify(&node).await.repaired, 0);

    let (machine, node) = filled(1).await;
    rot(&machine, 0);
    let pass = scrub(&node).await;
    assert_eq!((pass.repaired, pass.lost, pass.damaged_objects, pass.error), (0, 1, 1, None));
}

#[tokio::test(start_paused = true)]
async fn a_fragment_that_is_missing_altogether_is_made_again() {
    let (_machine, node) = filled(3).await;
    let pointer = children(&node, root(&node).await).await[0];
    let (run, disk) = (children(&node, pointer).await[0].run, node.storage.local_disks().remove(0));
    let held = async || disk.list(FragmentKey { run, ..FragmentKey::default() }, run, 10).await.unwrap();
    disk.discard(vec![held().await[0].key], None).await.unwrap();
    scrub(&node).await;
    healed(&node).await;
    assert_eq!(held().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_is_down_is_reported_as_missed() {
    let (machine, node) = filled(3).await;
    machine.bays[0].disk.set_broken(true);
    tokio::time::sleep(Duration::from_secs(2)).await;
    let pass = scrub(&node).await;
    assert_eq!((pass.cursors.len(), pass.lost, pass.damaged_objects), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_it_goes_on_from_its_cursors() {
    let (mut machine, node) = filled(3).await;
    root(&node).await;
    let whole = scrub(&node).await.read_bytes;
    // The pass waits a moment for this disk, and reads the others meanwhile.
    machine.bays[0].disk.set_broken(true);
    let request = node.collector.request_scrub().await.unwrap();
    let has_one_left = |pass: &Pass| pass.cursors.len() == 1;
    node.control.watch().wait_for(|state| state.scrub.pass.as_ref().is_some_and(has_one_left)).await.unwrap();
    drop(node);
    machine.bays[0].disk.set_broken(false);
    rot(&machine, 1);

    let node = machine.restart().await;
    let pass = ended(&node, request).await;
    assert_eq!((pass.read_bytes, pass.cursors.len(), pass.repaired), (whole, 0, 0));
    assert_eq!(scrub(&node).await.repaired, 1);
}
