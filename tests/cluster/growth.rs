//! Nodes that join or are replaced, and what they share.

use std::time::Instant;

use onefold_harness::{MIB, Role, random_bytes};

use super::load::{Load, Retries};
use super::{assert_serves, clients, get, put, start};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_serving_machine_grows_into_a_cluster_that_outlives_it() {
    let (_turn, mut cluster) = start(&[(Role::Serve, 1)]).await;
    let backup = random_bytes(1, 8 * MIB);
    cluster[0].client().send(put("backup", backup.clone())).await.ok();
    assert_eq!(cluster[0].operator().status()["survives"]["nodes"], 0);

    let load = Load::start(clients(&cluster), Retries::Standard);
    cluster.grow(&[(Role::Storage, 3), (Role::Serve, 1)]);
    assert_eq!(cluster[4].operator().status()["survives"]["nodes"], 2);
    load.advance();
    let written = load.stop().await;

    let since = Instant::now();
    cluster[0].process().kill();
    assert_serves(&cluster, &[4], since, "killing the first machine").await;
    cluster[4].client().send(get("backup")).await.ok().has_body(backup);
    written.verify(&[cluster[4].client()]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_wiped_node_is_refilled_and_counts_again() {
    let (_turn, mut cluster) = start(&[(Role::Storage, 3), (Role::Access, 1)]).await;
    let load = Load::start(clients(&cluster), Retries::None);
    cluster[2].process().kill();
    cluster[2].wipe();
    cluster[2].respawn();
    cluster.settle();
    let status = cluster[3].operator().status();
    assert!(status["health"] == "healthy" && status["survives"]["nodes"] == 1, "{status}");
    assert_eq!(status["nodes"].as_array().unwrap().len(), 4, "{status}");

    let since = Instant::now();
    cluster[0].process().kill();
    assert_serves(&cluster, &[3], since, "killing another node").await;
    load.verify(&clients(&cluster)).await;
}

#[tokio::test]
async fn a_backup_deduplicates_through_another_access_node() {
    const SIZE: usize = 8 * MIB;
    let (_turn, cluster) = start(&[(Role::Storage, 3), (Role::Access, 2)]).await;
    let percent_stored = async |node: usize, key: &str, body: &[u8]| {
        let before = cluster[0].operator().count("stored_bytes");
        cluster[node].client().send(put(key, body.to_vec())).await.ok();
        (cluster[0].operator().count("stored_bytes") as f64 - before as f64) * 100.0 / SIZE as f64
    };
    let first = random_bytes(1, SIZE);
    let edited = [b"a new start", &first[..3 * MIB], b"inserted", &first[3 * MIB..]].concat();
    let percents = [
        percent_stored(3, "first", &first).await,
        percent_stored(4, "same", &first).await,
        percent_stored(4, "edited", &edited).await,
    ];
    assert!(percents[0] >= 100.0 && percents[1] < 1.0 && percents[2] < 8.0, "{percents:?}");
    cluster[3].client().send(get("edited")).await.ok().has_body(edited);
}
