//! EDP and CEDP: the group for a new run, chosen so that its object can be read from all nodes at once.
//!
//! Groups stay equally full because a group that is a few runs ahead of the emptiest takes no more.

use std::collections::BTreeMap;

use onefold_block::NodeId;

use crate::climber::UNIT;
use crate::{Class, Home, plan};

/// How many groups are compared for one run, emptiest first.
const CANDIDATES: usize = 64;
/// How many runs a group may be ahead of the emptiest.
const LEAD: u64 = 2;

/// The bytes that reading one object takes from each node, duplicates included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadLoad(BTreeMap<NodeId, u64>);

impl ReadLoad {
    pub fn add(&mut self, node: NodeId, bytes: u64) {
        *self.0.entry(node).or_default() += bytes;
    }

    pub fn on(&self, node: NodeId) -> u64 {
        self.0.get(&node).copied().unwrap_or(0)
    }
}

/// One writer's view of a layout, and what it has written to each group.
#[derive(Clone, Debug)]
pub struct Chooser {
    nodes: Vec<NodeId>,
    /// The time to read a byte from each node, in any unit.
    costs: Vec<u64>,
    /// For each group, the nodes of its data fragments and their shares of a run, in 1/`UNIT`.
    readers: Vec<Vec<(usize, u64)>>,
    written: Vec<u64>,
    /// The groups, emptiest first.
    queue: Vec<usize>,
    largest_run: u64,
}

impl Chooser {
    /// Writers should differ in `first`, the group that wins ties, so that short-lived ones do not all favour
    /// the same groups.
    pub fn new(layout: &[Vec<Home>], asked: u32, first: usize) -> Self {
        let mut nodes: Vec<NodeId> = layout.iter().flatten().map(|home| home.node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let readers = |group: &Vec<Home>| {
            let mut shares = BTreeMap::new();
            if let Some(plan) = plan(group, asked, Class::Data) {
                for home in &plan.homes[..plan.data] {
                    let node = nodes.partition_point(|&node| node < home.node);
                    *shares.entry(node).or_default() += UNIT as u64 / plan.data as u64;
                }
            }
            shares.into_iter().collect()
        };
        let mut queue: Vec<usize> = (0..layout.len()).collect();
        queue.rotate_left(first % layout.len().max(1));
        Self {
            readers: layout.iter().map(readers).collect(),
            costs: vec![1; nodes.len()],
            nodes,
            written: vec![0; layout.len()],
            queue,
            largest_run: 0,
        }
    }

    /// Turns EDP into CEDP. Speeds are in any one unit. A node without one counts as the median.
    pub fn set_speeds(&mut self, speeds: &BTreeMap<NodeId, u64>) {
        let mut known: Vec<u64> = speeds.values().map(|&speed| speed.max(1)).collect();
        known.sort_unstable();
        let (median, fastest) = (known.get(known.len() / 2).unwrap_or(&1), known.last().unwrap_or(&1));
        let cost =
            |node| (u128::from(*fastest) << 8) / u128::from(*speeds.get(node).unwrap_or(median).max(&1));
        self.costs = self.nodes.iter().map(|node| cost(node).min(1 << 24) as u64).collect();
    }

    /// The group for a run of about `bytes` that the objects with these `loads` will read. Call `record` before
    /// the next choice.
    pub fn choose(&self, loads: &[&ReadLoad], bytes: u64) -> usize {
        let held: Vec<u64> =
            self.nodes.iter().map(|&node| loads.iter().map(|load| load.on(node)).sum()).collect();
        let limit = self.queue.first().map_or(0, |&group| self.written[group]) + LEAD * self.largest_run;
        let open = self.queue.iter().take(CANDIDATES).take_while(|&&group| self.written[group] <= limit);
        // The growth of the sum of bytes squared over speed, which is least when all nodes finish together. The
        // slowest node alone would not do: most groups tie on it.
        let growth = |&&group: &&usize| -> u128 {
            let of_node = |&(node, share): &(usize, u64)| {
                let added = u128::from(bytes) * u128::from(share) / UNIT as u128;
                (added * (2 * u128::from(held[node]) + added)).saturating_mul(self.costs[node].into())
            };
            self.readers[group].iter().map(of_node).fold(0, u128::saturating_add)
        };
        open.min_by_key(growth).copied().unwrap_or(0)
    }

    /// The read-balance gap in millionths: how much of the object's read time an ideal spread would save.
    pub fn gap(&self, load: &ReadLoad) -> u32 {
        let by_node = || {
            self.nodes
                .iter()
                .zip(&self.costs)
                .map(|(&node, &cost)| (u128::from(load.on(node)), u128::from(cost)))
        };
        let slowest = by_node().map(|(bytes, cost)| bytes * cost).max().unwrap_or(0);
        let (bytes, speed) =
            by_node().fold((0, 0), |(all, speed), (bytes, cost)| (all + bytes, speed + (1 << 40) / cost));
        ((bytes << 40) * 1_000_000)
            .checked_div(speed * slowest)
            .map_or(0, |even| 1_000_000u32.saturating_sub(even as u32))
    }

    /// A new run of `bytes` went to `group`.
    pub fn record(&mut self, group: usize, bytes: u64) {
        let Some(at) = self.queue.iter().position(|&other| other == group) else { return };
        self.queue.remove(at);
        self.written[group] += bytes;
        self.largest_run = self.largest_run.max(bytes);
        let behind = self.queue.partition_point(|&other| self.written[other] <= self.written[group]);
        self.queue.insert(behind, group);
    }

    /// Counts `bytes` of an object that lie in a run of `group`, new or duplicate, as spread over its data
    /// fragments. `ReadLoad::add` is exact, where the fragment is known.
    pub fn count(&self, load: &mut ReadLoad, group: usize, bytes: u64) {
        for &(node, share) in self.readers.get(group).into_iter().flatten() {
            load.add(self.nodes[node], (u128::from(bytes) * u128::from(share) / UNIT as u128) as u64);
        }
    }
}
