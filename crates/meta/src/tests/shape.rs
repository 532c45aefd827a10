//! Checks a tree's invariants from its stored blocks, leaving the cache out.

use bytes::Bytes;
use onefold_block::{Address, Kind};

use crate::Map;
use crate::tree::{Node, Nodes, Tree};

#[derive(Default)]
pub struct Shape {
    pub levels: usize,
    pub nodes: usize,
    pub keys: Vec<Bytes>,
}

pub async fn check(map: &Map) -> Shape {
    check_tree(map.snapshot().await.unwrap().tree()).await
}

pub async fn check_tree(tree: &Tree) -> Shape {
    let mut shape = Shape::default();
    if let Some(root) = tree.root {
        let root = visit(&tree.nodes, root, true, &mut shape).await;
        assert!(root.height == 0 || root.len() > 1, "the root has one child");
        shape.levels = usize::from(root.height) + 1;
    }
    assert!(shape.keys.is_sorted_by(|a, b| a < b));
    shape
}

async fn visit(nodes: &Nodes, address: Address, rightmost: bool, shape: &mut Shape) -> Node {
    let block = nodes.blocks.read(&[address]).await.unwrap().remove(0);
    let node = Node::decode(block.clone()).unwrap();
    let entries: Vec<_> = (0..node.len()).map(|at| node.entry(at)).collect();
    assert_eq!(block.kind, Kind::Node);
    assert_eq!(block.children, entries.iter().filter_map(|entry| entry.address).collect::<Vec<_>>());
    shape.nodes += 1;

    let weights = entries.iter().map(|entry| nodes.weight(node.height.into(), entry));
    let (weight, heaviest) = (weights.clone().sum::<usize>(), weights.max().unwrap());
    assert!(rightmost || weight >= nodes.least_weight(), "a node weighs only {weight}");
    assert!(weight < nodes.node_bytes + nodes.least_weight() + heaviest, "a node weighs {weight}");

    for (at, entry) in entries.into_iter().enumerate() {
        if node.height == 0 {
            shape.keys.push(entry.key);
            continue;
        }
        let child = Box::pin(visit(nodes, node.child(at), rightmost && at + 1 == node.len(), shape)).await;
        assert_eq!(child.height + 1, node.height);
        assert_eq!(child.key(0), entry.key);
        assert_eq!(child.tally(child.len()), entry.tally);
    }
    node
}
