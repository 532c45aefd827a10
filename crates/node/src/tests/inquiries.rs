//! `usage` and `verify`, and what damage does to a cycle.

use bytes::Bytes;
use onefold_block::{Address, BlockStore, Epoch};
use onefold_collect::{Finding, Inquiry, Usage, Verification};
use onefold_disk::{Disk, FragmentKey};

use super::machine::{Client, Machine, collect, healed, inquire, noise};
use crate::Node;

const MB: usize = 1_000_000;

async fn usage(node: &Node, prefix: &str) -> Usage {
    match inquire(node, Inquiry::Usage { bucket: "bucket".into(), prefix: prefix.into() }).await {
        Ok(Finding::Usage(usage)) => usage,
        other => panic!("{other:?}"),
    }
}

pub async fn verify(node: &Node) -> Verification {
    match inquire(node, Inquiry::Verify).await {
        Ok(Finding::Verified(found)) => found,
        other => panic!("{other:?}"),
    }
}

/// Removes every fragment of the block's run.
pub async fn lose(node: &Node, Address { run, .. }: Address) {
    for disk in node.storage.local_disks() {
        let heads = disk.list(FragmentKey { run, ..FragmentKey::default() }, run, 100).await.unwrap();
        disk.discard(heads.iter().map(|head| head.key).collect(), None).await.unwrap();
    }
}

pub async fn children(node: &Node, block: Address) -> Vec<Address> {
    node.engine.read(&[block]).await.unwrap().remove(0).children
}

pub async fn root(node: &Node) -> Address {
    node.objects.as_ref().unwrap().roots(Epoch(0)).await.unwrap()[0]
}

#[tokio::test(start_paused = true)]
async fn usage_counts_once_what_only_the_prefix_refers_to() {
    let node = Machine::new(1, 3).start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    let (own, shared, uploading, small) = (noise(1, MB), noise(2, MB), noise(3, MB), noise(4, 500));
    let objects = [(10, &own), (11, &own), (12, &shared), (13, &uploading), (14, &small), (20, &shared)];
    for (key, bytes) in objects {
        client.set(key, Some(Bytes::clone(bytes))).await.unwrap();
    }
    client.upload(15, vec![uploading.clone()]).await.unwrap();

    let found = usage(&node, "1").await;
    assert_eq!((found.objects, found.logical_bytes), (5, 4 * MB as u64 + 500));
    // The data is random, so it is stored as it is, with a pointer block on top.
    assert!((500..3000).contains(&(found.freeable_bytes - MB as u64)), "{found:?}");
    assert_eq!(usage(&node, "14").await.freeable_bytes, 500);
    assert_eq!(usage(&node, "2").await, Usage { objects: 1, logical_bytes: MB as u64, freeable_bytes: 0 });
    assert_eq!(usage(&node, "3").await, Usage::default());

    collect(&node).await;
    for key in 10..15 {
        client.set(key, None).await.unwrap();
    }
    let freed = collect(&node).await.freed_bytes;
    assert!(freed.abs_diff(found.freeable_bytes) < 5000, "{freed} were freed of {found:?}");
}

#[tokio::test(start_paused = true)]
async fn verify_repairs_rot_that_no_read_has_met() {
    let mut machine = Machine::new(1, 3);
    let node = machine.start().await.unwrap();
    Client::of(&node).await.unwrap().set(0, Some(noise(0, MB))).await.unwrap();
    // One of the three holds parity.
    for bay in &machine.bays {
        healed(&node).await;
        let (name, len) = bay.disk.files(".runs").pop().unwrap();
        bay.disk.flip_bit(&name, len - 250_000);
        assert_eq!(verify(&node).await, Verification { objects: 1, repaired: 1, ..Verification::default() });
    }
    assert_eq!(verify(&node).await.repaired, 0);
}

#[tokio::test(start_paused = true)]
async fn verify_names_every_object_that_shares_a_lost_block_and_no_other() {
    let node = Machine::new(1, 3).start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    let longer = [noise(0, MB), noise(1, MB)].concat().into();
    for (key, bytes) in [noise(0, MB), noise(2, MB), longer].into_iter().enumerate() {
        client.set(key, Some(bytes)).await.unwrap();
    }
    let first_object = children(&node, root(&node).await).await[0];
    lose(&node, children(&node, first_object).await[0]).await;

    let found = verify(&node).await;
    assert_eq!((found.objects, found.damaged_objects, found.damaged_metadata), (3, 2, false));
    assert_eq!(found.damaged, ["bucket/0", "bucket/2"]);
    assert_eq!(collect(&node).await.error, None);
}

#[tokio::test(start_paused = true)]
async fn a_lost_pointer_block_stops_collection_until_its_object_is_deleted() {
    let node = Machine::new(1, 3).start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    client.set(0, Some(noise(0, MB))).await.unwrap();
    lose(&node, children(&node, root(&node).await).await[0]).await;

    let outcome = collect(&node).await;
    assert!(outcome.error.unwrap().contains("nodectl verify") && outcome.freed_bytes == 0);
    assert_eq!(verify(&node).await.damaged, ["bucket/0"]);
    client.set(0, None).await.unwrap();
    assert!(collect(&node).await.freed_bytes >= MB as u64);
}

#[tokio::test(start_paused = true)]
async fn verify_notices_a_lost_tree_node_even_while_it_is_cached() {
    let node = Machine::new(1, 3).start().await.unwrap();
    Client::of(&node).await.unwrap().set(0, Some(noise(0, 100))).await.unwrap();
    lose(&node, root(&node).await).await;
    assert!(verify(&node).await.damaged_metadata);
}
