//! The dimensions of the score. Each is a sum over groups, disks or nodes, and lower is better.

use super::board::Aim;
use super::row::{Code, Row};
use super::site::{At, Site};
use crate::{COMPONENTS, Racks};

const MOST_MOVING: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dim {
    /// Fragments that the failures of a group's floor could take beyond its parity.
    Unsafe,
    /// Groups whose row is not exactly what `plan` would use.
    Idle,
    /// Groups that have left the code they are to keep.
    Recoded,
    /// Fragments on new disks beyond three in a group, and new leads beyond one.
    Busy,
    /// Pairs of a group's fragments on one disk.
    DiskCrowding,
    NodeCrowding,
    /// Pairs of a group's fragments in different racks, or in one, whichever the policy is against.
    Racks,
    /// Pairs of a group's leads on one node.
    LeadCrowding,
    /// Fragments by which a group differs from its anchor.
    Moves,
    LeadMoves,
    /// Load beyond the room of a disk.
    Overfull,
    /// Load squared over size, which is least when disks are equally full.
    Unevenness,
    /// The same for data fragments alone, which serve the reads.
    Reads,
    /// Leads on a node, squared.
    NodeLeads,
    DiskLeads,
    /// Groups whose very first component is on a node, squared.
    Firsts,
}

pub const GROUP_DIMS: usize = Dim::Overfull as usize;
pub const DIMS: usize = Dim::Firsts as usize + 1;

/// What a group must survive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Floor {
    pub nodes: usize,
    pub disks: usize,
    pub rack: bool,
}

impl Floor {
    /// What `row` survives of what was asked.
    pub fn of(site: &Site, row: &Row) -> Self {
        let code = Code::of(site, row);
        let most = site.asked.min(COMPONENTS);
        let outlived = |loss: &dyn Fn(usize) -> usize| (1..=most).filter(|&n| loss(n) <= code.parity).count();
        if row.is_empty() {
            return Self::default();
        }
        Self {
            nodes: outlived(&|n| code.by_node.worst_loss(n)),
            disks: outlived(&|n| code.by_disk.worst_loss(n)),
            rack: site.policy == Racks::Spread && most_in_a_rack(site, row, &code) <= code.parity,
        }
    }

    pub fn least(self, other: Self) -> Self {
        let Self { nodes, disks, rack } = self;
        Self { nodes: nodes.min(other.nodes), disks: disks.min(other.disks), rack: rack && other.rack }
    }

    fn shortfall(self, site: &Site, row: &Row, code: &Code) -> usize {
        let in_a_rack = if self.rack { most_in_a_rack(site, row, code) } else { 0 };
        let losses = [code.by_node.worst_loss(self.nodes), code.by_disk.worst_loss(self.disks), in_a_rack];
        losses.iter().map(|loss| loss.saturating_sub(code.parity)).sum()
    }
}

fn most_in_a_rack(site: &Site, row: &Row, code: &Code) -> usize {
    let racks: Row = code.fragments_unreduced(row).map(|disk| site.spot(disk).rack).collect();
    racks.iter().map(|&rack| racks.count(rack)).max().unwrap_or(0)
}

fn pairs(row: &Row, id: impl Fn(At) -> At) -> usize {
    let ids: Row = row.iter().map(|&disk| id(disk)).collect();
    (1..ids.len()).map(|at| ids[..at].iter().filter(|&&other| other == ids[at]).count()).sum()
}

impl Dim {
    /// What one group adds. Nothing, for a dimension that sums over disks or nodes.
    pub(super) fn of_group(self, site: &Site, aim: &Aim, row: &Row, code: &Code) -> usize {
        let node = |disk| site.spot(disk).node;
        let all_apart = code.by_node.distinct() == row.len();
        match self {
            Dim::Unsafe => aim.floor.shortfall(site, row, code),
            Dim::Idle if site.asked == 0 => usize::from(row.len() < COMPONENTS),
            Dim::Idle => usize::from(row.is_empty() || site.trim(*row).len() < row.len()),
            Dim::Recoded => usize::from(aim.code.is_some_and(|kept| kept != (code.data, code.parity))),
            Dim::Busy => aim.overreach(&code.fragments_unreduced(row).collect()),
            Dim::DiskCrowding | Dim::NodeCrowding | Dim::LeadCrowding if all_apart => 0,
            Dim::DiskCrowding => pairs(row, |disk| disk),
            Dim::NodeCrowding => pairs(row, node),
            Dim::LeadCrowding => pairs(&row.leads(), node),
            Dim::Racks if site.racks == 1 => 0,
            Dim::Racks => match (site.policy, pairs(row, |disk| site.spot(disk).rack)) {
                (Racks::Together, together) => row.len() * row.len().saturating_sub(1) / 2 - together,
                (Racks::Spread, together) => together,
            },
            Dim::Moves => 2 * row.beyond(&aim.anchor).len() + aim.anchor.len() - row.len(),
            Dim::LeadMoves => row.leads().beyond(&aim.anchor.leads()).len(),
            Dim::Overfull | Dim::Unevenness | Dim::Reads | Dim::NodeLeads | Dim::DiskLeads | Dim::Firsts => 0,
        }
    }
}

impl Aim {
    /// By how much putting its fragments on `row` in one step would break the limits on moving fragments and
    /// leads.
    pub fn overreach(&self, row: &Row) -> usize {
        row.beyond(&self.origin).len().saturating_sub(MOST_MOVING)
            + row.leads().beyond(&self.origin.leads()).len().saturating_sub(1)
    }

    /// How many more fragments of `row` may go to new disks in this step.
    pub fn arrivals_left(&self, row: &Row) -> usize {
        MOST_MOVING.saturating_sub(row.beyond(&self.origin).len())
    }
}
