//! Whether the disks have room for a run that is to move onto them.
//!
//! Groups move in no order of room, so a disk might get its new share before it loses its old one, and
//! shut clients out. A survey therefore first passes over the runs that would crowd a disk.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use onefold_block::{DiskId, Error, Result};
use onefold_derrick::{Home, Plan};
use onefold_disk::full_margin;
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

impl Engine {
    /// What clients would have of each disk in the map, were all equally full.
    pub async fn mean_leeway(&self) -> Leeway {
        let (state, mut free, mut whole) = (self.0.control.state(), 0, 0);
        for (disk, usage) in self.report().await.usage.into_iter().filter(|(disk, _)| state.map.uses(*disk)) {
            let size = state.disks.get(&disk).map_or(0, |disk| disk.size);
            free += u128::from(usage.free_bytes.saturating_sub(full_margin(size)).min(size));
            whole += u128::from(size);
        }
        Leeway((free * u128::from(WHOLE)).checked_div(whole).unwrap_or(0) as u64)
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
