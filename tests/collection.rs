//! Space coming back, a full store, and `nodectl gc`, `usage`, `verify` and `bucket list`.

use std::fs;
use std::os::unix::fs::FileExt;

use onefold_harness::{KIB, MIB, Request, Store, random_bytes, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Bucket, delete_objects, setup};

fn number(document: &Value, field: &str) -> u64 {
    document[field].as_u64().unwrap_or_else(|| panic!("no number `{field}` in {document}"))
}

async fn delete_all(bucket: &Bucket) {
    bucket.send(delete_objects(&bucket.keys().await, "")).await.ok();
}

#[tokio::test]
async fn after_everything_is_deleted_a_cycle_returns_its_space_to_the_file_system() {
    let mut store = setup().disks(3).start();
    let (bucket, empty) = (Bucket::on(&store).await, store.allocated());
    for key in 0..200 {
        let len = if key < 8 { 8 * MIB } else { 20 * KIB };
        bucket.put(&key.to_string(), random_bytes(key, len)).await;
    }
    let upload = bucket.start_upload("abandoned").await;
    upload.put_part(1, random_bytes(200, 4 * MIB)).await;
    upload.abort().await.has_status(204);
    let peak = store.allocated();
    delete_all(&bucket).await;

    assert!(number(&store.json(&["gc"]), "freed_bytes") > 68 * MIB as u64);
    let left = store.allocated();
    assert!(empty <= 3 * 16 * MIB as u64 && left < empty + (peak - empty) / 50, "{empty}, {peak}, {left}");
    assert!(store.nodectl(&["status"]).success().contains(" freed at "));
    store.restart();
    assert!(store.count("stored_bytes") < 64 * KIB as u64);
    assert_eq!(store.status()["gc"]["completed"], 1);
}

#[tokio::test]
async fn a_full_store_refuses_new_data_and_takes_it_again_unaided_after_a_delete() {
    let store = setup().disks(3).disk_size("16MiB").start();
    let bucket = Bucket::on(&store).await;
    let put = |key: u64, len| bucket.send_by_hand(Request::put(key.to_string()).body(random_bytes(key, len)));
    let mut stored = 0;
    while put(stored, MIB).await.is_success() {
        stored += 1;
        assert!(stored < 48, "the cap is not kept");
    }
    wait_for("the store to be full", || (store.status()["full"] == true).then_some(()));
    for len in [10, MIB] {
        put(100, len).await.fails(507, "InsufficientStorage");
    }
    assert!(store.nodectl(&["status"]).success().contains("full, so new data is refused"));
    bucket.assert_holds("0", random_bytes(0, MIB)).await;

    bucket.send(delete_objects(&(1..stored).map(|key| key.to_string()).collect::<Vec<_>>(), "")).await.ok();
    wait_for("the store to have room", || (store.status()["full"] == false).then_some(()));
    put(100, MIB).await.ok();
    bucket.assert_holds("0", random_bytes(0, MIB)).await;
}

#[tokio::test]
async fn usage_foretells_what_a_delete_frees_and_buckets_are_counted_live() {
    let store = setup().start();
    let (bucket, other) = (Bucket::on(&store).await, Bucket::on(&store).await);
    for (key, seed) in [("old one/own", 1), ("old one/twin", 1), ("old one/shared", 2), ("old", 3)] {
        bucket.put(key, random_bytes(seed, 2 * MIB)).await;
    }
    other.put("shared", random_bytes(2, 2 * MIB)).await;
    let listed = store.json(&["bucket", "list"]);
    for (name, objects) in [(&bucket.name, 4), (&other.name, 1)] {
        let row = json!({
            "name": name, "account": "root", "objects": objects, "logical_bytes": objects * 2 * MIB, "quota_bytes": null,
        });
        assert!(listed["buckets"].as_array().unwrap().contains(&row), "{listed}");
    }

    let usage = store.json(&["usage", &format!("{}/old one/", bucket.name)]);
    assert_eq!((number(&usage, "objects"), number(&usage, "logical_bytes")), (3, 6 * MIB as u64));
    let begun = store.json(&["usage", &bucket.name, "--no-wait"]);
    assert_eq!(store.json(&["job", begun["job"].as_str().unwrap()])["objects"], 4);
    bucket.send(delete_objects(&["old one/own", "old one/twin", "old one/shared"], "")).await.ok();
    let (freeable, freed) = (number(&usage, "freeable_bytes"), number(&store.json(&["gc"]), "freed_bytes"));
    assert!(freeable / MIB as u64 == 2 && freed.abs_diff(freeable) < 16 * KIB as u64, "{freeable}, {freed}");

    for (args, why) in
        [(["usage", "missing/x"], "no bucket \"missing\""), (["job", "1"], "not the id of a job")]
    {
        let exit = store.nodectl(&args);
        assert!(!exit.status.success() && exit.stderr.contains(why), "{exit}");
    }
}

/// Spoils these bytes if the disk holds them, and tells whether it does.
pub fn spoil(store: &Store, disk: usize, bytes: &[u8]) -> bool {
    let files = fs::read_dir(store.disk(disk)).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "runs")).any(|file| {
        let found = memchr::memmem::find(&fs::read(&file).unwrap(), bytes);
        let file = fs::File::options().write(true).open(file).unwrap();
        found.inspect(|&at| file.write_all_at(&[!bytes[0]], at as u64).unwrap()).is_some()
    })
}

#[tokio::test]
async fn verify_repairs_what_parity_can_and_names_the_rest() {
    for disks in [3, 1] {
        let store = setup().disks(disks).start();
        let bucket = Bucket::on(&store).await;
        for (key, seed) in [("sound", 1), ("spoilt", 2), ("spoilt too", 2)] {
            bucket.put(key, random_bytes(seed, MIB)).await;
        }
        assert_eq!(store.json(&["verify"])["repaired"], 0);
        assert!((0..disks).any(|disk| spoil(&store, disk, &random_bytes(2, MIB)[200_000..200_032])));

        let exit = store.nodectl(&["--json", "verify"]);
        let found: Value = serde_json::from_str(&exit.stdout).unwrap();
        let damaged = ["spoilt", "spoilt too"].map(|key| format!("{}/{key}", bucket.name));
        let (repaired, damaged) = if disks == 1 { (0, &damaged[..]) } else { (1, &[][..]) };
        assert_eq!(exit.status.success(), damaged.is_empty(), "{exit}");
        assert_eq!([&found["repaired"], &found["damaged_objects"]], [repaired, damaged.len()]);
        assert_eq!(found["damaged"], json!(damaged));
    }
}

#[tokio::test]
async fn garbage_is_collected_on_a_timer() {
    let store = setup().args(&["--gc-interval", "1s"]).start();
    let bucket = Bucket::on(&store).await;
    bucket.put("gone", random_bytes(0, MIB)).await;
    delete_all(&bucket).await;
    wait_for("a cycle", || (number(&store.status()["gc"], "freed_bytes") >= MIB as u64).then_some(()));
}
