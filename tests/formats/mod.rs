//! A store written in each stored format opens whole.
//!
//! Each folder here holds three disks without their indexes. The store has a merged tree, a verdict, a
//! compacted run, a record that is only in the log, an unfinished upload, and a locked, tagged and
//! encrypted version under a delete marker.

use std::fs;
use std::path::{Path, PathBuf};

use onefold_harness::Request;

use crate::fixture::setup;

/// What `seq 1 COUNT` prints.
fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

fn folder(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/formats/{format}"))
}

#[tokio::test]
#[ignore = "it overwrites the folder of the format that this build writes"]
async fn write_the_current_format() {
    let mut store = setup().disks(3).args(&["--name", "fixture"]).start();
    let client = store.client();
    let send = async |request: Request| client.send(request.in_bucket("kept")).await.ok();
    send(Request::put("")).await;
    send(Request::put("small").header("x-amz-meta-colour", "blue").body(numbers(10))).await;
    for count in [60_000, 30_000] {
        send(Request::put("large").body(numbers(count))).await;
    }
    send(Request::post("unfinished").query("uploads", "")).await;
    let vault = Request::put("/vault").header("x-amz-bucket-object-lock-enabled", "true");
    let held = Request::put("/vault/held")
        .header("x-amz-server-side-encryption", "AES256")
        .header("x-amz-object-lock-legal-hold", "ON")
        .header("x-amz-tagging", "colour=red");
    for request in [vault, held.body(numbers(40)), Request::delete("/vault/held")] {
        assert!(client.send(request).await.status < 300);
    }
    assert!(store.json(&["gc"])["freed_bytes"].as_u64() > Some(20_000), "no run was compacted");
    send(Request::put("logged").body(numbers(20))).await;
    store.kill();

    fs::remove_dir_all(folder(1)).unwrap();
    for disk in 0..3 {
        let target = folder(1).join(disk.to_string());
        fs::create_dir_all(&target).unwrap();
        let files = fs::read_dir(store.disk(disk)).unwrap().map(Result::unwrap);
        for file in files.filter(|file| file.path().extension().is_some()) {
            fs::copy(file.path(), target.join(file.file_name())).unwrap();
        }
    }
}

#[tokio::test]
async fn format_1_reads_back_with_any_one_disk_lost() {
    let stored = folder(1);
    for lost in 0..3 {
        let mut store = setup().disks(3).start();
        store.kill();
        (0..3).for_each(|disk| store.wipe_disk(disk));
        for disk in (0..3).filter(|&disk| disk != lost) {
            for file in fs::read_dir(stored.join(disk.to_string())).unwrap().map(Result::unwrap) {
                fs::copy(file.path(), store.disk(disk).join(file.file_name())).unwrap();
            }
        }
        store.restart();
        let client = store.client();
        for (key, count) in [("small", 10), ("large", 30_000), ("logged", 20)] {
            client.send(Request::get(format!("/kept/{key}"))).await.ok().has_body(numbers(count));
        }
        assert_eq!(client.send(Request::head("/kept/small")).await.ok().header("x-amz-meta-colour"), "blue");
        let uploads = client.send(Request::get("/kept").query("uploads", "")).await.ok().xml();
        assert_eq!(uploads.texts("Upload/Key"), ["unfinished"]);
        let versions = client.send(Request::get("/vault").query("versions", "")).await.ok().xml();
        assert_eq!(versions.texts("DeleteMarker/IsLatest"), ["true"]);
        let held =
            |request: Request| client.send(request.query("versionId", versions.text("Version/VersionId")));
        let read = held(Request::get("/vault/held")).await.ok().has_body(numbers(40));
        assert_eq!(
            ["x-amz-server-side-encryption", "x-amz-tagging-count"].map(|it| read.header(it)),
            ["AES256", "1"]
        );
        held(Request::delete("/vault/held")).await.fails(403, "AccessDenied");
        assert_eq!(store.json(&["verify"])["damaged_objects"], 0);
    }
}
