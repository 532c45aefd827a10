//! A lost key range among several owners.

use onefold_block::Address;
use onefold_control::Change;

use super::*;

async fn list(node: &Store, prefix: &str, delimiter: &str, after: &str) -> Result<(Vec<Bytes>, bool)> {
    let listing = Listing { prefix: key(prefix), delimiter: key(delimiter), after: key(after), limit: 10 };
    let page = node.objects.list(&node.bucket, listing).await?;
    Ok((page.items.into_iter().map(|(key, _)| key).chain(page.prefixes).collect(), page.next.is_some()))
}

async fn lose_tree(node: &Store, range: usize) {
    node.objects.roots(Default::default()).await.unwrap();
    let control = &node.objects.ranges.control;
    let state = control.current().await.unwrap();
    let owner = state.ranges.iter().nth(range).unwrap().1.log;
    let log = &state.logs[&owner];
    let root = log.root.map(|root| Address { number: 9, ..root });
    control
        .change(Change::Checkpoint { owner, generation: log.claimed, root, next: log.first })
        .await
        .unwrap();
}

/// Accepts the loss.
async fn tells_of_keys(node: &Store) -> bool {
    let mut told = Vec::new();
    node.objects.salvage(&Default::default(), &mut told).await.unwrap();
    told.iter().any(|sentence| sentence.contains("secrets import"))
}

#[tokio::test(start_paused = true)]
async fn giving_up_the_records_of_keys_asks_for_an_import() {
    let store = Store::new().await;
    lose_tree(&store, 0).await;
    assert!(tells_of_keys(&store).await);
}

#[tokio::test(start_paused = true)]
async fn every_node_honours_a_lost_range_and_its_neighbours_are_untouched() {
    let nodes = Store::spread(&["d/3", "d/7"]).await;
    for name in ["a", "d/1", "d/5", "d/9", "z"] {
        nodes[0].put(name, b"old").await;
    }
    lose_tree(&nodes[0], 1).await;

    assert!(!tells_of_keys(&nodes[2]).await);
    let lost = nodes[2].objects.inventory_of_remains().await.unwrap().lost_keys();
    assert_eq!(
        lost,
        [LostKeys { bucket: "bucket".into(), from: "d/3".into(), until: Some("d/7".into()) }].into()
    );
    nodes[0].put("d/4", b"new").await;
    for node in &nodes {
        assert_eq!(refusal(node.get("d/5").await), Refusal::KeysLost);
        assert_eq!([refusal(node.get("d/2").await), refusal(node.get("d/7").await)], [Refusal::NoSuchKey; 2]);
        assert_eq!(node.bytes(&node.get("d/4").await.unwrap()).await, b"new");
        assert_eq!(list(node, "", "", "").await, Ok((vec![key("a"), key("d/1")], true)));
        assert_eq!(refusal(list(node, "", "", "d/1").await), Refusal::KeysLost);
        assert_eq!(list(node, "", "", "d/7").await, Ok((vec![key("d/9"), key("z")], false)));
        // These lack nothing, whatever was lost.
        assert_eq!(list(node, "", "/", "").await, Ok((vec![key("a"), key("z"), key("d/")], false)));
        assert_eq!(list(node, "d/1", "", "").await, Ok((vec![key("d/1")], false)));
    }

    for name in ["a", "d/1", "d/4", "d/5", "d/9", "z"] {
        nodes[0].objects.delete(&nodes[0].bucket, key(name), Removal::default()).await.unwrap();
    }
    assert_eq!(nodes[0].usage().await, (0, 0));
    nodes[1].objects.delete_bucket(&nodes[1].bucket).await.unwrap();
}
