//! One machine's disks: added, replaced and removed while it serves, and lost beyond its majority.

use std::fs;

use onefold_harness::{Exit, MIB, Process, Store, binaries, holds_open, random_bytes, wait_for};

use crate::fixture::{Bucket, setup};

fn path(store: &Store, disk: usize) -> String {
    store.disk(disk).display().to_string()
}

fn disks(store: &Store) -> Vec<String> {
    let list = store.json(&["disk", "list"]);
    let up = list["disks"].as_array().unwrap().iter().filter(|disk| disk["state"] == "up");
    up.map(|disk| disk["path"].as_str().unwrap().to_owned()).collect()
}

fn wait_released(store: &Store, disk: usize) {
    wait_for("the folder to be let go", || (!holds_open(store.pid(), &store.disk(disk))).then_some(()));
}

#[track_caller]
fn assert_refused(exit: Exit, expected: &str) {
    assert!(
        !exit.status.success() && exit.stderr.lines().count() == 1 && exit.stderr.contains(expected),
        "{exit}"
    );
}

#[tokio::test]
async fn disks_come_and_go_while_it_serves_and_the_command_line_stays_the_same() {
    let mut store = setup().disks(2).start();
    let (mut bucket, data) = (Bucket::on(&store).await, random_bytes(1, 3 * MIB));
    bucket.put("key", data.clone()).await;
    store.nodectl(&["disk", "add", &format!("{}=1GiB", path(&store, 2)), "--no-wait"]).success();
    let added = store.nodectl(&["disk", "add", &path(&store, 3)]).success();
    assert_eq!(added, "healthy; survives the loss of 1 disk\n");

    assert!(holds_open(store.pid(), &store.disk(0)));
    store.nodectl(&["disk", "remove", &path(&store, 0)]).success();
    wait_released(&store, 0);
    assert_refused(store.nodectl(&["disk", "add", &path(&store, 0)]), "empty it");

    store.wipe_disk(2);
    wait_released(&store, 2);
    store.nodectl(&["disk", "add", &path(&store, 2)]).success();

    // The removed disk's folder is intact, then missing, then empty.
    for (change, expected) in [(0, 1..4), (1, 1..4), (2, 0..4)] {
        store.kill();
        match change {
            1 => fs::remove_dir_all(store.disk(0)).unwrap(),
            2 => fs::create_dir(store.disk(0)).unwrap(),
            _ => {}
        }
        store.restart();
        store.nodectl(&["wait", "--timeout", "50s"]).success();
        assert_eq!(disks(&store), expected.map(|disk| path(&store, disk)).collect::<Vec<_>>());
        assert_eq!(store.process().stderr().contains("was removed, and is left alone"), change < 2);
        bucket.client = store.client();
        bucket.assert_holds("key", data.clone()).await;
    }
    assert_eq!(store.status()["disks"][2]["size_bytes"], 1 << 30);
}

#[test]
fn a_folder_that_cannot_be_a_disk_is_refused_with_one_line() {
    let (store, mut other) = (setup().start(), setup().start());
    let add = |words: &[&str]| store.nodectl(&[&["disk", "add"], words].concat());
    fs::write(store.disk(1), "").unwrap();
    assert_refused(add(&["relative"]), "must be absolute");
    assert_refused(add(&[&format!("{}/", path(&store, 0))]), "a disk of this node already");
    assert_refused(add(&[&format!("{}/below", path(&store, 1))]), "cannot be written");
    assert_refused(add(&[&format!("{}=lots", path(&store, 2))]), "is not a size");
    assert_refused(add(&["nobody", &path(&store, 2)]), "no storage node is called");
    assert_refused(add(&[&path(&other, 0)]), "in use by another process");
    other.kill();
    assert_refused(add(&[&path(&other, 0)]), "belongs to another cluster");
    assert!(disks(&store).len() == 1 && !store.disk(2).exists());
    other.restart();
}

#[tokio::test]
async fn a_machine_that_lost_half_its_disks_starts_after_recover() {
    let mut store = setup().disks(4).start();
    let (mut bucket, data) = (Bucket::on(&store).await, random_bytes(1, MIB));
    bucket.put("key", data.clone()).await;
    let recover =
        |disks: &[String]| Process::run(binaries!().onefold().args(["recover", "--disk"]).args(disks));
    let all: Vec<String> = (0..4).map(|disk| path(&store, disk)).collect();
    assert_refused(recover(&all), "in use by another process");
    store.kill();
    assert!(recover(&all).success().contains("Nothing was changed"));
    assert_refused(recover(&[path(&store, 9)]), "none of these folders");

    let hidden = |disk: usize| store.disk(disk + 10);
    let moves = [2, 3].map(|disk| (store.disk(disk), hidden(disk)));
    moves.iter().for_each(|(from, to)| fs::rename(from, to).unwrap());
    assert_refused(store.try_restart().unwrap_err(), "onefold recover");
    let said = recover(&all).success();
    assert!(
        said.contains(&format!("Missing  {}, {}", all[2], all[3])) && said.contains("accept-loss"),
        "{said}"
    );

    // One of them turns up again, which gives the metadata log its majority.
    store.restart();
    assert_eq!(store.status()["has_majority"], true);
    store.nodectl(&["disk", "add", moves[0].1.to_str().unwrap(), "--no-wait"]).success();
    wait_for("the log to open", || (store.status()["objects"] == 1).then_some(()));
    bucket.client = store.client();
    bucket.assert_holds("key", data).await;
}
