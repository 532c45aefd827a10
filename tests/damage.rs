//! `nodectl scrub`, and `nodectl accept-loss` after more failures than were to be survived.

use std::fs;

use onefold_harness::{MIB, Request, Store, random_bytes, wait_for};
use serde_json::{Value, json};

use crate::collection::spoil;
use crate::fixture::{Bucket, setup};

fn failing_json(store: &Store, command: &str) -> Value {
    let exit = store.nodectl(&["--json", command]);
    assert!(!exit.status.success() && exit.stderr.contains("beyond repair"), "{exit}");
    serde_json::from_str(&exit.stdout).unwrap()
}

#[tokio::test]
async fn scrub_repairs_rot_when_asked_and_on_its_timer_and_fails_if_parity_cannot() {
    for (disks, interval) in [(3, "7d"), (3, "1s"), (1, "7d")] {
        let store = setup().disks(disks).env("ONEFOLD_SCRUB_INTERVAL", interval).start();
        let bucket = Bucket::on(&store).await;
        bucket.put("key", random_bytes(1, MIB)).await;
        assert!((0..disks).any(|disk| spoil(&store, disk, &random_bytes(1, MIB)[200_000..200_032])));
        if disks == 1 {
            assert_eq!(failing_json(&store, "scrub")["damaged_objects"], 1);
            continue;
        } else if interval == "7d" {
            let scrub = store.json(&["scrub"]);
            assert_eq!([&scrub["repaired"], &scrub["damaged_objects"]], [1, 0]);
            assert!(store.nodectl(&["status"]).success().contains("1 run repaired"));
        }
        wait_for("a repair", || (store.status()["scrub"]["repaired"] == 1).then_some(()));
        assert_eq!(store.json(&["verify"])["repaired"], 0);
    }
}

fn log_mentions(store: &Store, disk: usize, text: &str) -> bool {
    let files = fs::read_dir(store.disk(disk)).unwrap().map(|file| file.unwrap().path());
    let mut logs = files.filter(|file| file.extension().is_some_and(|it| it == "log"));
    logs.any(|file| memchr::memmem::find(&fs::read(file).unwrap(), text.as_bytes()).is_some())
}

#[tokio::test]
async fn after_a_log_and_data_are_lost_accept_loss_and_a_new_upload_make_the_store_whole() {
    let mut store = setup().disks(7).args(&["--survive", "1"]).start();
    let mut bucket = Bucket::on(&store).await;
    bucket.put("large", random_bytes(1, 3 * MIB)).await;
    assert_eq!(store.json(&["accept-loss"])["given_up"], json!([]));
    bucket.put("only in the log", "small").await;
    let holders = wait_for("three copies of the record", || {
        let holders: Vec<_> = (0..7).filter(|&disk| log_mentions(&store, disk, "only in the log")).collect();
        (holders.len() == 3).then_some(holders)
    });
    store.kill();
    holders[1..].iter().for_each(|&disk| store.wipe_disk(disk));
    store.restart();

    assert_eq!(store.status()["health"], "unavailable");
    let (found, large) = (failing_json(&store, "verify"), json!([format!("{}/large", bucket.name)]));
    assert!(found["damaged_metadata"] == true && found["damaged"] == large, "{found}");
    let told = store.nodectl(&["accept-loss"]).success();
    assert!(told.contains("was reopened") && told.contains("/large"), "{told}");
    store.nodectl(&["wait", "--timeout", "30s"]).success();

    bucket.client = store.client();
    bucket.assert_holds("only in the log", "small").await;
    bucket.send(Request::get("large")).await.fails(500, "InternalError");
    bucket.put("large", random_bytes(1, 3 * MIB)).await;
    bucket.assert_holds("large", random_bytes(1, 3 * MIB)).await;
    store.json(&["gc"]);
    assert_eq!(store.json(&["verify"])["damaged_objects"], 0);
}

#[tokio::test]
async fn rot_in_an_encrypted_object_is_read_around() {
    let store = setup().disks(6).start();
    let (bucket, body) = (Bucket::on(&store).await, random_bytes(1, 4 * MIB));
    bucket
        .send(Request::put("key").header("x-amz-server-side-encryption", "AES256").body(body.clone()))
        .await
        .ok();
    for disk in 0..6 {
        let runs = fs::read(store.disk(disk).join("0000000000.runs")).unwrap();
        assert!(spoil(&store, disk, &runs[100_000 + disk * 140_000..][..32]));
    }
    bucket.assert_holds("key", body).await;
}
