//! A store written in each stored format opens whole.
//!
//! Each folder here holds three disks without their indexes. The store has a merged tree, a record that is
//! only in the log, and an unfinished upload.

use std::fs;
use std::path::Path;

use onefold_harness::Request;

use crate::fixture::setup;

/// What `seq 1 COUNT` prints.
fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

#[tokio::test]
async fn format_1_reads_back_with_any_one_disk_lost() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/1");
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
    }
}
