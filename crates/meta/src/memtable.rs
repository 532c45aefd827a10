//! The net effect of a stretch of the log, in key order.
//!
//! Its changes never overlap: a new one replaces or trims those it meets. So a key is decided by at most one
//! of them, and they are a merge's input as they stand.
//!
//! It is a copy-on-write B-tree, so a clone costs one count and never sees later changes. It lives only until
//! the next merge, which is why nodes that shrink are not rebalanced.

use std::sync::Arc;

use crate::change::{Change, Effect};

const FANOUT: usize = if cfg!(test) { 4 } else { 32 };

#[derive(Clone, Default)]
pub struct Memtable(Arc<Node>);

/// Only the root may be empty.
#[derive(Clone, Default)]
struct Node {
    /// In an inner node, the last change under each child.
    changes: Vec<Arc<Change>>,
    children: Vec<Arc<Node>>,
}

impl Memtable {
    pub fn apply(&mut self, new: Arc<Change>) {
        while let Some(old) = self.first_from(&new.key).filter(|old| !new.is_before(&old.key)).cloned() {
            Arc::make_mut(&mut self.0).remove(&old.key);
            let Effect::DeleteUntil(until) = &old.effect else { continue };
            if old.key < new.key {
                self.insert(Change::new(old.key.clone(), Effect::DeleteUntil(new.key.clone())));
            }
            let end = new.end();
            if end < until {
                self.insert(Change::new(end, Effect::DeleteUntil(until.clone())));
            }
        }
        self.insert(new);
    }

    /// The change that decides `key`.
    pub fn get(&self, key: &[u8]) -> Option<&Arc<Change>> {
        self.first_from(key).filter(|change| *change.key <= *key)
    }

    /// The changes that reach `from` or beyond. The first may be a range that starts before it.
    pub fn changes_from(&self, from: &[u8]) -> Changes {
        Changes { table: self.clone(), place: self.find(from).map(|(leaf, at)| (leaf.clone(), at)) }
    }

    fn first_from(&self, key: &[u8]) -> Option<&Arc<Change>> {
        self.find(key).map(|(leaf, at)| &leaf.changes[at])
    }

    fn find(&self, key: &[u8]) -> Option<(&Arc<Node>, usize)> {
        self.find_past(|change| change.is_before(key))
    }

    /// The place of the first change that has not `passed`.
    fn find_past(&self, passed: impl Fn(&Change) -> bool) -> Option<(&Arc<Node>, usize)> {
        let mut node = &self.0;
        loop {
            let at = node.changes.partition_point(|change| passed(change));
            match node.children.get(at) {
                Some(child) => node = child,
                None => return (at < node.changes.len()).then_some((node, at)),
            }
        }
    }

    fn insert(&mut self, change: Arc<Change>) {
        if let Some(right) = Arc::make_mut(&mut self.0).insert(change) {
            let children = vec![self.0.clone(), Arc::new(right)];
            self.0 =
                Arc::new(Node { changes: children.iter().map(|child| child.last()).collect(), children });
        }
    }
}

impl Node {
    fn last(&self) -> Arc<Change> {
        self.changes[self.changes.len() - 1].clone()
    }

    /// Adds a change that overlaps no other. Returns the node's upper half if it had to split.
    fn insert(&mut self, change: Arc<Change>) -> Option<Node> {
        let at = self.changes.partition_point(|other| other.key < change.key);
        if self.children.is_empty() {
            self.changes.insert(at, change);
        } else {
            let at = at.min(self.children.len() - 1);
            let right = Arc::make_mut(&mut self.children[at]).insert(change);
            self.changes[at] = self.children[at].last();
            if let Some(right) = right {
                self.changes.insert(at + 1, right.last());
                self.children.insert(at + 1, Arc::new(right));
            }
        }
        (self.changes.len() > FANOUT).then(|| Node {
            changes: self.changes.split_off(FANOUT / 2),
            children: self.children.split_off(self.children.len().min(FANOUT / 2)),
        })
    }

    /// Removes the change that starts at `key`, which must be there.
    fn remove(&mut self, key: &[u8]) {
        let at = self.changes.partition_point(|change| *change.key < *key);
        if let Some(child) = self.children.get_mut(at).map(Arc::make_mut) {
            child.remove(key);
            if !child.changes.is_empty() {
                self.changes[at] = child.last();
                return;
            }
            self.children.remove(at);
        }
        self.changes.remove(at);
    }
}

/// A place in a memtable that moves forward.
pub struct Changes {
    table: Memtable,
    place: Option<(Arc<Node>, usize)>,
}

impl Changes {
    pub fn peek(&self) -> Option<&Arc<Change>> {
        self.place.as_ref().map(|(leaf, at)| &leaf.changes[*at])
    }

    pub fn advance(&mut self) {
        let Some((leaf, at)) = &mut self.place else { return };
        if *at + 1 < leaf.changes.len() {
            *at += 1;
        } else {
            let key = &leaf.changes[*at].key;
            self.place =
                self.table.find_past(|change| change.key <= key).map(|(leaf, at)| (leaf.clone(), at));
        }
    }

    pub fn seek(&mut self, key: &[u8]) {
        if self.peek().is_some_and(|change| change.is_before(key)) {
            self.place = self.table.find(key).map(|(leaf, at)| (leaf.clone(), at));
        }
    }
}

impl Iterator for Changes {
    type Item = Arc<Change>;

    fn next(&mut self) -> Option<Arc<Change>> {
        let change = self.peek().cloned();
        self.advance();
        change
    }
}
