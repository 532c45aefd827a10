//! A lost key range among several owners.

use onefold_block::Address;
use onefold_control::Change;

use super::*;

async fn list(node: &Store, prefix: &str, delimiter: &str, after: &str) -> Result<(Vec<Bytes>, bool)> {
    let listing = Listing { prefix: key(prefix), delimiter: key(delimiter), after: key(after), limit: 10 };
    let page = node.objects.list(&node.bucket, listing).await?;
    Ok((page.items.into_iter().map(|(key, _)| key).chain(page.prefixes).collect(), page.next.is_some()))
}

#[tokio::test(start_paused = true)]
async fn every_node_honours_a_lost_range_and_its_neighbours_are_untouched() {
    let nodes = Store::spread(&["d/3", "d/7"]).await;
    for name in ["a", "d/1", "d/5", "d/9", "z"] {
        nodes[0].put(name, b"old").await;
    }
    nodes[0].objects.roots(Default::default()).await.unwrap();
    let control = &nodes[0].objects.ranges.control;
    let state = control.current().await.unwrap();
    let owner = state.ranges.iter().nth(1).unwrap().1.log;
    let log = &state.logs[&owner];
    let root = log.root.map(|root| Address { number: 9, ..root });
    control
        .change(Change::Checkpoint { owner, generation: log.claimed, root, next: log.first })
        .await
        .unwrap();

    nodes[2].objects.salvage(&Default::default(), &mut Vec::new()).await.unwrap();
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
