//! What a survey writes, in which order, and what it may never drop.

use std::collections::BTreeSet;
use std::time::Duration;

use onefold_block::{DiskId, Error, RunId};
use onefold_collect::{Finding, Inquiry, Pace};
use onefold_control::{Alteration, Change, Control};
use onefold_disk::{Check, Disk, Fragment, FragmentHead, FragmentKey, LocalDisk, Payload, Purpose};
use onefold_engine::{Margin, Pass, Span};
use onefold_objects::Role;
use tokio::time::sleep;

use super::machine::{Bay, Client, Machine, collect, healed, inquire, noise, path};
use crate::{Config, Node};

const GRACE: Duration = Duration::from_secs(20);
const OBJECTS: usize = 60;
const BYTES: usize = 40_000;

async fn start(machine: &mut Machine) -> Node {
    let (config, env) = machine.config();
    Node::start(Config { gc: Pace { grace: GRACE, ..Pace::default() }, ..config }, env).await.unwrap()
}

async fn filled(disks: usize) -> (Machine, Node) {
    let mut machine = Machine::new(1, disks);
    let node = start(&mut machine).await;
    let client = Client::of(&node).await.unwrap();
    for key in 0..OBJECTS {
        client.set(key, Some(noise(key as u64, BYTES))).await.unwrap();
    }
    node.objects.as_ref().unwrap().merge().await.unwrap();
    healed(&node).await;
    (machine, node)
}

async fn assert_whole(node: &Node) {
    let client = Client::of(node).await.unwrap();
    for key in 0..OBJECTS {
        assert!(client.get(key).await.unwrap() == Some(noise(key as u64, BYTES)), "key {key}");
    }
}

async fn keys_on(disk: &LocalDisk) -> Vec<FragmentKey> {
    let heads = disk.list(FragmentKey::default(), RunId::LAST, 100_000).await.unwrap_or_default();
    heads.iter().map(|head| head.key).collect()
}

/// Of data runs, on the disks in service.
async fn fragments(node: &Node) -> BTreeSet<(FragmentKey, DiskId)> {
    let mut all = BTreeSet::new();
    for disk in node.storage.local_disks() {
        let keys = keys_on(&disk).await.into_iter().filter(|key| !key.run.is_tree());
        all.extend(keys.map(|key| (key, disk.label().disk)));
    }
    all
}

fn disk_in(node: &Node, bay: usize) -> DiskId {
    node.control.state().disk_at(node.storage.node, &path(bay)).unwrap()
}

async fn remove(node: &Node, bay: usize) {
    let disk = disk_in(node, bay);
    node.collector.alter(Alteration::Remove { disks: [disk].into(), force: false }).await.unwrap().unwrap();
    healed(node).await;
    assert!(node.control.state().retired.contains(&disk));
}

#[tokio::test(start_paused = true)]
async fn a_new_disk_gets_its_share_and_nothing_else_is_rewritten() {
    let (mut machine, node) = filled(14).await;
    let before = fragments(&node).await;
    drop(node);
    machine.cut_power();
    machine.bays.push(Bay::default());
    let node = start(&mut machine).await;
    healed(&node).await;

    let after = fragments(&node).await;
    let keys = |held: &BTreeSet<(FragmentKey, DiskId)>| held.iter().map(|(key, _)| *key).collect::<Vec<_>>();
    assert_eq!(keys(&before), keys(&after));
    let moved: Vec<_> = after.difference(&before).collect();
    let onto_new = moved.iter().filter(|(_, disk)| *disk == disk_in(&node, 14)).count();
    assert!(onto_new > before.len() / 20 && moved.len() < before.len() / 12, "{onto_new} of {}", moved.len());
    assert_whole(&node).await;
}

#[tokio::test(start_paused = true)]
async fn others_stand_in_for_a_disk_only_after_the_grace_and_until_it_is_back() {
    let (mut machine, node) = filled(14).await;
    let (usual, dead) = (fragments(&node).await, disk_in(&node, 3));
    let healthy: BTreeSet<_> = usual.iter().copied().filter(|(_, disk)| *disk != dead).collect();
    machine.bays[3].disk.set_broken(true);
    sleep(GRACE - Duration::from_secs(1)).await;
    assert_eq!((node.engine.report().await.survives.disks, &fragments(&node).await), (1, &healthy));

    sleep(Duration::from_secs(8)).await;
    let (report, stood_in) = (node.engine.report().await, fragments(&node).await);
    assert_eq!((report.survives.disks, report.is_protected, report.repairing), (2, true, false));
    assert!(stood_in.is_superset(&healthy) && stood_in.len() == usual.len());
    [4, 5].into_iter().for_each(|bay| machine.bays[bay].disk.set_broken(true));
    sleep(Duration::from_secs(3)).await;
    assert_whole(&node).await;

    drop(node);
    machine.cut_power();
    machine.bays.iter().for_each(|bay| bay.disk.set_broken(false));
    let node = start(&mut machine).await;
    healed(&node).await;
    assert_eq!(fragments(&node).await, usual);
}

#[tokio::test(start_paused = true)]
async fn the_runs_with_the_least_left_are_rebuilt_first() {
    let (_machine, node) = filled(6).await;
    let (disks, whole) = (node.storage.local_disks(), fragments(&node).await);
    let is_worst = |key: &FragmentKey| key.run.serial.count.is_multiple_of(4);
    let mut second = keys_on(&disks[1]).await;
    second.retain(is_worst);
    disks[0].discard(keys_on(&disks[0]).await, None).await.unwrap();
    disks[1].discard(second, None).await.unwrap();

    let survey = node.engine.begin_survey().await.unwrap();
    let span = Span::deal(&node.control.state(), &[node.storage.node], 1)[&node.storage.node][0];
    let counted = node.engine.survey(&survey, Pass::Count, span).await.unwrap().0.bytes;
    let least = *counted.keys().next().unwrap();
    node.engine.survey(&survey, Pass::Settle(least, None), span).await.unwrap();
    let held = fragments(&node).await;
    for (key, _) in &whole {
        let count = held.iter().filter(|(other, _)| other.run == key.run).count();
        assert_eq!(count, if is_worst(key) { 6 } else { 5 });
    }

    node.engine.begin_survey().await.unwrap();
    assert!(matches!(node.engine.survey(&survey, Pass::Count, span).await, Err(Error::Deposed)));
}

#[tokio::test(start_paused = true)]
async fn rot_in_a_source_does_not_reach_the_rebuilt_fragment() {
    let (mut machine, node) = filled(6).await;
    drop(node);
    machine.cut_power();
    let (name, len) = machine.bays[1].disk.files(".runs").remove(0);
    (1..50).for_each(|at| machine.bays[1].disk.flip_bit(&name, len / 50 * at + 777));
    machine.bays[0] = Bay::default();
    let node = start(&mut machine).await;
    healed(&node).await;
    [1, 2].into_iter().for_each(|bay| machine.bays[bay].disk.set_broken(true));
    sleep(Duration::from_secs(3)).await;
    assert_whole(&node).await;
}

async fn copy_of(disk: &LocalDisk, head: FragmentHead) -> Fragment {
    let bytes = disk.read(head.key, 0..head.shape.fragment_len, Check::Disk).await.unwrap().unwrap();
    Fragment { head, payload: Payload::new(bytes) }
}

/// Writes the fragment with other bytes than its checksums are of.
async fn write_rotten(disk: &LocalDisk, mut fragment: Fragment) {
    fragment.payload.bytes = fragment.payload.bytes.iter().map(|byte| !byte).collect();
    disk.write(vec![fragment], Purpose::Client, u64::MAX).await.unwrap();
}

async fn data_heads(disk: &LocalDisk) -> Vec<FragmentHead> {
    let heads = disk.list(FragmentKey::default(), RunId::LAST, 100_000).await.unwrap();
    heads.into_iter().filter(|head| !head.key.run.is_tree()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_thin_and_rotten_generation_does_not_replace_the_whole_one_below_it() {
    let (_machine, node) = filled(6).await;
    for disk in node.storage.local_disks() {
        for head in data_heads(&disk).await.into_iter().filter(|head| head.key.index < head.shape.data) {
            let mut fragment = copy_of(&disk, head).await;
            fragment.head.key.generation.round += 1;
            match head.key.index {
                0 => write_rotten(&disk, fragment).await,
                _ => disk.write(vec![fragment], Purpose::Client, u64::MAX).await.unwrap(),
            }
        }
    }
    node.control.change(Change::WantSurvey).await.unwrap();
    healed(&node).await;
    assert_whole(&node).await;
}

#[tokio::test(start_paused = true)]
async fn what_a_disk_that_is_down_could_mend_is_not_called_damaged() {
    let (machine, node) = filled(6).await;
    for disk in &node.storage.local_disks()[..2] {
        for head in data_heads(disk).await {
            write_rotten(disk, copy_of(disk, head).await).await;
        }
    }
    let sound = node.storage.local_disks()[2].label().disk;
    let bay = (0..6).find(|&bay| disk_in(&node, bay) == sound).unwrap();
    machine.bays[bay].disk.set_broken(true);
    sleep(Duration::from_secs(3)).await;
    let client = Client::of(&node).await.unwrap();
    for key in 0..OBJECTS {
        let read = client.get(key).await;
        assert!(
            matches!(read, Err(onefold_objects::Error::Store(Error::Unavailable(_)))),
            "{:?}",
            read.map(drop)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_that_would_crowd_its_disk_is_passed_over() {
    let mut machine = Machine::new(1, 6);
    machine.bays.iter_mut().for_each(|bay| bay.cap = Some(2 << 20));
    let node = start(&mut machine).await;
    let client = Client::of(&node).await.unwrap();
    for key in 0..OBJECTS {
        client.set(key, Some(noise(key as u64, BYTES))).await.unwrap();
    }
    healed(&node).await;
    let (disk, whole) = (&node.storage.local_disks()[0], fragments(&node).await);
    disk.discard(keys_on(disk).await, None).await.unwrap();

    // With one disk empty, the mean is more than any can have once all is back.
    let (survey, mean) = (node.engine.begin_survey().await.unwrap(), node.engine.mean_leeway().await);
    let span = Span::deal(&node.control.state(), &[node.storage.node], 1)[&node.storage.node][0];
    let deferred = async |leeway| {
        let (mut next, mut deferred) = (Some(span), 0);
        while let Some(span) = next {
            let (tally, rest) =
                node.engine.survey(&survey, Pass::Settle(Margin::Safe, Some(leeway)), span).await.unwrap();
            (next, deferred) = (rest, deferred + tally.deferred);
        }
        deferred
    };
    assert!((1..(OBJECTS * BYTES / 2) as u64).contains(&deferred(mean).await));
    assert_eq!((deferred(mean.divided_by(2)).await, fragments(&node).await), (0, whole));
}

#[tokio::test(start_paused = true)]
async fn a_removed_disk_may_go_and_a_power_cut_only_delays_that() {
    let (mut machine, node) = filled(7).await;
    let disks = [disk_in(&node, 0)].into();
    node.collector.alter(Alteration::Remove { disks, force: false }).await.unwrap().unwrap();
    drop(node);
    for steps in (40..).step_by(40).take(12) {
        machine.cut_power();
        machine.power.fail_after(steps);
        let (config, env) = machine.config();
        let running = tokio::time::timeout(Duration::from_secs(2), Node::start(config, env)).await;
        sleep(Duration::from_secs(2)).await;
        drop(running);
    }
    let node = machine.restart().await;
    healed(&node).await;
    assert_eq!((node.control.state().disks.len(), fragments(&node).await.len() % 6), (6, 0));
    (0..3).for_each(|bay| machine.bays[bay].disk.set_broken(true));
    sleep(Duration::from_secs(3)).await;
    assert_whole(&node).await;
}

#[tokio::test(start_paused = true)]
async fn a_run_with_a_lost_block_takes_its_other_blocks_off_a_leaving_disk() {
    let mut machine = Machine::new(1, 1);
    let node = start(&mut machine).await;
    let (client, object) = (Client::of(&node).await.unwrap(), noise(1, 900_000));
    client.set(0, Some(object.clone())).await.unwrap();
    client.set(1, Some(object.slice(400_000..))).await.unwrap();
    node.objects.as_ref().unwrap().merge().await.unwrap();
    let (name, _) = machine.bays[0].disk.files(".runs").remove(0);
    machine.bays[0].disk.flip_bit(&name, 100_000);
    drop((client, node));
    machine.cut_power();
    machine.bays.push(Bay::default());
    let node = start(&mut machine).await;
    remove(&node, 0).await;
    machine.bays[0].disk.set_broken(true);

    let client = Client::of(&node).await.unwrap();
    assert!(client.get(1).await.unwrap() == Some(object.slice(400_000..)));
    let Ok(Finding::Verified(found)) = inquire(&node, Inquiry::Verify).await else {
        panic!("no verification")
    };
    assert_eq!(found.damaged, ["bucket/0"]);
    client.set(0, Some(object.clone())).await.unwrap();
    assert!(client.get(0).await.unwrap() == Some(object));
}

#[tokio::test(start_paused = true)]
async fn what_a_torn_write_left_is_collected_although_its_group_has_moved() {
    let (mut machine, node) = filled(14).await;
    let (before, disks) = (fragments(&node).await, node.storage.local_disks());
    for seed in 0..40 {
        let data = Client::of(&node).await.unwrap().data(noise(1000 + seed, BYTES), Role::Object).await;
        drop(data.unwrap());
    }
    for disk in &disks[4..] {
        let mut torn = keys_on(disk).await;
        torn.retain(|key| !key.run.is_tree() && !before.contains(&(*key, disk.label().disk)));
        disk.discard(torn, None).await.unwrap();
    }
    drop((disks, node));
    machine.cut_power();
    machine.bays.extend((0..6).map(|_| Bay::default()));
    let node = start(&mut machine).await;
    healed(&node).await;
    assert!(fragments(&node).await.len() > before.len());
    assert_eq!((collect(&node).await.error, fragments(&node).await.len()), (None, before.len()));
}
