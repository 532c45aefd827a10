//! Healing by a new upload, through a node that has not met the damage itself.

use std::fs;
use std::os::unix::fs::FileExt;

use onefold_harness::{MIB, Role, random_bytes};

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
