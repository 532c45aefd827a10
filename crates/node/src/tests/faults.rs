//! Disks that die, rot, fill up or are not mounted.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::LogStore;
use onefold_control::{Change, Claim, Control, RangeChange};
use onefold_engine::Health;
use onefold_objects::Error;

use super::machine::{Bay, Client, Machine, healed, noise};
use crate::{Config, Node};

const SIZES: [usize; 4] = [300, 50_000, 900_000, 5_000_000];

fn object(key: usize) -> Option<Bytes> {
    Some(noise(key as u64, SIZES[key % SIZES.len()]))
}

pub async fn fill(node: &Node, keys: std::ops::Range<usize>) {
    let client = Client::of(node).await.unwrap();
    for key in keys {
        client.set(key, object(key)).await.unwrap();
    }
}

pub async fn assert_holds(node: &Node, keys: std::ops::Range<usize>) {
    let client = Client::of(node).await.unwrap();
    for key in keys {
        assert!(client.get(key).await.unwrap() == object(key), "key {key}");
    }
}

pub async fn filled(disks: usize) -> (Machine, Node) {
    let mut machine = Machine::new(1, disks);
    let node = machine.start().await.unwrap();
    fill(&node, 0..4).await;
    node.objects.as_ref().unwrap().merge().await.unwrap();
    healed(&node).await;
    (machine, node)
}

async fn condition(node: &Node) -> (Health, u32) {
    tokio::time::sleep(Duration::from_secs(2)).await;
    let report = node.engine.report().await;
    (report.health, report.survives.disks)
}

/// Flips a bit every `step` bytes of the disk's fragments, past the head of the first frame.
fn rot(bay: &Bay, from: usize, step: usize) {
    for (name, len) in bay.disk.files(".runs") {
        (from..len).step_by(step).for_each(|offset| bay.disk.flip_bit(&name, offset));
    }
}

#[tokio::test(start_paused = true)]
async fn every_disk_can_be_replaced_two_at_a_time_and_dedup_goes_on() {
    let (mut machine, node) = filled(6).await;
    let stored = node.engine.report().await.stored_bytes;
    for pair in [0, 2, 4] {
        machine.bays[pair..pair + 2].fill_with(Bay::default);
        // Not a power cut, which may also take the latest entries of the dedup index.
        machine.kill();
        let node = machine.start().await.unwrap();
        assert_holds(&node, 0..4).await;
        healed(&node).await;
        assert_eq!(node.engine.report().await.stored_bytes, stored);
    }
    machine.kill();
    let node = machine.start().await.unwrap();
    healed(&node).await;
    fill(&node, 0..4).await;
    assert_eq!(node.engine.report().await.stored_bytes, stored);
}

#[tokio::test(start_paused = true)]
async fn service_goes_on_while_two_disks_die_and_stops_at_the_third() {
    let (mut machine, node) = filled(6).await;
    for (disk, survives) in [(0, 1), (1, 0)] {
        machine.bays[disk].disk.set_broken(true);
        fill(&node, 4 * (disk + 1)..4 * (disk + 2)).await;
        assert_holds(&node, 0..4 * (disk + 2)).await;
        assert_eq!(condition(&node).await, (Health::Degraded, survives));
    }
    let client = Client::of(&node).await.unwrap();
    machine.bays[2].disk.set_broken(true);
    assert_eq!(condition(&node).await.0, Health::Unavailable);
    assert!(client.set(99, object(99)).await.is_err());

    machine.bays.iter().for_each(|bay| bay.disk.set_broken(false));
    healed(&machine.restart().await).await;
    machine.bays[4..].fill_with(Bay::default);
    assert_holds(&machine.restart().await, 0..12).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_grows_from_one_disk_to_six_and_then_survives_losing_the_first() {
    let (mut machine, _) = filled(1).await;
    machine.bays.resize_with(6, Bay::default);
    let node = machine.restart().await;
    healed(&node).await;
    let report = node.engine.report().await;
    let raw: u64 = report.usage.values().map(|usage| usage.raw_bytes).sum();
    assert!(
        (1.5..1.52).contains(&(raw as f64 / report.stored_bytes as f64)),
        "{raw} for {}",
        report.stored_bytes
    );

    machine.bays[..2].fill_with(Bay::default);
    assert_holds(&machine.restart().await, 0..4).await;
}

#[tokio::test(start_paused = true)]
async fn rot_on_two_disks_is_read_around_and_repaired() {
    let (machine, node) = filled(6).await;
    machine.bays[1..3].iter().for_each(|bay| rot(bay, 100, 30_000));
    assert_holds(&node, 0..4).await;
    assert!(node.engine.counters().decoded_reads.load(Relaxed) > 0);
    healed(&node).await;

    let decoded = node.engine.counters().decoded_reads.load(Relaxed);
    assert_holds(&node, 0..4).await;
    assert_eq!(node.engine.counters().decoded_reads.load(Relaxed), decoded);
}

#[tokio::test(start_paused = true)]
async fn rot_on_every_disk_in_different_places_loses_nothing() {
    let (machine, node) = filled(6).await;
    (0..).zip(&machine.bays).for_each(|(disk, bay)| rot(bay, 400_000 + disk * 140_000, usize::MAX));
    assert_holds(&node, 0..4).await;
}

#[tokio::test(start_paused = true)]
async fn rot_beyond_parity_is_an_error_and_uploading_again_heals_it() {
    let (mut machine, node) = filled(1).await;
    rot(&machine.bays[0], 3_000_000, usize::MAX);
    let read = Client::of(&node).await.unwrap().get(3).await;
    assert!(matches!(read, Err(Error::Store(onefold_block::Error::Damaged(_)))));
    healed(&node).await;

    machine.kill();
    let node = machine.start().await.unwrap();
    fill(&node, 3..4).await;
    assert_holds(&node, 0..4).await;
}

#[tokio::test(start_paused = true)]
async fn full_disks_refuse_writes_serve_reads_and_recover_unaided() {
    let (machine, node) = filled(6).await;
    let client = Client::of(&node).await.unwrap();
    machine.bays.iter().for_each(|bay| bay.disk.set_full(true));
    assert!(matches!(client.set(7, object(7)).await, Err(Error::Store(onefold_block::Error::Full))));
    assert_holds(&node, 0..4).await;
    node.control.watch().wait_for(|state| !state.full.is_empty()).await.unwrap();
    assert!(client.set(4, object(4)).await.is_err());

    machine.bays.iter().for_each(|bay| bay.disk.set_full(false));
    tokio::time::sleep(Duration::from_secs(10)).await;
    fill(&node, 4..8).await;
    assert_holds(&node, 0..8).await;
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_is_not_mounted_is_never_written() {
    let (mut machine, _) = filled(6).await;
    let real = std::mem::replace(&mut machine.bays[3], Bay { mounted: false, ..Bay::default() });
    let node = machine.restart().await;
    fill(&node, 4..8).await;
    assert_eq!(condition(&node).await, (Health::Degraded, 1));
    assert_eq!(machine.bays[3].disk.files(""), []);

    machine.bays[3] = real;
    healed(&machine.restart().await).await;
}

#[tokio::test(start_paused = true)]
async fn with_half_its_disks_gone_a_node_refuses_to_start_and_touches_nothing() {
    let (mut machine, _) = filled(6).await;
    let whole = machine.bays.clone();
    machine.bays[..3].fill_with(Bay::default);
    machine.cut_power();
    assert!(machine.start().await.err().unwrap().to_string().contains("only 3 of this node's 6 disks"));
    assert_eq!(machine.bays[0].disk.files(""), []);

    machine.bays = whole;
    assert_holds(&machine.restart().await, 0..4).await;
}

#[tokio::test(start_paused = true)]
async fn a_log_whose_move_fails_says_so_without_being_called() {
    let mut machine = Machine::new(1, 6);
    let (config, env) = machine.config();
    let node = Node::start(Config { access: false, ..config }, env).await.unwrap();
    let state = node.control.change(Change::Ranges(RangeChange::Found(node.storage.node))).await.unwrap();
    let range = state.ranges.holding(b"").unwrap();
    let log = node.engine.open(range.log, range.tenure).await.unwrap().log;

    // The claim makes the move fail, and the loss of one of the log's disks starts it.
    let claim = Change::ClaimLog { owner: range.log, claim: Claim::Tenure(range.tenure) };
    let state = node.control.change(claim).await.unwrap();
    let path = &state.disks[&state.logs[&range.log].disks[0]].path;
    machine.bays[path.split('/').nth(2).unwrap().parse::<usize>().unwrap()].disk.set_broken(true);
    let ended = tokio::time::timeout(Duration::from_secs(60), log.ended()).await;
    assert_eq!(ended, Ok(onefold_block::Error::Deposed));
}
