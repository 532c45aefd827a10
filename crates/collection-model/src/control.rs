//! The part of the control state that collection uses. Each access node acts on its own copy, however stale.

use crate::blocks::{Epoch, Verdict};
use crate::world::NODES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Control {
    pub epoch: Epoch,
    /// An owner that knows of it refuses updates that claim less.
    pub closing: Epoch,
    /// What updates claim.
    pub open: Epoch,
    /// The epoch of the last census that counted.
    pub closed: Epoch,
    /// For each node in that census, the epoch since which it has missed none.
    pub heard: [Option<Epoch>; NODES],
    pub verdict: Verdict,
}

impl Control {
    pub fn is_paused(&self) -> bool {
        self.open < self.closing
    }

    /// The holds of a node that began before this are void.
    pub fn heard_since(&self, node: usize) -> Epoch {
        self.heard[node].unwrap_or(self.closed)
    }
}
