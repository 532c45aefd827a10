//! Damage beyond repair in a cluster: accepting it, and healing by a new upload.

use std::fs;
use std::os::unix::fs::FileExt;

use onefold_harness::{MIB, Role, random_bytes, wait_for};

use super::{clients, get, put, start};

#[tokio::test]
async fn uploading_again_heals_through_any_node_whatever_it_has_cached() {
    let (_turn, cluster) = start(&[(Role::Storage, 1), (Role::Access, 2)]).await;
    let (clients, body) = (clients(&cluster), random_bytes(1, MIB));
    for (client, key) in clients.iter().zip(["a", "b"]) {
        client.send(put(key, body.clone())).await.ok();
        client.send(get(key)).await.ok();
    }
    // The run's last bytes and the manifest after them, without which its hints cannot be taken back.
    let files = fs::read_dir(cluster[0].disk(0)).unwrap().map(|file| file.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "runs")) {
        let Some(at) = memchr::memmem::find(&fs::read(&file).unwrap(), &body[MIB - 32..]) else { continue };
        fs::File::options().write(true).open(file).unwrap().write_all_at(&[0; 100], at as u64).unwrap();
    }
    // The node that is asked does the reading, so the other keeps the run's layout.
    assert!(!cluster[1].operator().nodectl(&["verify"]).status.success());
    clients[1].send(put("b", body.clone())).await.ok();
    clients[0].send(get("b")).await.ok().has_body(&body);

    let scrub = cluster[0].operator().nodectl(&["scrub"]);
    assert!(scrub.stdout.contains("1 object damaged beyond repair"), "{scrub}");
}

#[tokio::test]
async fn after_four_of_seven_nodes_die_the_operator_puts_the_rest_back_in_service() {
    let (_turn, mut cluster) = start(&[(Role::Storage, 7), (Role::Access, 1)]).await;
    let (client, operator) = (clients(&cluster).remove(0), cluster[7].operator());
    client.send(put("large", random_bytes(1, 3 * MIB))).await.ok();
    // Three of the five voters are left.
    let mut nodes = operator.status()["nodes"].as_array().unwrap().clone();
    nodes.retain(|node| node["role"] == "storage");
    nodes.sort_by_key(|node| (node["voter"] == true, node["leader"] == true));
    let dead: Vec<&str> = nodes[..4].iter().map(|node| node["name"].as_str().unwrap()).collect();
    for name in &dead {
        cluster[name.strip_prefix("storage-").unwrap().parse().unwrap()].process().kill();
    }
    let down =
        || operator.status()["nodes"].as_array().unwrap().iter().filter(|it| it["up"] == false).count();
    wait_for("the nodes to be missed", || (down() == 4).then_some(()));
    let refused = operator.nodectl(&["accept-loss"]);
    assert!(!refused.status.success() && refused.stderr.contains("may come back"), "{refused}");

    operator.nodectl(&[&["node", "remove", "--force"], &dead[..]].concat()).success();
    assert_eq!(operator.json(&["accept-loss"])["damaged"][0], "backups/large");
    operator.nodectl(&["wait", "--timeout", "40s"]).success();
    client.send(put("large", random_bytes(1, 3 * MIB))).await.ok();
    operator.json(&["gc"]);
    client.send(get("large")).await.ok().has_body(random_bytes(1, 3 * MIB));
}
