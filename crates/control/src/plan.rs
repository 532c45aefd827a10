//! Derrick on the live cluster: the course that the map should take next. It may take seconds, so the
//! leader works it out and commits the result.

use std::collections::BTreeSet;

use onefold_block::{DiskId, Error};
use onefold_derrick::{Cluster, Disk, Home, Layout, RackId};

use crate::table::Table;
use crate::{Change, Course, DiskInfo, State};

impl State {
    /// The cluster as Derrick sees it.
    pub fn cluster(&self) -> Cluster {
        let racks = BTreeSet::from_iter(self.nodes.values().map(|node| &node.rack));
        let disk = |(&disk, info): (_, &DiskInfo)| {
            let rack =
                self.nodes.get(&info.node).map_or(0, |node| racks.range::<&String, _>(..&node.rack).count());
            let home = Home { node: info.node, disk };
            Disk { home, rack: RackId(rack as u64), size: info.size, draining: info.leaving }
        };
        Cluster { disks: self.disks.iter().map(disk).collect(), asked: self.survive, racks: self.racks }
    }

    /// Makes a change, and counts it if the target depends on it. A disk's like may take its place.
    pub(crate) fn reshape(&mut self, change: impl FnOnce(&mut Self)) {
        let shape = |state: &Self| {
            let rack = |disk: &DiskInfo| state.nodes.get(&disk.node).map(|node| node.rack.clone());
            let staying = state.disks.values().filter(|disk| !disk.leaving);
            let mut disks: Vec<_> = staying.map(|disk| (disk.node, disk.size, rack(disk))).collect();
            disks.sort_unstable();
            (disks, state.survive, state.racks)
        };
        let before = shape(self);
        change(self);
        self.shape += u64::from(shape(self) != before);
    }

    /// Whether the map has yet to reach the layout that this cluster should have.
    pub fn is_replanning(&self) -> bool {
        let course = &self.map.course;
        course.shape != self.shape
            || course.target.is_some()
            || course.failed.iter().any(|&disk| !self.is_down(disk))
    }

    pub fn failed(&self) -> &BTreeSet<DiskId> {
        &self.map.course.failed
    }

    /// Whether [`Self::replan`] has anything to change. It costs little.
    pub fn needs_plan(&self, failed: &BTreeSet<DiskId>) -> bool {
        let course = &self.map.course;
        course.shape != self.shape || course.failed != *failed || course.target.is_some() && self.may_step()
    }

    /// A survey that has run out of room may need the very disks that later steps bring in.
    fn may_step(&self) -> bool {
        self.map.is_surveyed || self.upkeep.repair.held_up == Some(Error::Full)
    }

    /// The next step towards the target, with stand-ins for the `failed` disks.
    pub fn replan(&self, failed: &BTreeSet<DiskId>) -> Change {
        Change::Remap { version: self.map.version, course: self.next_course(failed) }
    }

    pub(crate) fn next_course(&self, failed: &BTreeSet<DiskId>) -> Course {
        let (cluster, course, in_force) = (self.cluster(), &self.map.course, self.layout());
        let is_leaving = |disk: &DiskId| self.is_going(*disk);
        let usual = match &course.usual {
            // The stand-ins of disks that will not be back are as good as any other homes.
            Some(usual) if !course.failed.iter().all(is_leaving) => self.layout_of(usual),
            _ => in_force.clone(),
        };
        let target = match &course.target {
            _ if course.shape != self.shape => cluster.balance(cluster.group_count(), &usual),
            Some(target) => self.layout_of(target),
            None => usual.clone(),
        };

        let is_doomed = |home: &Home| failed.contains(&home.disk) && is_leaving(&home.disk);
        // Steps would only write the same runs several times over.
        let leaps = course.asked != self.survive
            || usual.is_empty()
            || usual.iter().flatten().any(is_doomed)
            || cluster.movement(&usual, &target, 0).recoded == target.len();
        let next: Layout = match self.may_step() {
            _ if leaps => target.clone(),
            true => cluster.step(&usual, &target).map_or(usual, |step| step.layout),
            false => usual,
        };

        let groups =
            if failed.is_empty() { next.clone() } else { cluster.stand_in(&next, &in_force, failed) };
        Course {
            shape: self.shape,
            asked: self.survive,
            survives: cluster.assess(&groups).survives.least(self.possible()),
            spare_racks: self.spare_racks(&groups),
            failed: failed.clone(),
            usual: (groups != next).then(|| Table::of(&next)),
            target: (target != next).then(|| Table::of(&target)),
            groups: Table::of(&groups),
        }
    }
}
