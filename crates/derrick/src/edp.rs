//! EDP and CEDP: where a new run goes, so that its object can be read from all nodes at once.
//!
//! There are two freedoms: the group, and which of its disks get parity, which no healthy read touches.
//! Groups stay equally full because one that is a few runs ahead of the emptiest takes no more.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use onefold_block::NodeId;

use crate::{Class, Home, Plan, plan};

/// How many groups are compared for one run, emptiest first.
const CANDIDATES: usize = 64;
/// By how many times a run's length its group may be ahead of the emptiest.
const LEAD: u64 = 2;

/// The bytes that reading one object takes from each node, duplicates included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadLoad(BTreeMap<NodeId, u64>);

impl ReadLoad {
    pub fn add(&mut self, node: NodeId, bytes: u64) {
        *self.0.entry(node).or_default() += bytes;
    }

    /// `bytes` of a run whose data fragments are on `homes`, where it is not known which fragment has them.
    pub fn spread(&mut self, homes: &[Home], bytes: u64) {
        homes.iter().for_each(|home| self.add(home.node, bytes / homes.len() as u64));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on(&self, node: NodeId) -> u64 {
        self.0.get(&node).copied().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    pub group: usize,
    /// The homes for the data fragments.
    pub data: Vec<Home>,
}

impl Choice {
    /// Gives the data fragments of `plan` to the chosen homes, as far as it has them. What it survives is
    /// unchanged.
    pub fn arrange(&self, plan: &mut Plan) {
        let mut wanted = self.data.clone();
        let is_wanted =
            |home: &Home| wanted.iter().position(|other| other == home).map(|at| wanted.remove(at)).is_some();
        let (data, rest): (Vec<Home>, Vec<Home>) = plan.homes.iter().copied().partition(is_wanted);
        plan.homes = [data, rest].concat();
    }
}

#[derive(Clone, Debug, Default)]
struct Group {
    data: usize,
    fragments: Vec<Fragment>,
}

#[derive(Clone, Copy, Debug)]
struct Fragment {
    home: Home,
    /// Its node's place in `Chooser::nodes`, and how many of the group's fragments come before it there.
    node: usize,
    earlier: u64,
}

/// One writer's view of a layout, and what it has written to each group.
#[derive(Clone, Debug, Default)]
pub struct Chooser {
    nodes: Vec<NodeId>,
    /// The time to read a byte from each node, in any unit.
    costs: Vec<u64>,
    groups: Vec<Group>,
    written: Vec<u64>,
    /// The groups, emptiest first.
    queue: Vec<usize>,
}

impl Chooser {
    /// Writers should differ in `first`, the group that wins ties, so that short-lived ones do not all favour
    /// the same groups.
    pub fn new(layout: &[Vec<Home>], asked: u32, first: usize) -> Self {
        let mut nodes: Vec<NodeId> = layout.iter().flatten().map(|home| home.node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let group = |components: &Vec<Home>| {
            let Some(Plan { homes, data }) = plan(components, asked, Class::Data) else {
                return Group::default();
            };
            let fragment = |(at, &home): (usize, &Home)| Fragment {
                home,
                node: nodes.partition_point(|&node| node < home.node),
                earlier: homes[..at].iter().filter(|other| other.node == home.node).count() as u64,
            };
            Group { data, fragments: homes.iter().enumerate().map(fragment).collect() }
        };
        let mut queue: Vec<usize> = (0..layout.len()).collect();
        // Neighbours are alike, so a writer that stops in mid-round should have been all over the map.
        queue.sort_by_key(|group| group.reverse_bits());
        queue.rotate_left(first % layout.len().max(1));
        Self {
            groups: layout.iter().map(group).collect(),
            costs: vec![1; nodes.len()],
            nodes,
            written: vec![0; layout.len()],
            queue,
        }
    }

    /// Takes over what was written under an earlier layout, whose groups may have split since.
    pub fn after(mut self, earlier: &Self) -> Self {
        if let Some(parts) = self.groups().checked_div(earlier.groups()).filter(|&parts| parts > 0) {
            let shares = earlier.written.iter().flat_map(|bytes| repeat_n(bytes / parts as u64, parts));
            self.written.iter_mut().zip(shares).for_each(|(written, share)| *written = share);
            self.queue.sort_by_key(|&group| self.written[group]);
        }
        self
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

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    pub fn emptiest(&self) -> usize {
        self.queue.first().copied().unwrap_or(0)
    }

    /// The place for a run of about `bytes` that the objects with these `loads` will read. Call `record`
    /// before the next choice.
    pub fn choose(&self, loads: &[&ReadLoad], bytes: u64) -> Choice {
        let limit = self.written.get(self.emptiest()).unwrap_or(&0) + LEAD * bytes;
        let open = self.queue.iter().take(CANDIDATES).take_while(|&&group| self.written[group] <= limit);
        self.best_of(open.copied(), loads, bytes)
    }

    /// Like `choose`, for a run that has its group already.
    pub fn choose_in(&self, group: usize, loads: &[&ReadLoad], bytes: u64) -> Choice {
        self.best_of((group < self.groups()).then_some(group).into_iter(), loads, bytes)
    }

    fn best_of(&self, groups: impl Iterator<Item = usize>, loads: &[&ReadLoad], bytes: u64) -> Choice {
        let held: Vec<u64> =
            self.nodes.iter().map(|&node| loads.iter().map(|load| load.on(node)).sum()).collect();
        // The growth of the sum of bytes squared over speed, which is least when all nodes finish together.
        // The slowest node alone would not do: most groups tie on it.
        let mut growths = Vec::new();
        let mut weigh = |group: usize| {
            let Group { data, fragments } = &self.groups[group];
            let added = u128::from(bytes) / (*data).max(1) as u128;
            let growth = |&Fragment { node, earlier, .. }: &Fragment| {
                let before = u128::from(held[node]) + u128::from(earlier) * added;
                added.saturating_mul(2 * before + added).saturating_mul(self.costs[node].into())
            };
            growths.clear();
            growths.extend(fragments.iter().map(growth).zip(0..));
            growths.sort_unstable();
            let cheapest = growths[..*data].iter();
            cheapest
                .fold((0u128, 0u16), |(sum, set), &(growth, at)| (sum.saturating_add(growth), set | 1 << at))
        };
        let best = groups.map(|group| (weigh(group), group)).min_by_key(|&((growth, _), _)| growth);
        let Some(((_, set), group)) = best else { return Choice::default() };
        let chosen = self.groups[group].fragments.iter().zip(0..).filter(|&(_, at)| set >> at & 1 == 1);
        Choice { group, data: chosen.map(|(fragment, _)| fragment.home).collect() }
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
        self.correct(group, 0, bytes);
    }

    /// A run that was recorded as `expected` has come to `bytes`.
    pub fn correct(&mut self, group: usize, expected: u64, bytes: u64) {
        let Some(at) = self.queue.iter().position(|&other| other == group) else { return };
        self.queue.remove(at);
        self.written[group] = (self.written[group] + bytes).saturating_sub(expected);
        let behind = self.queue.partition_point(|&other| self.written[other] <= self.written[group]);
        self.queue.insert(behind, group);
    }
}
