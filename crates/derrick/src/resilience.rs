//! How many failures a set of fragments or copies outlives.

use std::collections::BTreeSet;

use onefold_block::{DiskId, NodeId};
use serde::{Deserialize, Serialize};

/// A disk and the node it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Home {
    pub node: NodeId,
    pub disk: DiskId,
}

/// This many whole nodes may fail, or this many disks anywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survives {
    pub nodes: u32,
    pub disks: u32,
}

impl Survives {
    /// What majorities of `homes` allow of the `asked` failures.
    pub fn possible(asked: u32, homes: &[Home]) -> Self {
        let minority = |count: usize| asked.min(count.saturating_sub(1) as u32 / 2);
        Self { nodes: minority(by_node(homes).len()), disks: minority(by_disk(homes).len()) }
    }

    pub fn covers(self, other: Self) -> bool {
        self.nodes >= other.nodes && self.disks >= other.disks
    }

    /// What is left once the `lost` disks have failed. None if they are more than it allowed.
    pub fn after(self, lost: &BTreeSet<Home>) -> Option<Self> {
        let nodes = lost.iter().map(|home| home.node).collect::<BTreeSet<_>>();
        let by_disks = self.disks.checked_sub(lost.len() as u32);
        let by_nodes = self.nodes.checked_sub(nodes.len() as u32);
        // Whatever outlives n more nodes outlives n more disks.
        by_disks.max(by_nodes).map(|disks| Self { nodes: by_nodes.unwrap_or(0), disks })
    }

    pub fn least(self, other: Self) -> Self {
        Self { nodes: self.nodes.min(other.nodes), disks: self.disks.min(other.disks) }
    }
}

/// What distinct fragments on `homes` survive if any `needed` of them will do. None if too few are left.
pub fn tolerance(homes: &[Home], needed: usize) -> Option<Survives> {
    let spare = homes.len().checked_sub(needed)?;
    let failures =
        |counts: Vec<usize>| (1..=counts.len()).take_while(|&n| worst_loss(&counts, n) <= spare).count();
    Some(Survives { nodes: failures(by_node(homes)) as u32, disks: failures(by_disk(homes)) as u32 })
}

/// The most fragments that `failures` can take, given counts in falling order.
pub(crate) fn worst_loss(counts: &[usize], failures: usize) -> usize {
    counts.iter().take(failures).sum()
}

pub(crate) fn by_node(homes: &[Home]) -> Vec<usize> {
    falling_counts(homes.iter().map(|home| home.node.0).collect())
}

pub(crate) fn by_disk(homes: &[Home]) -> Vec<usize> {
    falling_counts(homes.iter().map(|home| home.disk.0).collect())
}

fn falling_counts(mut ids: Vec<u64>) -> Vec<usize> {
    ids.sort_unstable();
    let mut counts: Vec<usize> = ids.chunk_by(u64::eq).map(<[u64]>::len).collect();
    counts.sort_unstable_by(|a, b| b.cmp(a));
    counts
}
