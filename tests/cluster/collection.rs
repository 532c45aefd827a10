//! Garbage collection and inquiries across processes, through a node that serves no S3.

use onefold_harness::{MIB, Request, Role, random_bytes};

use super::{BUCKET, clients, get, put, start};

#[tokio::test]
async fn a_storage_node_answers_for_the_cluster_and_collection_goes_on_with_another_down() {
    let (_turn, mut cluster) = start(&[(Role::Storage, 3), (Role::Access, 1)]).await;
    let client = clients(&cluster).remove(0);
    for (key, seed) in [("kept", 1), ("gone", 2)] {
        client.send(put(key, random_bytes(seed, 3 * MIB))).await.ok();
    }
    let [asked, killed] = [1, 2].map(|step| (cluster.leader() + step) % 3);
    let operator = cluster[asked].operator();
    assert_eq!(operator.json(&["bucket", "list"])["buckets"][0]["objects"], 2);
    let freeable = operator.json(&["usage", &format!("{BUCKET}/gone")])["freeable_bytes"].as_u64().unwrap();
    assert_eq!(freeable / MIB as u64, 3);

    client.send(Request::delete("gone").in_bucket(BUCKET)).await.has_status(204);
    cluster[killed].process().kill();
    let cycle = operator.json(&["gc"]);
    assert!(
        cycle["missed_disks"] == true && cycle["freed_bytes"].as_u64().unwrap() > freeable / 2,
        "{cycle}"
    );
    assert_eq!(operator.json(&["verify"])["damaged_objects"], 0);
    client.send(get("kept")).await.ok().has_body(random_bytes(1, 3 * MIB));
}
