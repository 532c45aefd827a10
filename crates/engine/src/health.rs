//! How safe the data is and how much of it there is, for `status`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use onefold_block::DiskId;
use onefold_derrick::{Home, Survives};
use onefold_disk::Usage;
use tokio::time::timeout;

use crate::Engine;
use crate::fleet::View;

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
    pub survives_rack: bool,
    /// Runs or logs may need repair, moving or indexing.
    pub repairing: bool,
    /// The cluster survives all that it can, and every disk is up or has been stood in for.
    pub is_protected: bool,
    /// Exact while every disk is up and whole. Otherwise it is scaled up from those that are.
    pub stored_bytes: u64,
    /// Of the disks in service.
    pub usage: BTreeMap<DiskId, Usage>,
}

impl View {
    fn stored_bytes(&self, usage: &BTreeMap<DiskId, Usage>) -> u64 {
        let state = &self.state;
        let is_whole = |disk: &DiskId| usage.contains_key(disk) && !state.disks[disk].refilling;
        let counted =
            usage.iter().filter(|(disk, _)| is_whole(disk)).map(|(_, usage)| usage.stored_bytes).sum();
        if state.disks.keys().all(|disk| is_whole(disk) || !state.map.uses(*disk)) {
            return counted;
        }
        let shares = state.cluster().assess(&state.layout()).held;
        let whole: u128 =
            shares.iter().filter(|(disk, _)| is_whole(disk)).map(|(_, &held)| u128::from(held)).sum();
        let all: u128 = shares.values().map(|&held| u128::from(held)).sum();
        (u128::from(counted) * all).checked_div(whole).map_or(counted, |scaled| scaled as u64)
    }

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
        view.state.serves_without(&view.missing()) && view.majorities_survive().is_some()
    }

    /// The disks that this node cannot use.
    pub fn down(&self) -> BTreeSet<DiskId> {
        self.view().down().iter().map(|home| home.disk).collect()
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
        let stored_bytes = view.stored_bytes(&usage);
        let survives = view.survives().least(view.majorities_survive().unwrap_or_default());
        let repairing = state.upkeep.wanted > state.upkeep.done
            || state.is_replanning()
            || state.disks.values().any(|disk| disk.leaving)
            || view.has_log_to_move()
            || !self.0.damaged.lock().is_empty()
            || self.0.irregular.is_pending();
        let is_spare = |disk| usage.contains_key(disk) || state.map.vacated.contains(disk);
        let is_protected =
            state.disks.keys().all(is_spare) && survives == state.possible() && !state.upkeep.lost_data;
        let is_sound = is_protected && usage.len() == state.disks.len();
        let health = match (self.is_available(), is_sound) {
            (false, _) => Health::Unavailable,
            (true, false) => Health::Degraded,
            (true, true) => Health::Healthy,
        };
        let survives_rack = usage.len() == state.disks.len() && state.survives_rack();
        Report { health, survives, survives_rack, repairing, is_protected, stored_bytes, usage }
    }
}
