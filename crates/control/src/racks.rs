//! Surviving the loss of a rack, which a cluster claims only when its groups are spread.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::NodeId;
use onefold_derrick::{Class, Home, Layout, Racks, Survives, plan};

use crate::State;

/// Racks by name. A node without one is in the rack "".
pub type RackSet = BTreeSet<String>;

impl State {
    pub fn rack_of(&self, node: NodeId) -> &str {
        self.nodes.get(&node).map_or("", |info| &info.rack)
    }

    /// The racks without any one of which fewer than `needed` of the copies or fragments on `nodes` are left.
    pub fn vital_racks(&self, nodes: impl IntoIterator<Item = NodeId>, needed: usize) -> RackSet {
        if self.racks != Racks::Spread {
            return RackSet::new();
        }
        let mut counts = BTreeMap::<&str, usize>::new();
        nodes.into_iter().for_each(|node| *counts.entry(self.rack_of(node)).or_default() += 1);
        let all: usize = counts.values().sum();
        counts.into_iter().filter(|(_, count)| all - count < needed).map(|(rack, _)| rack.into()).collect()
    }

    fn spread_over(&self) -> RackSet {
        let nodes = self.storage_nodes().into_iter().filter(|_| self.racks == Racks::Spread);
        nodes.map(|node| self.rack_of(node).into()).collect()
    }

    /// The racks without any one of which every run of the layout can be decoded.
    pub(crate) fn spare_racks(&self, layout: &Layout) -> RackSet {
        let mut racks = self.spread_over();
        for (group, class) in layout.iter().flat_map(|group| [(group, Class::Data), (group, Class::Tree)]) {
            if !racks.is_empty()
                && let Some(plan) = plan(group, self.survive, class)
            {
                racks = &racks - &self.vital_racks(plan.homes.iter().map(|home| home.node), plan.data);
            }
        }
        racks
    }

    /// Whether the `lost` disks are within `survives`, or are all in one of the `spare` racks.
    pub(crate) fn bears(&self, survives: Survives, spare: &RackSet, lost: &BTreeSet<Home>) -> bool {
        let has_all = |rack: &String| lost.iter().all(|home| self.rack_of(home.node) == rack);
        survives.after(lost).is_some() || spare.iter().any(has_all)
    }

    /// Whether the cluster is meant to go on without these disks.
    pub fn serves_without(&self, lost: &BTreeSet<Home>) -> bool {
        self.bears(self.possible(), &self.map.course.spare_racks, lost)
    }

    /// Whether the runs, the logs and the voters all outlive any one rack, while every disk is up.
    pub fn survives_rack(&self) -> bool {
        let majority_does = |nodes: Vec<NodeId>, of: usize| self.vital_racks(nodes, of / 2 + 1).is_empty();
        let log_does = |log: &crate::LogState| {
            let nodes = log.disks.iter().filter_map(|&disk| Some(self.home(disk)?.node));
            majority_does(nodes.collect(), log.disks.len())
        };
        self.racks == Racks::Spread
            && self.upkeep.cohorts.spare(&self.spread_over())
            && self.logs.values().all(log_does)
            && self
                .voters
                .iter()
                .all(|set| majority_does(set.iter().map(|voter| voter.node).collect(), set.len()))
    }

    /// For choosing among nodes in order: how many before each were in its rack, if groups are spread.
    pub fn rack_turns(&self) -> impl FnMut(NodeId) -> usize {
        let mut taken = BTreeMap::new();
        move |node| match self.racks {
            Racks::Spread => *taken.entry(self.rack_of(node)).and_modify(|count| *count += 1).or_insert(0),
            Racks::Together => 0,
        }
    }
}
