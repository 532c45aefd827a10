//! `onefold recover`, when most voters are gone.

use std::time::Instant;

use onefold_harness::{MIB, Role, random_bytes, wait_for};

use super::{assert_serves, get, put, start};

#[tokio::test]
async fn a_stale_survivor_recovers_the_cluster_and_old_voters_join_it() {
    let (_turn, mut cluster) = start(&[(Role::Storage, 5), (Role::Access, 1)]).await;
    let objects = [random_bytes(1, MIB), random_bytes(2, MIB), random_bytes(3, 100)];
    cluster[5].client().send(put("0", objects[0].clone())).await.ok();
    cluster[0].process().kill();
    assert_serves(&cluster, &[5], Instant::now(), "killing a node").await;
    cluster[5].client().send(put("1", objects[1].clone())).await.ok();
    // This trims the log and collects the tree that the first node knows.
    cluster[5].operator().nodectl(&["gc"]).success();
    cluster[5].client().send(put("2", objects[2].clone())).await.ok();
    (2..5).for_each(|node| cluster[node].process().kill());

    for _ in 0..2 {
        let said = cluster[0].recover().success();
        assert!(said.contains("storage-1 (voter)") && said.contains("nodectl node remove"), "{said}");
    }
    cluster[0].respawn();
    cluster[0].wait_ready();
    assert!(cluster[0].log().contains("storage-2, storage-3, storage-4"));
    wait_for("the survivors to rejoin", || {
        let status = cluster[0].operator().status();
        let up = status["nodes"].as_array()?.iter().filter(|node| node["up"] == true).count();
        (status["has_majority"] == true && up == 3).then_some(())
    });

    (2..5).for_each(|node| cluster[node].respawn());
    cluster.settle();
    assert_eq!(cluster[5].operator().status()["survives"]["nodes"], 2);
    cluster[0].process().kill();
    assert_serves(&cluster, &[5], Instant::now(), "killing the node that recovered").await;
    for (key, data) in objects.into_iter().enumerate() {
        cluster[5].client().send(get(&key.to_string())).await.ok().has_body(data);
    }
}

#[tokio::test]
async fn the_last_of_three_nodes_goes_on_alone_by_the_steps_that_it_prints() {
    let (_turn, mut cluster) = start(&[(Role::Serve, 1), (Role::Storage, 2)]).await;
    let data = random_bytes(1, MIB);
    cluster[0].client().send(put("lost", data.clone())).await.ok();
    cluster[0].operator().nodectl(&["gc"]).success();
    cluster.nodes.truncate(1);
    cluster[0].process().kill();

    cluster[0].recover().success();
    cluster[0].respawn();
    cluster[0].wait_ready();
    let operator = cluster[0].operator();
    operator.nodectl(&["node", "remove", "--force", "storage-1", "storage-2"]).success();
    assert!(!operator.nodectl(&["verify"]).status.success());
    operator.nodectl(&["accept-loss"]).success();
    operator.nodectl(&["wait", "--timeout", "50s"]).success();

    assert_serves(&cluster, &[0], Instant::now(), "accepting the loss").await;
    cluster[0].client().send(put("lost", data.clone())).await.ok();
    cluster[0].client().send(get("lost")).await.ok().has_body(data);
}
