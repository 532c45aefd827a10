//! Six storage nodes and two access nodes under load, killed, frozen and restarted.

use std::time::{Duration, Instant};

use onefold_harness::{Cluster, MIB, random_bytes, wait_for};

use super::load::{Load, Retries, WORKERS, prefix};
use super::{ACCESS, FULL_SIZE, RECOVERY, assert_serves, clients, get, put, start};

/// The Raft leader, and then `count - 1` other storage nodes at random.
fn leader_and_others(cluster: &Cluster, count: usize) -> Vec<usize> {
    let leader = cluster.leader();
    let mut others: Vec<_> = (0..ACCESS[0]).filter(|&node| node != leader).collect();
    fastrand::shuffle(&mut others);
    [leader].into_iter().chain(others).take(count).collect()
}

/// Tells when it began.
fn kill(cluster: &mut Cluster, nodes: &[usize]) -> Instant {
    let since = Instant::now();
    nodes.iter().for_each(|&node| cluster[node].process().kill());
    since
}

fn revive(cluster: &mut Cluster, nodes: &[usize]) {
    nodes.iter().for_each(|&node| cluster[node].respawn());
    cluster.settle();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn any_two_storage_nodes_may_die_the_leader_among_them() {
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::None);
    let victims = leader_and_others(&cluster, 2);
    let since = kill(&mut cluster, &victims);
    assert_serves(&cluster, &ACCESS, since, &format!("killing {victims:?}")).await;
    load.advance();
    wait_for("status to say so", || {
        (cluster[ACCESS[0]].operator().status()["health"] == "degraded").then_some(())
    });

    // What was written without the first two must now outlive two others.
    revive(&mut cluster, &victims);
    assert_eq!(cluster[0].operator().status()["survives"]["nodes"], 2);
    let mut others = leader_and_others(&cluster, ACCESS[0]);
    others.retain(|node| !victims.contains(node));
    let since = kill(&mut cluster, &others[..2]);
    assert_serves(&cluster, &ACCESS, since, &format!("killing {:?}", &others[..2])).await;
    load.advance();
    load.verify(&clients(&cluster)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn either_access_node_may_die() {
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::None);
    for [victim, other] in [ACCESS, [ACCESS[1], ACCESS[0]]] {
        let since = kill(&mut cluster, &[victim]);
        assert_serves(&cluster, &[other], since, &format!("killing {victim}")).await;
        load.advance();
        revive(&mut cluster, &[victim]);
    }
    load.verify(&clients(&cluster)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_frozen_access_node_is_replaced_and_wakes_to_give_no_stale_read() {
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::None);
    for [victim, other] in [ACCESS, [ACCESS[1], ACCESS[0]]] {
        let keys: Vec<_> =
            (0..WORKERS).map(|worker| format!("{}/witness-{victim}", prefix(worker))).collect();
        let (sleeper, waker) = (cluster[victim].client(), cluster[other].client());
        for key in &keys {
            sleeper.send(put(key, "old")).await.ok();
            sleeper.send(get(key)).await.ok();
        }
        let since = Instant::now();
        cluster[victim].process().freeze();
        assert_serves(&cluster, &[other], since, &format!("freezing {victim}")).await;

        // The reads wait in its socket, so it meets them before it can learn anything.
        let mut waiting = Vec::new();
        for key in &keys {
            waker.send(put(key, "new")).await.ok();
            waiting.push(sleeper.begin(get(key)).await.0);
        }
        let since = Instant::now();
        cluster[victim].process().wake();
        for mut wire in waiting {
            let answer = wire.response().await;
            assert!(answer.status == 503 || answer.body == "new", "{answer:?}");
        }
        assert_serves(&cluster, &ACCESS, since, &format!("waking {victim}")).await;
        cluster.settle();
    }
    load.verify(&clients(&cluster)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_frozen_leader_is_worked_around_and_catches_up_when_it_wakes() {
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::None);
    let (victim, since) = (cluster.leader(), Instant::now());
    cluster[victim].process().freeze();
    assert_serves(&cluster, &ACCESS, since, &format!("freezing {victim}")).await;
    wait_for("another leader", || (cluster.leader() != victim).then_some(()));
    load.advance();

    cluster[victim].process().wake();
    assert_serves(&cluster, &ACCESS, Instant::now(), &format!("waking {victim}")).await;
    cluster.settle();
    load.verify(&clients(&cluster)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn all_may_die_at_once_and_start_in_any_order() {
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::None);
    let founder_last: Vec<_> = (0..cluster.nodes.len()).rev().collect();
    let mut shuffled = founder_last.clone();
    fastrand::shuffle(&mut shuffled);
    for order in [founder_last, shuffled] {
        kill(&mut cluster, &order);
        for &node in &order {
            cluster[node].respawn();
            let admin = cluster[node].admin();
            wait_for("a node to listen", || std::net::TcpStream::connect(admin).ok());
        }
        assert_serves(&cluster, &ACCESS, Instant::now(), &format!("starting {order:?}")).await;
        load.advance();
    }
    cluster.settle();
    load.verify(&clients(&cluster)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn with_three_storage_nodes_down_requests_fail_fast_and_recover_by_themselves() {
    const FAST: Duration = Duration::from_secs(2);
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::None);
    let victims = leader_and_others(&cluster, 3);
    let since = kill(&mut cluster, &victims);

    // A small request needs only a majority of its log's disks, which may have been spared.
    let is_fast = async |client: &onefold_harness::Client| {
        let started = Instant::now();
        client.send(put("large", random_bytes(1, MIB))).await.has_status(503);
        for request in [put("small", "small"), get("small")] {
            let answer = client.send(request).await;
            assert!([200, 404, 503].contains(&answer.status), "{answer:?}");
        }
        started.elapsed() < FAST
    };
    for client in clients(&cluster) {
        while !is_fast(&client).await {
            assert!(since.elapsed() < RECOVERY, "requests still take long after killing {victims:?}");
        }
    }
    let health = || cluster[ACCESS[0]].operator().status()["health"].clone();
    wait_for("status to say so", || (health() == "unavailable").then_some(()));

    cluster[victims[2]].respawn();
    assert_serves(&cluster, &ACCESS, Instant::now(), &format!("the return of the last of {victims:?}")).await;
    load.advance();
    load.verify(&clients(&cluster)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_rolling_restart_fails_no_request_of_a_client_that_retries() {
    let (_turn, mut cluster) = start(&FULL_SIZE).await;
    let load = Load::start(clients(&cluster), Retries::Standard);
    for node in 0..cluster.nodes.len() {
        assert!(cluster[node].process().terminate().success(), "node {node} did not stop cleanly");
        load.advance();
        revive(&mut cluster, &[node]);
    }
    load.verify(&clients(&cluster)).await;
}
