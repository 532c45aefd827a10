//! What is known of the stored runs between two complete surveys: each belongs to one of a few cohorts.
//!
//! One figure for all would not do. A run that was coded for the three disks left of five survives only one
//! more, but not because of the two that are down.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::DiskId;
use onefold_derrick::{Home, Plan, Survives, tolerance};
use serde::{Deserialize, Serialize};

use crate::{RackSet, State};

/// Beyond this the oldest are joined, which only understates what they survive.
const MOST: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Cohort {
    survives: Survives,
    /// Its runs also survive the loss of any one of these.
    spare_racks: RackSet,
    /// They count on nothing that these disks hold.
    without: BTreeSet<DiskId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cohorts(Vec<Cohort>);

impl Cohort {
    fn join(&mut self, other: &Self) {
        self.survives = self.survives.least(other.survives);
        self.spare_racks = &self.spare_racks & &other.spare_racks;
        self.without = &self.without & &other.without;
    }
}

impl Cohorts {
    pub fn add(&mut self, others: Self) {
        for other in others.0 {
            match self.0.iter_mut().find(|cohort| cohort.without == other.without) {
                Some(cohort) => cohort.join(&other),
                None => self.0.push(other),
            }
        }
        while self.0.len() > MOST {
            let oldest = self.0.remove(0);
            self.0[0].join(&oldest);
        }
    }

    pub(crate) fn spare(&self, racks: &RackSet) -> bool {
        self.0.iter().all(|cohort| racks.is_subset(&cohort.spare_racks))
    }
}

impl State {
    /// The runs that lie as the map says.
    pub(crate) fn regular_cohort(&self) -> Cohorts {
        let without = self.disks.keys().copied().filter(|&disk| !self.map.uses(disk)).collect();
        let spare_racks = self.map.course.spare_racks.clone();
        Cohorts(vec![Cohort { survives: self.map.survives(), spare_racks, without }])
    }

    /// None unless a run that is written so, leaving out the `lost` disks, survives less than the map's.
    pub fn weak_cohort(&self, plan: &Plan, lost: impl IntoIterator<Item = DiskId>) -> Option<Cohorts> {
        let survives = tolerance(&plan.homes, plan.data).unwrap_or_default();
        let usual = &self.map.course.spare_racks;
        let spare_racks = usual - &self.vital_racks(plan.homes.iter().map(|home| home.node), plan.data);
        let is_weak = !survives.covers(self.map.survives()) || spare_racks != *usual;
        is_weak.then(|| Cohorts(vec![Cohort { survives, spare_racks, without: lost.into_iter().collect() }]))
    }

    pub(crate) fn admit(&mut self, cohorts: Cohorts) {
        self.upkeep.cohorts.add(cohorts);
        let claims = self.upkeep.cohorts.0.iter().map(|cohort| cohort.survives);
        self.upkeep.survives = claims.fold(self.upkeep.survives, Survives::least);
    }

    /// The lost disks are of one node, and each has a blank successor.
    pub(crate) fn count_losses(&mut self, successors: &BTreeMap<DiskId, DiskId>) {
        for cohort in &mut self.upkeep.cohorts.0 {
            let is_needed =
                |disk: &&DiskId| !cohort.without.contains(disk) && !self.map.vacated.contains(disk);
            let (lost, Survives { nodes, disks }) =
                (successors.keys().filter(is_needed).count() as u32, cohort.survives);
            if lost > 0 {
                self.upkeep.overrun |= lost > disks && nodes == 0;
                let nodes = nodes.saturating_sub(1);
                cohort.survives = Survives { nodes, disks: disks.saturating_sub(lost).max(nodes) };
                cohort.spare_racks.clear();
            }
            cohort.without.retain(|disk| !successors.contains_key(disk));
            cohort.without.extend(successors.values());
        }
    }

    /// Whether every acknowledged run is certain to be decodable without these disks.
    pub fn outlives(&self, lost: &BTreeSet<DiskId>) -> bool {
        let cohort_outlives = |cohort: &Cohort| {
            let needed = &(lost - &self.map.vacated) - &cohort.without;
            let group_outlives = |position| {
                let mut lost: BTreeSet<Home> = self.holders(position);
                lost.retain(|home| needed.contains(&home.disk));
                self.bears(cohort.survives, &cohort.spare_racks, &lost)
            };
            needed.is_empty() || self.map.positions().all(group_outlives)
        };
        self.upkeep.cohorts.0.iter().all(cohort_outlives)
    }
}
