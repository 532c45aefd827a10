//! Deciding which ranges to split, move and join. It is a pure function of their load.
//!
//! A step must look right in two measurements in a row. So a burst moves nothing, and neither do keys that
//! only rise, whose load no boundary would divide for long. Each node takes part in one step a round.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use onefold_block::NodeId;

use super::load::Load;
use super::reshape::Order;

#[derive(Clone, Debug)]
pub struct Balance {
    /// How often load is measured.
    pub interval: Duration,
    /// A node sheds load only if it serves more calls a second than this,
    pub busy: f64,
    /// and more than this many times what another node serves.
    pub imbalance: f64,
    /// With more ranges than this for each node, light ones are brought together to be joined.
    pub ranges_per_node: usize,
}

impl Default for Balance {
    fn default() -> Self {
        Self { interval: Duration::from_secs(1), busy: 100.0, imbalance: 1.6, ranges_per_node: 2 }
    }
}

pub struct Measured {
    pub start: Bytes,
    pub owner: NodeId,
    /// The last two measurements, the older first.
    pub loads: Option<[Load; 2]>,
}

/// A node's rate in each of the two measurements.
type Rates = [f64; 2];

impl Measured {
    fn rates(&self) -> Rates {
        self.loads.as_ref().map_or([0.0; 2], |loads| loads.each_ref().map(|load| load.rate))
    }
}

impl Balance {
    /// Orders for owners. `table` has every range in key order, and `nodes` are those that can take one.
    pub(super) fn plan(&self, table: &[Measured], nodes: &[NodeId]) -> Vec<(NodeId, Order)> {
        let mut rates: BTreeMap<NodeId, Rates> = nodes.iter().map(|&node| (node, [0.0; 2])).collect();
        for range in table {
            match (rates.get_mut(&range.owner), &range.loads) {
                (Some(sum), Some(_)) => *sum = [0, 1].map(|at| sum[at] + range.rates()[at]),
                _ => drop(rates.remove(&range.owner)),
            }
        }
        let mut free: BTreeSet<NodeId> = rates.keys().copied().collect();
        let mut orders = Vec::new();

        let mut ranked: Vec<_> = rates.iter().map(|(&node, &rates)| (node, rates)).collect();
        ranked.sort_by(|a, b| a.1[1].total_cmp(&b.1[1]));
        let mut idle = 0;
        while let (Some((from, high)), Some(&(to, low))) = (ranked.pop(), ranked.get(idle)) {
            let excess = (high[1] - low[1]) / 2.0;
            if [0, 1].into_iter().all(|at| self.is_lopsided(high[at], low[at]))
                && let Some(order) = shed(table, from, to, excess)
            {
                orders.push((from, order));
                free.retain(|&node| node != from && node != to);
                idle += 1;
            }
        }

        for pair in table.windows(2) {
            if let (Some([_, lower]), Some([_, upper])) = (&pair[0].loads, &pair[1].loads)
                && pair[0].owner == pair[1].owner
                && free.remove(&pair[0].owner)
            {
                orders.push((pair[0].owner, Order::Join { lower: lower.tenure, upper: upper.tenure }));
            }
        }
        if orders.is_empty() && table.len() > self.ranges_per_node * nodes.len() {
            orders.extend(self.gather(table, &rates));
        }
        orders
    }

    fn is_lopsided(&self, high: f64, low: f64) -> bool {
        high > self.busy && high > self.imbalance * low
    }

    /// Gives the lightest range that upsets no balance to a neighbour's owner.
    fn gather(&self, table: &[Measured], rates: &BTreeMap<NodeId, Rates>) -> Option<(NodeId, Order)> {
        let offers = table.windows(2).flat_map(|pair| [(&pair[0], pair[1].owner), (&pair[1], pair[0].owner)]);
        let harmless = offers.filter_map(|(range, to)| {
            let load = &range.loads.as_ref()?[1];
            let (giver, taker) = (rates.get(&range.owner)?[1] - load.rate, rates.get(&to)?[1] + load.rate);
            let all = || rates.values().map(|rates| rates[1]);
            let upsets = self.is_lopsided(all().fold(taker, f64::max), all().fold(giver, f64::min));
            (load.rate == 0.0 || !upsets).then_some((load, range.owner, to))
        });
        let (load, from, to) = harmless.min_by(|a, b| a.0.rate.total_cmp(&b.0.rate))?;
        Some((from, Order::Move { tenure: load.tenure, to }))
    }
}

/// A step that takes about `excess` calls a second from one node to another.
fn shed(table: &[Measured], from: NodeId, to: NodeId, excess: f64) -> Option<Order> {
    let fits = |rate: f64| (0.5 * excess..=1.5 * excess).contains(&rate);
    let owned = || table.iter().enumerate().filter(|(_, range)| range.owner == from);
    let (at, hottest) = owned().max_by(|a, b| a.1.rates()[1].total_cmp(&b.1.rates()[1]))?;
    let whole = owned().map(|(_, range)| range).find(|range| range.rates().into_iter().all(fits));
    if let Some(range) = whole.or((hottest.rates()[1] < excess).then_some(hottest)) {
        return Some(Order::Move { tenure: range.loads.as_ref()?[1].tenure, to });
    }

    let [older, newer] = hottest.loads.as_ref()?;
    // A piece that borders on a range of its new owner can be joined with that.
    let lower_first = at > 0 && table[at - 1].owner == to;
    [lower_first, !lower_first].into_iter().find_map(|gives_lower| {
        let kept_below = if gives_lower { excess } else { newer.rate - excess };
        let key = older.samples.get((kept_below / newer.rate * older.samples.len() as f64) as usize)?;
        let given = if gives_lower { newer.rate_before(key) } else { newer.rate - newer.rate_before(key) };
        let owners = if gives_lower { [to, from] } else { [from, to] };
        (*key > hottest.start && fits(given)).then(|| Order::Split {
            tenure: newer.tenure,
            at: key.clone(),
            owners,
        })
    })
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use onefold_block::Tenure;

    use super::*;

    const NODES: [NodeId; 2] = [NodeId(1), NodeId(2)];

    /// A range with one call a second on each key, in each of two measurements.
    fn range(start: u8, owner: usize, keys: [Range<u8>; 2]) -> Measured {
        let load = |keys: Range<u8>| Load {
            tenure: Tenure(start.into()),
            rate: keys.len() as f64,
            samples: keys.map(|key| vec![key].into()).collect(),
        };
        Measured { start: vec![start].into(), owner: NODES[owner], loads: Some(keys.map(load)) }
    }

    fn plan(table: &[Measured], nodes: &[NodeId]) -> Vec<Order> {
        Balance::default().plan(table, nodes).into_iter().map(|(_, order)| order).collect()
    }

    #[test]
    fn only_steady_load_that_another_node_can_share_is_split() {
        let halve = Order::Split { tenure: Tenure(0), at: vec![100].into(), owners: NODES };
        assert_eq!(plan(&[range(0, 0, [0..200, 0..200])], &NODES), [halve]);
        assert_eq!(plan(&[range(0, 0, [0..200, 0..200])], &NODES[..1]), []);
        let (light, burst, rising) = ([0..50, 0..50], [0..10, 0..200], [0..120, 120..240]);
        for keys in [light, burst, rising] {
            assert_eq!(plan(&[range(0, 0, keys)], &NODES), []);
        }
        assert_eq!(plan(&[range(0, 0, [0..140, 0..140]), range(150, 1, [150..250, 150..250])], &NODES), []);
    }

    #[test]
    fn idle_ranges_are_joined_if_one_node_has_both_or_there_are_many() {
        let idle = |owners: &[usize]| {
            let table: Vec<_> =
                (0..).zip(owners).map(|(at, &owner)| range(at, owner, [0..0, 0..0])).collect();
            plan(&table, &NODES)
        };
        assert_eq!(idle(&[0, 1, 0, 1]), []);
        assert_eq!(idle(&[0, 1, 1]), [Order::Join { lower: Tenure(1), upper: Tenure(2) }]);
        assert_eq!(idle(&[0, 1, 0, 1, 0]), [Order::Move { tenure: Tenure(0), to: NODES[1] }]);
    }
}
