//! What the map holds under a key.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use bytes::Bytes;
use onefold_block::Content;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    /// Opaque to the map.
    pub bytes: Bytes,
    /// The blocks that the entry keeps alive. A merge turns carried content into stored content.
    pub content: Content,
    /// What the entry adds to the tally of every range that holds it.
    pub tally: Tally,
}

/// Two counts that the map can sum over any range of keys.
///
/// Its arithmetic wraps, so a sum of differences is exact in whatever order it is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub objects: u64,
    pub bytes: u64,
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            objects: self.objects.wrapping_add(other.objects),
            bytes: self.bytes.wrapping_add(other.bytes),
        }
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            objects: self.objects.wrapping_sub(other.objects),
            bytes: self.bytes.wrapping_sub(other.bytes),
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), Add::add)
    }
}
