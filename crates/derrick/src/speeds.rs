//! Each node's read speed, judged from its latest reads.
//!
//! A median ignores stalls and lucky reads. A node counts as slower or faster than the typical one only
//! when its own reads put that beyond doubt, so noise does not drive equal nodes apart.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use onefold_block::NodeId;

const SAMPLES: usize = 128;
const FEWEST_SAMPLES: usize = 16;
/// A shorter read tells more of latency and caches than of speed.
const SHORTEST_READ: u64 = 128 << 10;
/// A difference under one part in this many is not worth acting on.
const TOLERANCE: u64 = 16;

#[derive(Default)]
pub struct Speeds {
    /// Bytes a second, oldest first.
    samples: BTreeMap<NodeId, VecDeque<u64>>,
    unjudged: usize,
}

impl Speeds {
    pub fn note(&mut self, node: NodeId, bytes: u64, took: Duration) {
        if bytes < SHORTEST_READ {
            return;
        }
        let samples = self.samples.entry(node).or_default();
        if samples.len() == SAMPLES {
            samples.pop_front();
        }
        samples.push_back((u128::from(bytes) * 1_000_000 / took.as_micros().max(1)) as u64);
        self.unjudged += 1;
    }

    pub fn retain(&mut self, keeps: impl Fn(&NodeId) -> bool) {
        self.samples.retain(|node, _| keeps(node));
    }

    /// Whether enough has been read since the last judgement to pay for another.
    pub fn has_news(&self) -> bool {
        self.unjudged > 4 * self.samples.len()
    }

    /// Bytes a second, for the nodes that have been read from often enough.
    pub fn judge(&mut self) -> BTreeMap<NodeId, u64> {
        self.unjudged = 0;
        let known = self.samples.iter().filter(|(_, samples)| samples.len() >= FEWEST_SAMPLES);
        let bounds: Vec<(NodeId, [u64; 3])> = known.map(|(&node, samples)| (node, median(samples))).collect();
        let mut medians: Vec<u64> = bounds.iter().map(|&(_, [_, median, _])| median).collect();
        medians.sort_unstable();
        let speed = |(node, [least, median, most]): (NodeId, [u64; 3])| {
            let typical = medians[medians.len() / 2];
            let is_typical = (least - least / TOLERANCE..=most + most / TOLERANCE).contains(&typical);
            (node, if is_typical { typical } else { median })
        };
        bounds.into_iter().map(speed).collect()
    }
}

/// The median, between bounds that hold the true one 997 times in 1,000 however the samples are distributed.
fn median(samples: &VecDeque<u64>) -> [u64; 3] {
    let mut sorted = Vec::from(samples.clone());
    sorted.sort_unstable();
    let (middle, doubt) = (sorted.len() / 2, (9 * sorted.len() / 4).isqrt() + 1);
    [middle - doubt, middle, middle + doubt].map(|rank| sorted[rank])
}
