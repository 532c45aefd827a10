//! Whether the disks have room for a run that is to move onto them.
//!
//! Groups move in no order of room, so a disk might get its new share before it loses its old one, and
//! shut clients out. A survey therefore first passes over the runs that would crowd a disk.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use onefold_block::{DiskId, Error, Result};
use onefold_derrick::{Home, Plan};
use onefold_disk::{Usage, full_margin};
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::fleet::View;
use crate::layout::Spread;

const WHOLE: u64 = 1000;

/// The thousandths of each disk that moves leave to clients.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Leeway(u64);

impl Leeway {
    pub fn divided_by(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }

    fn bytes(self, size: u64) -> u64 {
        full_margin(size) + size / WHOLE * self.0
    }
}

pub struct Fullness {
    pub size: u64,
    pub used: u64,
    /// What it can take before it counts as full, and clients are refused.
    pub spare: u64,
}

impl Engine {
    /// Of the disks in service that new runs go to.
    pub async fn fullness(&self) -> BTreeMap<DiskId, Fullness> {
        let (usage, state) = (self.report().await.usage, self.0.control.state());
        let fullness = |(disk, usage): (DiskId, Usage)| {
            let size = state.disks.get(&disk).filter(|_| state.map.uses(disk))?.size;
            let spare = usage.free_bytes.saturating_sub(full_margin(size));
            Some((disk, Fullness { size, used: usage.raw_bytes, spare }))
        };
        usage.into_iter().filter_map(fullness).collect()
    }

    /// What clients would have of each disk, were all equally full.
    pub async fn mean_leeway(&self) -> Leeway {
        let disks = self.fullness().await;
        let spare: u128 = disks.values().map(|disk| u128::from(disk.spare.min(disk.size))).sum();
        let size: u128 = disks.values().map(|disk| u128::from(disk.size)).sum();
        Leeway((spare * u128::from(WHOLE)).checked_div(size).unwrap_or(0) as u64)
    }
}

impl View {
    /// A recoding that one full disk refuses would leave its fragments on all the others, at every attempt.
    /// One that shrinks a disk's part may use the room that is kept from clients, once.
    pub async fn require_room_to_recode(
        &self,
        plan: &Plan,
        generations: &[Spread],
        best: &Spread,
        leeway: Option<Leeway>,
    ) -> Result<()> {
        let mut needs = sum(plan.homes.iter(), u64::from(best.shape.body_len).div_ceil(plan.data as u64));
        let held = sum(best.holders.iter().map(|(_, home)| home), best.shape.fragment_len.into());
        needs.retain(|disk, needed| {
            generations.len() > 1 || held.get(disk).is_none_or(|held| *needed > *held)
        });
        self.require_room(needs, leeway).await
    }

    /// With no leeway to leave, it is for each disk to refuse. A new disk gets what its predecessor had.
    pub async fn require_room_to_fill(
        &self,
        gaps: &[(u8, Home)],
        best: &Spread,
        leeway: Option<Leeway>,
    ) -> Result<()> {
        let homes =
            gaps.iter().map(|(_, home)| home).filter(|home| leeway.is_some() && !self.is_refilling(home));
        self.require_room(sum(homes, best.shape.fragment_len.into()), leeway).await
    }

    pub fn is_refilling(&self, home: &Home) -> bool {
        self.state.disks.get(&home.disk).is_some_and(|disk| disk.refilling)
    }

    async fn require_room(&self, needs: BTreeMap<DiskId, u64>, leeway: Option<Leeway>) -> Result<()> {
        let check = async |(disk, needed): (DiskId, u64)| {
            let left =
                leeway.zip(self.state.disks.get(&disk)).map_or(0, |(leeway, it)| leeway.bytes(it.size));
            (self.disk(disk)?.usage().await?.free_bytes > needed + left).then_some(()).ok_or(Error::Full)
        };
        try_join_all(needs.into_iter().map(check).collect::<Vec<_>>()).await.map(drop)
    }
}

/// The bytes that each disk gets, of one fragment for each of `homes`.
fn sum<'a>(homes: impl Iterator<Item = &'a Home>, fragment_len: u64) -> BTreeMap<DiskId, u64> {
    let mut bytes = BTreeMap::new();
    homes.for_each(|home| *bytes.entry(home.disk).or_default() += fragment_len);
    bytes
}
