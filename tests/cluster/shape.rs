//! An operator changes the cluster's shape while clients write and read.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use onefold_harness::{Client, Cluster, KIB, MIB, Request, Role, binaries, random_bytes};

use super::load::{Load, Retries};
use super::{BUCKET, TURN, get, put};

/// The sizes of each node's disks, in units. The even nodes leave again.
const NODES: [&[usize]; 8] = [&[4], &[2, 2], &[3], &[3, 1], &[1, 1], &[4], &[4], &[3]];
/// The disks end nearly half full, so the smallest cannot hold their old shares and their new ones at once.
const UNIT: usize = 28 * MIB;
const OBJECT: usize = 256 * KIB;

async fn archive(client: &Client, keys: std::ops::Range<u64>) {
    let put = |key| async move {
        drop(client.send(put(&format!("old/{key}"), random_bytes(key, OBJECT))).await.ok())
    };
    stream::iter(keys).for_each_concurrent(2, put).await;
}

/// In percent, from the emptiest disk to the fullest.
fn fullness(status: &serde_json::Value) -> Vec<f64> {
    let percent = |disk: &serde_json::Value| {
        100.0 * disk["raw_bytes"].as_f64().unwrap() / disk["size_bytes"].as_f64().unwrap()
    };
    let mut percents: Vec<f64> = status["disks"].as_array().unwrap().iter().map(percent).collect();
    percents.sort_by(f64::total_cmp);
    percents
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_disk_grows_to_eight_mixed_nodes_and_shrinks_to_four_that_are_equally_full() {
    let _turn = TURN.lock().await;
    let mut cluster = Cluster::empty(binaries!(), &std::env::temp_dir());
    let add = |cluster: &mut Cluster, sizes: &[usize]| {
        cluster.add(Role::Storage, &sizes.iter().map(|units| units * UNIT).collect::<Vec<_>>())
    };
    add(&mut cluster, NODES[0]);
    cluster.grow(&[(Role::Access, 1)]);
    let (client, operator) = (cluster[1].client(), cluster[1].operator());
    client.send(Request::put(format!("/{BUCKET}"))).await.ok();
    archive(&client, 0..100).await;

    // However slow the machine, the load must not fill the disks by itself.
    let load = Load::bounded(vec![client.clone()], Retries::Standard, Duration::from_millis(500), 20);
    for sizes in &NODES[1..] {
        add(&mut cluster, sizes);
    }
    load.advance();
    // Moves give way to clients, so they may take longer than one command is given.
    let wait = |nodes| {
        let attempt = |_| operator.nodectl(&["wait", "--nodes", nodes, "--timeout", "50s"]).status.success();
        assert!((0..5).any(attempt));
    };
    wait("9");
    assert_eq!(operator.status()["survives"]["nodes"], 2);
    archive(&client, 100..400).await;

    // The access node is number 1, so the storage nodes after the first are numbered one higher.
    let remove = |nodes: [&str; 2]| {
        operator.json(&[&["node", "remove", "--no-wait"], &nodes[..]].concat());
        wait("5");
    };
    remove(["storage-0", "storage-3"]);
    let refusal = operator.nodectl(&["node", "remove", "storage-5", "storage-7"]);
    assert!(!refusal.status.success() && refusal.stderr.contains("--survive"), "{refusal}");
    operator.json(&["cluster", "set", "--survive", "1", "--no-wait"]);
    remove(["storage-5", "storage-7"]);
    let written = load.stop().await;
    for node in [0, 3, 5, 7] {
        assert!(cluster[node].process().wait().status.success(), "a removed node stops by itself");
        cluster[node].wipe();
    }

    operator.json(&["gc"]);
    let status = operator.json(&["wait"]);
    let percents = fullness(&status);
    eprintln!("the disks are this full: {percents:.1?}");
    assert!(percents.len() == 6 && percents[0] > 35.0 && percents[5] - percents[0] <= 3.0, "{percents:?}");
    assert!(status["health"] == "healthy" && status["survives"]["nodes"] == 1, "{status}");

    let since = Instant::now();
    cluster[2].process().kill();
    super::assert_serves(&cluster, &[1], since, "killing one of the four").await;
    written.verify(std::slice::from_ref(&client)).await;
    for key in 0..400 {
        client.send(get(&format!("old/{key}"))).await.ok().has_body(random_bytes(key, OBJECT));
    }
}
