//! Which storage nodes vote, and how many failures their majority outlives.
//!
//! A voter is lost with its node, or with half of that node's disks, since they hold its register.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use onefold_block::{DiskId, NodeId};
use onefold_derrick::Survives;
use serde::{Deserialize, Serialize};

use crate::State;

/// A Raft id: a node, and one life of its register. A node that forgets its votes takes a new seat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Voter {
    pub node: NodeId,
    pub seat: u64,
}

impl fmt::Display for Voter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:x}", self.node, self.seat)
    }
}

/// What a majority outlives, given how many disks it takes to silence each voter. None if it is lost.
fn majority_survives(mut margins: Vec<u32>) -> Option<Survives> {
    let needed = margins.len() / 2 + 1;
    margins.retain(|&margin| margin > 0);
    margins.sort_unstable();
    let spare = margins.len().checked_sub(needed)?;
    Some(Survives { nodes: spare as u32, disks: margins[..=spare].iter().sum::<u32>() - 1 })
}

impl State {
    pub fn storage_nodes(&self) -> BTreeSet<NodeId> {
        self.disks.values().map(|disk| disk.node).collect()
    }

    pub fn votes(&self, node: NodeId) -> bool {
        self.voters.iter().flatten().any(|voter| voter.node == node && self.is_seated(voter))
    }

    pub(crate) fn is_only_voter(&self, node: NodeId) -> bool {
        self.voters.iter().flatten().all(|voter| voter.node == node)
    }

    fn is_seated(&self, voter: &Voter) -> bool {
        self.members.get(&voter.node).is_some_and(|member| member.seat == Some(voter.seat))
    }

    fn can_vote(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(|member| member.report.can_vote)
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|info| info.up)
    }

    /// How many more of the node's disks must fail for half of them to be down.
    fn margin(&self, node: NodeId, is_up: impl Fn(DiskId) -> bool) -> u32 {
        let disks = || self.disks.iter().filter(|(_, info)| info.node == node);
        disks().filter(|&(&disk, _)| is_up(disk)).count().saturating_sub(disks().count() / 2) as u32
    }

    /// The largest odd number of `nodes` that is of use.
    fn voter_count(&self, nodes: usize) -> usize {
        (2 * self.survive as usize).min(nodes.saturating_sub(1) / 2 * 2) + 1
    }

    /// What the best voters of a cluster of this shape survive.
    pub(crate) fn best_voters_survive(&self) -> Survives {
        let mut margins: Vec<u32> =
            self.staying_nodes().into_iter().map(|node| self.margin(node, |_| true)).collect();
        margins.sort_unstable_by_key(|&margin| Reverse(margin));
        margins.truncate(self.voter_count(margins.len()));
        majority_survives(margins).unwrap_or_default()
    }

    /// What the present voters survive of what is possible, given the disks that are up. None if they have
    /// no majority.
    pub fn voters_survive(&self, is_up: impl Fn(DiskId) -> bool) -> Option<Survives> {
        let margin = |voter: &Voter| match self.margin(voter.node, &is_up) {
            _ if !self.is_seated(voter) || !self.can_vote(voter.node) => 0,
            // It may have made a new register on the disks that it has left.
            0 => u32::from(self.disks.iter().any(|(&disk, info)| info.node == voter.node && is_up(disk))),
            margin => margin,
        };
        self.voters.iter().try_fold(self.possible(), |least, voters| {
            Some(least.least(majority_survives(voters.iter().map(margin).collect())?))
        })
    }

    /// The voters to have. One that is down keeps its place unless it is `given_up`.
    pub(crate) fn wanted_voters(&self, given_up: impl Fn(NodeId) -> bool) -> BTreeSet<Voter> {
        let seated =
            self.members.iter().filter_map(|(&node, member)| Some(Voter { node, seat: member.seat? }));
        let mut candidates: Vec<Voter> = seated
            .filter(|voter| self.votes(voter.node) || self.is_up(voter.node) && self.can_vote(voter.node))
            .collect();
        let staying = self.staying_nodes();
        if candidates.iter().any(|voter| staying.contains(&voter.node)) {
            candidates.retain(|voter| staying.contains(&voter.node));
        }
        candidates.sort_by_cached_key(|&Voter { node, .. }| {
            let margin = self.margin(node, |disk| self.disks[&disk].problem.is_none());
            Reverse((!given_up(node) && self.can_vote(node), margin.min(self.survive + 1), self.votes(node)))
        });
        let mut turn = self.rack_turns();
        candidates
            .sort_by_cached_key(|&Voter { node, .. }| (given_up(node) || !self.can_vote(node), turn(node)));
        candidates.truncate(self.voter_count(candidates.len()));
        candidates.into_iter().collect()
    }

    /// False while the leader has voters to add, drop or replace.
    pub fn voters_are_settled(&self) -> bool {
        self.voters == [self.wanted_voters(|node| !self.is_up(node))]
    }

    /// Two sets while one gives way to the other.
    pub(crate) fn set_voters(&mut self, voters: Vec<BTreeSet<Voter>>) {
        if self.voters != voters {
            self.voters = voters;
            self.review_claim();
            self.conclude();
        }
    }

    /// Follows a change to the voters or their seats. Only a survey can raise the claim.
    pub(crate) fn review_claim(&mut self) {
        self.limit_claim_to_voters();
        self.upkeep.wanted += u64::from(self.upkeep.survives != self.attainable());
    }

    pub(crate) fn limit_claim_to_voters(&mut self) {
        self.upkeep.survives = self.upkeep.survives.least(self.voters_survive(|_| true).unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_majority_falls_with_its_cheapest_voters() {
        let survives =
            |margins: &[u32]| majority_survives(margins.to_vec()).map(|left| (left.nodes, left.disks));
        assert_eq!(survives(&[3]), Some((0, 2)));
        assert_eq!(survives(&[3, 1, 1]), Some((1, 1)));
        assert_eq!(survives(&[2, 2, 2]), Some((1, 3)));
        assert_eq!(survives(&[1, 0, 1, 1, 1]), Some((1, 1)));
        assert_eq!(survives(&[0, 0, 5]), None);
    }
}
