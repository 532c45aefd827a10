//! What a layout is worth, measured with `plan` itself: on the fragments that data runs really get.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use onefold_block::DiskId;

use crate::climber::UNIT;
use crate::{Class, Cluster, Home, Layout, Plan, RackId, Survives, plan, split, tolerance};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assessment {
    /// Bytes of runs, after deduplication and compression and before parity, at which the first disk is full.
    pub capacity: u64,
    /// What each disk then holds, parity included.
    pub held: BTreeMap<DiskId, u64>,
    /// What every group survives of what was asked.
    pub survives: Survives,
    pub survives_rack: bool,
    /// How many groups have each code, as data and parity counts.
    pub codes: BTreeMap<(usize, usize), usize>,
}

/// What it takes to get from one layout to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Movement {
    /// Fragments of a group that lie on a disk where it had none, or fewer.
    pub fragments: usize,
    /// Groups whose code changes, so that all their fragments are written anew.
    pub recoded: usize,
    /// Bytes written to disks.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no disk would be left")]
    NothingLeft,
    #[error(
        "the cluster would survive the loss of {} nodes or {} disks, where it now survives {} or {}; if that \
         is enough, lower it with `nodectl cluster set --survive` or pass --force",
        after.nodes, after.disks, now.nodes, now.disks
    )]
    Resilience { now: Survives, after: Survives },
    #[error("the cluster would no longer survive the loss of a rack")]
    Rack,
    #[error("{} are stored, and the cluster would hold only {}", ByteSize(*used), ByteSize(*capacity))]
    Space { used: u64, capacity: u64 },
}

impl Cluster {
    pub fn assess(&self, layout: &[Vec<Home>]) -> Assessment {
        let plans: Vec<Plan> =
            layout.iter().filter_map(|group| plan(group, self.asked, Class::Data)).collect();
        let racks: BTreeMap<DiskId, RackId> =
            self.disks.iter().map(|disk| (disk.home.disk, disk.rack)).collect();
        let mut loads: BTreeMap<DiskId, u128> = BTreeMap::new();
        let mut assessment = Assessment { survives_rack: !plans.is_empty(), ..Assessment::default() };
        for Plan { homes, data } in &plans {
            homes
                .iter()
                .for_each(|home| *loads.entry(home.disk).or_default() += UNIT as u128 / *data as u128);
            let in_rack = |home: &Home| {
                homes.iter().filter(|other| racks.get(&other.disk) == racks.get(&home.disk)).count()
            };
            assessment.survives_rack &= homes.iter().all(|home| in_rack(home) <= homes.len() - data);
            *assessment.codes.entry((*data, homes.len() - data)).or_default() += 1;
        }
        let asked = Survives { nodes: self.asked, disks: self.asked };
        let survived =
            plans.iter().map(|plan| tolerance(&plan.homes, plan.data).unwrap_or_default().least(asked));
        assessment.survives = survived.reduce(Survives::least).unwrap_or_default();

        let whole = UNIT as u128 * layout.len() as u128;
        let limits = self
            .disks
            .iter()
            .filter_map(|disk| Some(u128::from(disk.size) * whole / loads.get(&disk.home.disk)?));
        assessment.capacity = saturated(limits.min().unwrap_or(0));
        let held = |disk| {
            saturated(loads.get(&disk).map_or(0, |load| u128::from(assessment.capacity) * load / whole))
        };
        assessment.held = self.disks.iter().map(|disk| (disk.home.disk, held(disk.home.disk))).collect();
        assessment
    }

    /// For a cluster that stores `used` bytes, counted as `Assessment::capacity` is.
    pub fn movement(&self, before: &[Vec<Home>], after: &[Vec<Home>], used: u64) -> Movement {
        let (mut movement, mut written) = (Movement::default(), 0);
        let (before, after) = (split(before, after.len()), split(after, before.len()));
        for (before, after) in before.iter().zip(&after) {
            let [Some(before), Some(after)] =
                [before, after].map(|group| plan(group, self.asked, Class::Data))
            else {
                continue;
            };
            let mut arriving = after.homes.clone();
            for home in &before.homes {
                arriving.iter().position(|other| other == home).map(|at| arriving.swap_remove(at));
            }
            let is_recoded = (before.data, before.homes.len()) != (after.data, after.homes.len());
            movement.fragments += arriving.len();
            movement.recoded += usize::from(is_recoded);
            written +=
                if is_recoded { after.homes.len() } else { arriving.len() } * UNIT as usize / after.data;
        }
        let bytes = u128::from(used) * written as u128 / (UNIT as u128 * after.len().max(1) as u128);
        Movement { bytes: saturated(bytes), ..movement }
    }

    /// The target once the disks in `leaving` drain too, unless `used` bytes would not fit or less would be
    /// survived than now.
    pub fn removal(
        &self,
        layout: &[Vec<Home>],
        leaving: &BTreeSet<DiskId>,
        used: u64,
    ) -> Result<Layout, Refusal> {
        let mut rest = self.clone();
        rest.disks.iter_mut().for_each(|disk| disk.draining |= leaving.contains(&disk.home.disk));
        let (target, now, after) = (rest.fit(layout, used)?, self.possible(), rest.possible());
        let survives_rack = |cluster: &Self, layout| cluster.assess(layout).survives_rack;
        if !after.covers(now) {
            Err(Refusal::Resilience { now, after })
        } else if self.racks == crate::Racks::Spread
            && !survives_rack(&rest, &target)
            && survives_rack(self, layout)
        {
            Err(Refusal::Rack)
        } else {
            Ok(target)
        }
    }

    /// The target, unless `used` bytes would not fit in it.
    pub fn fit(&self, layout: &[Vec<Home>], used: u64) -> Result<Layout, Refusal> {
        self.staying().next().ok_or(Refusal::NothingLeft)?;
        let target = self.balance(self.group_count(), layout);
        let capacity = self.assess(&target).capacity;
        if used > capacity { Err(Refusal::Space { used, capacity }) } else { Ok(target) }
    }
}

fn saturated(bytes: u128) -> u64 {
    bytes.try_into().unwrap_or(u64::MAX)
}
