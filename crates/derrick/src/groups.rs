//! Groups as prefixes of 64-bit positions. Their number is a power of two, so each splits into neighbours.

use crate::{Cluster, Home, Layout};

pub const COMPONENTS: usize = 12;
/// The first components of a group are distinguished: they lead its repair and garbage collection.
pub const LEADS: usize = 3;
/// No code of a group outlives more than half its components.
pub const MOST_SURVIVED: u32 = COMPONENTS as u32 / 2;

const FEWEST: usize = 64;
const MOST: usize = 4096;
/// With this many, the smallest disk holds 60 components, so one more or less is under 2 points of it.
const GROUPS_PER_SMALLEST_DISK: u128 = 5;

pub fn group_of(position: u64, groups: usize) -> usize {
    ((u128::from(position) * groups as u128) >> 64) as usize
}

/// The position in `group` whose bits after the prefix are those of `random`.
pub fn position_in(group: usize, groups: usize, random: u64) -> u64 {
    let bits = groups.max(1).ilog2();
    (((group as u128) << (64 - bits)) as u64) | (random & (u64::MAX >> bits))
}

/// The same homes for every position, in at least `groups` groups.
pub fn split(layout: &[Vec<Home>], groups: usize) -> Layout {
    let parts = groups.div_ceil(layout.len().max(1)).next_power_of_two();
    layout.iter().flat_map(|group| std::iter::repeat_n(group.clone(), parts)).collect()
}

impl Cluster {
    /// How many groups a cluster of this size should have.
    pub fn group_count(&self) -> usize {
        let sizes = || self.staying().map(|disk| u128::from(disk.size));
        let total: u128 = sizes().sum();
        // One tiny disk is not worth a map many times the size.
        let smallest = sizes().min().unwrap_or(0).max(total / (4 * sizes().count().max(1) as u128)).max(1);
        ((GROUPS_PER_SMALLEST_DISK * total / smallest) as usize).next_power_of_two().clamp(FEWEST, MOST)
    }
}
