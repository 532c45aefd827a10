//! Trees that have lost nodes.

use onefold_block::{Address, Error};

use super::shape::check_tree;
use super::splices::tree_of;
use super::store::{Call, Fate};
use super::*;
use crate::tree::Tree;

const ALL: std::ops::Range<Bytes> = Bytes::new()..Bytes::from_static(END);

/// Some node of the tree, at any height.
async fn any_node(tree: &Tree, rng: &mut fastrand::Rng) -> Address {
    let mut address = tree.root.unwrap();
    loop {
        let node = tree.nodes.get(address).await.unwrap();
        if node.height == 0 || rng.u8(..8) == 0 {
            return address;
        }
        address = node.child([0, node.len() - 1, rng.usize(..node.len())][rng.usize(..3)]);
    }
}

#[tokio::test]
async fn pruning_keeps_just_the_keys_that_can_be_read_and_its_gaps_hold_all_the_others() {
    for seed in 0..60 {
        let (store, mut rng) = (Store::default(), fastrand::Rng::with_seed(seed));
        let tree = tree_of(&store, [3, 40, 600][seed as usize % 3]).await;
        let (keys, mut lost) = (check_tree(&tree).await.keys, Vec::new());
        for _ in 0..rng.usize(1..5) {
            lost.push(any_node(&tree, &mut rng).await);
        }
        store.lost.lock().extend(lost);

        let gaps = tree.gaps(ALL).await.unwrap();
        let pruned = tree.prune(ALL, &gaps).await.unwrap().unwrap();
        assert_eq!(pruned.gaps, gaps);
        let left = check_tree(&Tree { root: pruned.root, ..tree.clone() }).await.keys;
        for key in &keys {
            let is_readable = tree.get(key).await.is_ok();
            assert_eq!(left.contains(key), is_readable, "seed {seed}");
            assert_eq!(gaps.iter().any(|gap| gap.span.contains(key)), !is_readable, "seed {seed}");
        }
        let counted = gaps.iter().map(|gap| gap.objects).sum::<Option<u64>>();
        assert_eq!(counted.map_or(keys.len(), |count| count as usize), keys.len() - left.len());
    }
}

#[tokio::test]
async fn a_node_that_is_only_out_of_reach_is_not_pruned() {
    let store = Store::default();
    let tree = tree_of(&store, 100).await;
    let suspects = [crate::Gap { span: ALL, objects: None }];
    assert!(tree.prune(ALL, &suspects).await.unwrap().is_none());
    store.fail(Call::Read, usize::MAX, Fate::Lost);
    assert!(matches!(tree.gaps(ALL).await, Err(Error::Unavailable(_))));
    assert!(matches!(tree.prune(ALL, &suspects).await, Err(Error::Unavailable(_))));
}
