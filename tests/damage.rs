//! `nodectl scrub`, and `nodectl accept-loss` after more failures than were to be survived.

use onefold_harness::{MIB, Store, random_bytes, wait_for};
use serde_json::Value;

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
