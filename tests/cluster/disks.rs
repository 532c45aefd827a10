//! A node's disks as another node's admin port changes them, and the end of a node.

use onefold_harness::{MIB, Role, random_bytes};

use super::{get, put, start};

#[tokio::test]
async fn a_disk_is_added_from_afar_and_a_removed_node_exits_and_stays_out() {
    let (_turn, mut cluster) = start(&[(Role::Serve, 1), (Role::Storage, 1), (Role::Access, 1)]).await;
    let data = random_bytes(1, 2 * MIB);
    cluster[2].client().send(put("key", data.clone())).await.ok();
    let operator = cluster[2].operator();
    let [listed, added] = [0, 1].map(|disk| cluster[1].disk(disk).display().to_string());
    assert!(operator.nodectl(&["disk", "add", &added]).stderr.contains("several storage nodes"));
    let added_id = |status: &serde_json::Value| {
        let disks = status["disks"].as_array().unwrap();
        let disk = disks.iter().find(|disk| disk["path"] == added).unwrap();
        assert!(disks.len() == 3 && disk["state"] == "up", "{status}");
        disk["id"].clone()
    };
    let id = added_id(&operator.json(&["disk", "add", "storage-1", &added]));

    // It loses its only listed disk, and so half of its register: once while it runs, and once while it is down.
    cluster[1].wipe();
    assert_eq!(added_id(&operator.json(&["disk", "add", "storage-1", &listed])), id);
    cluster[1].process().kill();
    cluster[1].wipe();
    cluster[1].respawn();
    cluster.settle();
    let status = operator.status();
    assert_eq!(added_id(&status), id);

    // It was started with neither --join nor --init, so nothing but its disks keeps it from serving alone.
    let nodes = status["nodes"].as_array().unwrap();
    let first = nodes.iter().find(|node| node["role"] == "both").unwrap()["name"].as_str().unwrap();
    cluster[0].operator().nodectl(&["node", "remove", "--force", first]).success();
    let exit = cluster[0].process().wait();
    assert!(exit.status.success() && exit.stderr.contains("removed from the cluster"), "{exit}");

    cluster[1].process().kill();
    cluster[0].respawn();
    let exit = cluster[0].process().wait();
    assert!(!exit.status.success() && exit.stderr.contains("removed from its cluster"), "{exit}");
    assert!(cluster[0].recover().stderr.contains("removed from its cluster"));

    cluster[1].respawn();
    cluster[1].wait_ready();
    cluster[1].operator().nodectl(&["wait", "--nodes", "2", "--timeout", "50s"]).success();
    cluster[2].client().send(get("key")).await.ok().has_body(data);
}
