//! What ranges need of the map: sealing, cutting and combining trees, and sharing memory.

use onefold_block::{Error, LogStore};

use super::shape::check_tree;
use super::store::{Call, Fate};
use super::*;
use crate::change::{Change, Effect};
use crate::tree::Tree;

pub async fn tree_of(store: &Store, count: u64) -> Tree {
    let nodes = Nodes::new(Arc::new(store.clone()), Env::simulated(0).cpu, TINY_NODE, 0);
    let changes: Vec<_> = (0..count).map(|at| Change::new(key(2 * at + 1), Effect::Put(value(at)))).collect();
    Tree { nodes: Arc::new(nodes), root: None }.merge(&changes).await.unwrap().tree
}

#[tokio::test]
async fn cuts_and_combinations_keep_every_key_and_the_shape_and_touch_only_a_few_paths() {
    for (seed, count) in (0..).zip([0, 1, 7, 40, 300, 5000]) {
        let (store, mut rng) = (Store::default(), fastrand::Rng::with_seed(seed));
        let mut tree = tree_of(&store, count).await;
        let model = check_tree(&tree).await.keys;
        let cost = || store.memory.blocks_read() as usize + store.memory.block_count();
        for _ in 0..40 {
            // Cuts near either end make trees of very different heights.
            let offset = rng.u64(..=2 * count + 1) >> rng.u32(..12);
            let at = key(if rng.bool() { offset } else { 2 * count + 1 - offset });
            let before = cost();
            let [lower, upper] = tree.cut(&at).await.unwrap();
            tree = lower.combine(&upper).await.unwrap();
            let spent = cost() - before;

            let (below, above) = model.split_at(model.partition_point(|key| *key < at));
            assert_eq!(check_tree(&lower).await.keys, below);
            assert_eq!(check_tree(&upper).await.keys, above);
            let shape = check_tree(&tree).await;
            assert_eq!(shape.keys, model);
            assert!(spent <= 20 * shape.levels, "{spent} nodes for {} levels", shape.levels);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_seal_waits_for_transactions_and_leaves_nothing_in_the_log() {
    let store = Store::default();
    let map = open(&store, manual()).await;
    put_all(&map, 0..50).await;
    let mut late = map.lock(&key(50)).await.unwrap();
    let (sealed, committed) = tokio::join!(map.seal(), async {
        settle().await;
        late.put(key(50), value(50));
        late.commit().await
    });
    committed.unwrap();
    assert!(matches!(map.lock(b"").await, Err(Error::Unavailable(_))));
    let (sealed, found) = (sealed.unwrap(), store.open(OwnerId(1), Tenure(0)).await.unwrap());
    assert_eq!((found.root, found.first, found.records.len()), (sealed.root, sealed.next, 0));
    assert_eq!(get(&open(&store, manual()).await, 50).await, Some(value(50)));
}

#[tokio::test(start_paused = true)]
async fn reopening_never_takes_the_log_from_a_later_tenure() {
    let store = Store::default();
    let old = open(&store, manual()).await;
    let new = maps(&store, manual()).open(OwnerId(1), Tenure(1)).await.unwrap();
    store.fail(Call::Append, 1, Fate::Lost);
    assert!(put(&old, 1, value(1)).await.is_err());
    old.ended().await;
    put(&new, 1, value(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn open_maps_share_the_memory_for_logs() {
    let store = Store::default();
    let maps = maps(&store, Config { log_bytes: 4000, ..manual() });
    let first = maps.open(OwnerId(1), Tenure(0)).await.unwrap();
    let second = maps.open(OwnerId(2), Tenure(0)).await.unwrap();
    store.fail(Call::Commit, usize::MAX, Fate::Lost);
    let fill = async || {
        settle().await;
        while put(&first, 1, value(1)).await.is_ok() {}
        first.stats().log_bytes
    };
    assert!((3500..=4000).contains(&fill().await));
    second.close().await;
    assert!((7500..=8000).contains(&fill().await));
}
