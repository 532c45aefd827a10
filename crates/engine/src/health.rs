//! How safe the data is and how much of it there is, for `status`.

use std::collections::BTreeMap;

use futures::future::join_all;
use onefold_block::DiskId;
use onefold_derrick::{Home, Survives};
use onefold_disk::Usage;
use tokio::time::timeout;

use crate::Engine;
use crate::fleet::{View, left_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Everything works, with a disk down or less protection than the cluster can give.
    Degraded,
    /// More has failed than can be survived.
    Unavailable,
}

pub struct Report {
    pub health: Health,
    pub survives: Survives,
    /// Runs or logs may need repair, moving or indexing.
    pub repairing: bool,
    /// Exact while every disk is up and whole. Otherwise it is scaled up from those that are.
    pub stored_bytes: u64,
    /// Of the disks in service.
    pub usage: BTreeMap<DiskId, Usage>,
}

impl View {
    /// What the voters and the weakest log survive. None if one has lost its majority.
    fn majorities_survive(&self) -> Option<Survives> {
        let voters = self.state.voters_survive(|disk| self.fleet.disk(disk).is_some())?;
        let mut logs = self.state.logs.values().filter(|log| !log.disks.is_empty());
        logs.try_fold(voters, |least, log| Some(least.least(self.majority_survives(&log.disks)?)))
    }
}

impl Engine {
    /// It costs no call.
    pub fn is_available(&self) -> bool {
        let view = self.view();
        left_of(view.state.possible(), &view.down()).is_some() && view.majorities_survive().is_some()
    }

    pub async fn report(&self) -> Report {
        let view = &self.view();
        let ask = |home: Home| async move {
            let disk = view.disk(home.disk).ok()?;
            Some((home.disk, timeout(8 * crate::layout::PATIENCE, disk.usage()).await.ok()?.ok()?))
        };
        let usage: BTreeMap<DiskId, Usage> =
            join_all(view.up().into_iter().map(ask)).await.into_iter().flatten().collect();

        let state = &view.state;
        let is_whole = |disk: &DiskId| usage.contains_key(disk) && !state.disks[disk].refilling;
        let counted: u64 =
            usage.iter().filter(|(disk, _)| is_whole(disk)).map(|(_, usage)| usage.stored_bytes).sum();
        let components = || state.groups.iter().flatten();
        let whole = components().filter(|disk| is_whole(disk)).count().max(1);
        let stored_bytes = (u128::from(counted) * components().count() as u128 / whole as u128) as u64;

        let survives = view.survives().least(view.majorities_survive().unwrap_or_default());
        let repairing = state.upkeep.wanted > state.upkeep.done
            || !self.0.damaged.lock().is_empty()
            || self.0.irregular.is_pending(view);
        let is_sound =
            usage.len() == state.disks.len() && survives == state.possible() && !state.upkeep.lost_data;
        let health = match (self.is_available(), is_sound) {
            (false, _) => Health::Unavailable,
            (true, false) => Health::Degraded,
            (true, true) => Health::Healthy,
        };
        Report { health, survives, repairing, stored_bytes, usage }
    }
}
