//! Where runs belong, and where else they may still lie.
//!
//! Every fragment of an acknowledged run is on a component of its group or on one of the group's former
//! disks. A disk stops being a former one only once a survey has seen it.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{DiskId, Error, Result, RunId};
use onefold_derrick::{Home, Layout, Survives, position_in};
use serde::{Deserialize, Serialize};

use crate::table::Table;
use crate::{RackSet, State};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    /// The number of the state that last changed the place or code that some run should have.
    pub version: u64,
    pub(crate) course: Course,
    pub(crate) former: Table,
    /// A survey has brought every run that it could to this version.
    pub is_surveyed: bool,
    /// The disks on which no run depends.
    pub vacated: BTreeSet<DiskId>,
}

/// What the leader has planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Course {
    /// The `shape` of the state that it was planned for.
    pub(crate) shape: u64,
    /// The failures that runs are coded for.
    pub(crate) asked: u32,
    /// What a run survives that lies as `groups` says.
    pub(crate) survives: Survives,
    pub(crate) spare_racks: RackSet,
    /// The components of each group, stand-ins included.
    pub(crate) groups: Table,
    /// The disks that are stood in for, and the groups without stand-ins.
    pub(crate) failed: BTreeSet<DiskId>,
    pub(crate) usual: Option<Table>,
    /// None once it is reached.
    pub(crate) target: Option<Table>,
}

impl Map {
    pub fn asked(&self) -> u32 {
        self.course.asked
    }

    pub fn survives(&self) -> Survives {
        self.course.survives
    }

    pub fn groups(&self) -> usize {
        self.course.groups.len()
    }

    /// Whether new runs go to the disk.
    pub fn uses(&self, disk: DiskId) -> bool {
        self.course.groups.contains(disk)
    }

    /// The first position of each group.
    pub(crate) fn positions(&self) -> impl Iterator<Item = u64> + use<> {
        let groups = self.groups();
        (0..groups).map(move |group| position_in(group, groups, 0))
    }

    pub(crate) fn holders(&self, position: u64) -> impl Iterator<Item = DiskId> {
        self.course.groups.at(position).chain(self.former.at(position))
    }

    /// Sets each group's former disks to those of `disks` that are not its components.
    pub(crate) fn set_former(&mut self, disks: impl Fn(u64) -> BTreeSet<DiskId>) {
        let former = |position| {
            let others = &disks(position) - &self.course.groups.at(position).collect();
            others.into_iter().collect()
        };
        self.former = Table::new(self.positions().map(former).collect());
    }
}

impl State {
    /// The homes of the components of the run's group.
    pub fn components(&self, run: RunId) -> Vec<Home> {
        self.components_at(run.position)
    }

    pub fn components_at(&self, position: u64) -> Vec<Home> {
        self.map.course.groups.at(position).filter_map(|disk| self.home(disk)).collect()
    }

    /// Every disk that may hold a fragment of a run at this position.
    pub fn holders(&self, position: u64) -> BTreeSet<Home> {
        self.map.holders(position).filter_map(|disk| self.home(disk)).collect()
    }

    /// The layout in force, stand-ins included.
    pub fn layout(&self) -> Layout {
        self.layout_of(&self.map.course.groups)
    }

    pub(crate) fn layout_of(&self, table: &Table) -> Layout {
        (0..table.len())
            .map(|group| table.group(group).filter_map(|disk| self.home(disk)).collect())
            .collect()
    }

    /// For a state that may be behind the disks. Reads and the next survey look on all of them.
    pub fn doubt_map(&mut self) {
        self.look_on(&self.disks.keys().copied().collect::<Vec<_>>());
    }

    /// Any run may have fragments on these disks.
    pub(crate) fn look_on(&mut self, disks: &[DiskId]) {
        let before = self.map.clone();
        self.map.set_former(|position| before.holders(position).chain(disks.iter().copied()).collect());
        self.map.vacated.retain(|disk| !disks.contains(disk));
        self.remapped();
    }

    /// It fails with `Deposed` unless the course was planned from this very map and shape.
    pub(crate) fn remap(&mut self, version: u64, course: Course) -> Result<()> {
        if (version, course.shape) != (self.map.version, self.shape) {
            return Err(Error::Deposed);
        }
        let before = self.map.clone();
        self.map.course = course;
        let Course { asked, ref groups, survives, .. } = self.map.course;
        if (asked, groups) != (before.course.asked, &before.course.groups) {
            self.map.vacated.retain(|&disk| !groups.contains(disk));
            self.map.set_former(|position| before.holders(position).collect());
            self.remapped();
        } else if (survives, &self.map.course.spare_racks) != (before.survives(), &before.course.spare_racks)
        {
            // Only a survey raises the claim.
            self.upkeep.wanted += 1;
        }
        if before.groups() == 0 {
            self.upkeep.survives = survives;
        }
        self.admit(self.regular_cohort());
        self.upkeep.repair.held_up = None;
        Ok(())
    }

    /// Each successor takes over all that its lost disk should hold.
    pub(crate) fn succeed(&mut self, successors: &BTreeMap<DiskId, DiskId>) {
        let Map { course: Course { groups, usual, target, .. }, former, vacated, .. } = &mut self.map;
        [groups, former].into_iter().chain(usual).chain(target).for_each(|table| table.replace(successors));
        vacated.retain(|disk| !successors.contains_key(disk));
        self.admit(self.regular_cohort());
        self.remapped();
    }

    fn remapped(&mut self) {
        (self.map.version, self.map.is_surveyed) = (self.number + 1, false);
        self.upkeep.wanted += 1;
    }
}
