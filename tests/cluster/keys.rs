//! Encryption's keys and settings across several access nodes.

use onefold_harness::{Request, Role, etag_of};

use super::{BUCKET, clients, get, put, start};
use crate::encryption::{Sse, by_default};

#[tokio::test]
async fn every_access_node_encrypts_at_once_and_needs_the_master_key_before_it_leaves_the_disks() {
    let (_turn, mut cluster) = start(&[(Role::Storage, 1), (Role::Access, 2)]).await;
    let both = clients(&cluster);
    both[1].send(put("plain", "plain")).await.ok();
    both[0].send(by_default("AES256", None).in_bucket(BUCKET)).await.ok();
    Sse::S3.told(both[1].send(put("key", "old")).await);
    Sse::S3.told(both[0].send(put("key", "new").header("if-match", etag_of(b"old"))).await);
    both[0].send(Sse::Kms("named").writing(put("named", "named"))).await.ok();
    both[1].send(get("named")).await.ok().has_body("named");

    for node in [1, 2] {
        cluster[node].set_env("ONEFOLD_MASTER_KEY", &"7e".repeat(32));
        cluster[node].process().terminate();
        cluster[node].respawn();
        cluster.settle();
        if node == 1 {
            let exit = cluster[1].operator().nodectl(&["secrets", "rotate"]);
            assert!(exit.stderr.contains("give the new master key to"), "{exit}");
        }
    }
    cluster[0].operator().json(&["secrets", "rotate"]);
    assert_eq!(cluster[0].operator().status()["keys"]["master_key_on_disks"], false);
    for client in clients(&cluster) {
        let listing = client.send(Request::get("").in_bucket(BUCKET)).await.ok().xml();
        assert_eq!(listing.text("Contents/ETag"), etag_of(b"new"));
        client.send(put("later", "later")).await.ok();
        client.send(get("key")).await.ok().has_body("new");
    }
}
