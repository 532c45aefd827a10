//! What placement is told about a cluster.

use serde::{Deserialize, Serialize};

use crate::resilience::{Home, Survives};

/// The home of each component of each group. Those that hold fragments come first.
pub type Layout = Vec<Vec<Home>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RackId(pub u64);

/// How a group lies across racks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Racks {
    /// In one rack where that costs no capacity, so that repair traffic stays there.
    #[default]
    Together,
    /// Thinly enough to survive the loss of any one rack.
    Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disk {
    pub home: Home,
    /// The same for all disks of a node.
    pub rack: RackId,
    pub size: u64,
    /// It is being removed, and gets nothing.
    pub draining: bool,
}

impl Disk {
    pub fn new(home: Home, size: u64) -> Self {
        Self { home, rack: RackId::default(), size, draining: false }
    }
}

/// The order of `disks` makes no difference to any result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub disks: Vec<Disk>,
    /// The failures that the operator asked to survive. A group of 12 cannot survive more than 6.
    pub asked: u32,
    pub racks: Racks,
}

impl Cluster {
    /// What the disks that stay can survive of what was asked.
    pub fn possible(&self) -> Survives {
        Survives::possible(self.asked, &self.staying().map(|disk| disk.home).collect::<Vec<_>>())
    }

    pub(crate) fn staying(&self) -> impl Iterator<Item = &Disk> {
        self.disks.iter().filter(|disk| !disk.draining)
    }
}
