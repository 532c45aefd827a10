//! Disks that are added to a running machine, removed from it, or lost beyond its majority.

use std::time::Duration;

use onefold_control::{Alteration, Control};
use tokio::time::{sleep, timeout};

use super::faults::{assert_holds, fill, filled};
use super::machine::{Bay, Machine, healed, path};
use crate::{Config, Node, Survive};

const PATIENCE: Duration = Duration::from_secs(120);

async fn add(node: &Node, bay: usize) -> Result<(), String> {
    node.add_disk(None, &path(bay), None).await.map(drop)
}

async fn remove(node: &Node, bay: usize) {
    let disk = node.control.state().disk_at(node.storage.node, &path(bay)).unwrap();
    node.collector.alter(Alteration::Remove { disks: [disk].into(), force: true }).await.unwrap().unwrap();
    let released = async {
        while node.storage.disk(disk).is_some() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(PATIENCE, released).await.expect("the disk is released");
    assert!(node.control.state().retired.contains(&disk));
}

fn bays(node: &Node) -> Vec<usize> {
    let open = node.storage.opened();
    let bays: Vec<usize> =
        (0..9).filter(|&bay| open.iter().any(|open| open.drive.path() == path(bay))).collect();
    assert_eq!(node.control.register_disks(), open.iter().map(|open| open.id()).collect());
    bays
}

async fn recover(machine: &mut Machine) -> bool {
    let (config, env) = machine.config();
    crate::recover(config.drives, &env).await.unwrap().is_needed
}

#[tokio::test(start_paused = true)]
async fn added_disks_are_found_again_even_through_a_retired_one() {
    let (mut machine, node) = filled(1).await;
    for bay in 1..4 {
        add(&node, bay).await.unwrap();
    }
    assert!(add(&node, 2).await.unwrap_err().contains("a disk of this node already"));
    healed(&node).await;
    assert_eq!(node.engine.report().await.survives.disks, 1);

    remove(&node, 0).await;
    assert!(add(&node, 0).await.unwrap_err().contains("empty it"));
    healed(&node).await;
    let stored = node.engine.report().await.stored_bytes;
    fill(&node, 3..4).await;
    assert!(node.engine.report().await.stored_bytes < stored + 100_000, "the index has moved");

    machine.spares.lock().insert(2, Bay::default());
    let node = machine.restart().await;
    assert_holds(&node, 0..4).await;
    healed(&node).await;
    assert_eq!(bays(&node), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_power_cut_at_any_step_of_adding_a_disk_leaves_a_machine_that_starts() {
    let (mut cut_short, mut steps) = (true, 0);
    while cut_short {
        let mut machine = Machine::new(steps, 1 + steps as usize % 2 * 2);
        let node = machine.start().await.unwrap();
        fill(&node, 0..2).await;
        machine.power.fail_after(steps);
        drop(timeout(PATIENCE, add(&node, 5)).await);
        cut_short = !machine.power.is_on() || steps % 2 == 0;
        drop(node);

        let node = machine.restart().await;
        assert_holds(&node, 0..2).await;
        drop(add(&node, 5).await);
        assert!(bays(&node).contains(&5), "after {steps} steps");
        steps += 7;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_disk_is_replaced_without_a_restart() {
    let (mut machine, node) = filled(3).await;
    for bay in 0..3 {
        machine.bays[bay].disk.set_broken(true);
        sleep(Duration::from_secs(3)).await;
        machine.spares.lock().insert(bay, Bay { mounted: false, ..Bay::default() });
        assert!(add(&node, bay).await.unwrap_err().contains("is not mounted"));
        machine.spares.lock().insert(bay, Bay::default());
        add(&node, bay).await.unwrap();
        healed(&node).await;
    }
    assert_eq!((node.control.state().disks.len(), bays(&node)), (3, vec![0, 1, 2]));
    assert_holds(&machine.restart().await, 0..4).await;
}

#[tokio::test(start_paused = true)]
async fn a_retired_disk_is_left_alone_unless_it_is_emptied() {
    let (mut machine, node) = filled(4).await;
    remove(&node, 1).await;
    let unmounted = Bay { mounted: false, ..Bay::default() };
    let broken = Bay::default();
    broken.disk.set_broken(true);
    for bay in [machine.bays[1].clone(), unmounted.clone(), broken] {
        machine.bays[1] = bay;
        let node = machine.restart().await;
        healed(&node).await;
        assert_eq!(bays(&node), [0, 2, 3]);
    }
    assert_eq!(unmounted.disk.files(""), []);

    machine.bays[1] = Bay::default();
    let node = machine.restart().await;
    assert_holds(&node, 0..4).await;
    assert_eq!(bays(&node), [0, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_survive_flag_counts_only_when_it_changes() {
    let mut machine = Machine::new(1, 3);
    for (flag, expected) in [(1, 1), (1, 4), (3, 3), (3, 4)] {
        machine.cut_power();
        let (config, env) = machine.config();
        let node = Node::start(Config { survive: Survive::WhenChanged(flag), ..config }, env).await.unwrap();
        assert_eq!(node.control.state().survive, expected);
        node.collector
            .alter(Alteration::Set { survive: 4, racks: Default::default() })
            .await
            .unwrap()
            .unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_with_half_its_disks_starts_at_the_operators_word() {
    let (mut machine, node) = filled(2).await;
    machine.bays[1].disk.set_broken(true);
    sleep(Duration::from_secs(3)).await;
    assert!(add(&node, 5).await.unwrap_err().contains("onefold recover"));

    machine.cut_power();
    assert!(machine.start().await.err().unwrap().to_string().contains("onefold recover"));
    assert!(recover(&mut machine).await && recover(&mut machine).await);
    for steps in (0..).step_by(3) {
        machine.cut_power();
        machine.power.fail_after(steps);
        let (config, env) = machine.config();
        if let Ok(node) = Node::start(Config { access: false, ..config }, env).await {
            assert!(steps > 0 && node.control.state().era() > 0);
            break;
        }
        assert!(!machine.power.is_on(), "after {steps} steps");
    }
    machine.cut_power();
    assert!(!recover(&mut machine).await);

    machine.bays[1].disk.set_broken(false);
    let node = machine.restart().await;
    assert!(node.control.state().era() > 0);
    assert_holds(&node, 0..4).await;
}

#[tokio::test(start_paused = true)]
async fn the_word_given_on_a_stale_disk_by_mistake_loses_nothing() {
    let (mut machine, node) = filled(3).await;
    machine.bays[0].disk.set_broken(true);
    fill(&node, 4..8).await;
    node.objects.as_ref().unwrap().merge().await.unwrap();
    machine.cut_power();
    machine.bays[0].disk.set_broken(false);

    let others = machine.bays.split_off(1);
    assert!(recover(&mut machine).await);
    machine.bays.extend(others);
    let node = machine.restart().await;
    assert_eq!(node.control.state().era(), 0);
    assert_holds(&node, 0..8).await;
}
