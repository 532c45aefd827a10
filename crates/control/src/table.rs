//! Some disks for each group. Every change sends the whole state to every node, so a disk is named once.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use onefold_block::DiskId;
use onefold_derrick::{Layout, group_of};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Table {
    disks: Vec<DiskId>,
    /// Places in `disks`.
    groups: Arc<Vec<Vec<u32>>>,
}

impl Table {
    pub fn new(groups: Vec<Vec<DiskId>>) -> Self {
        let disks: Vec<DiskId> = BTreeSet::from_iter(groups.iter().flatten().copied()).into_iter().collect();
        let place = |disk: &DiskId| disks.partition_point(|other| other < disk) as u32;
        let groups = Arc::new(groups.iter().map(|group| group.iter().map(place).collect()).collect());
        Self { disks, groups }
    }

    pub fn of(layout: &Layout) -> Self {
        Self::new(layout.iter().map(|group| group.iter().map(|home| home.disk).collect()).collect())
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn group(&self, group: usize) -> impl Iterator<Item = DiskId> {
        self.groups.get(group).into_iter().flatten().map(|&place| self.disks[place as usize])
    }

    /// The disks of the group that has this position, however many groups there are.
    pub fn at(&self, position: u64) -> impl Iterator<Item = DiskId> {
        self.group(group_of(position, self.len()))
    }

    pub fn contains(&self, disk: DiskId) -> bool {
        self.disks.contains(&disk)
    }

    pub fn replace(&mut self, successors: &BTreeMap<DiskId, DiskId>) {
        self.disks.iter_mut().for_each(|disk| *disk = *successors.get(disk).unwrap_or(disk));
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} groups on {:?}", self.len(), self.disks)
    }
}
