//! Brings one run to the code and the disks that the map gives it.
//!
//! While the code stays, only the fragments that are missing or misplaced are written, in the same
//! generation. Anything else takes a new one. Nothing is discarded until the run is whole where it belongs.

use futures::future::try_join_all;
use onefold_block::record::Record;
use onefold_block::{Error, Result};
use onefold_derrick::{Choice, Home, Plan};
use onefold_disk::{Check, Payload, Purpose};

use crate::Engine;
use crate::coding::Body;
use crate::fleet::View;
use crate::layout::{Layout, Spread};
use crate::need::{Matching, Need};

impl View {
    /// A recoding that one full disk refuses would leave its fragments on all the others, at every attempt.
    /// One that shrinks a disk's part may use the room that is kept from clients, once.
    async fn check_room(&self, plan: &Plan, generations: &[Spread], best: &Spread) -> Result<()> {
        let check = async |home: &Home| {
            let fragments = plan.homes.iter().filter(|other| *other == home).count() as u64;
            let needed = fragments * u64::from(best.shape.body_len).div_ceil(plan.data as u64);
            let held = best.holders.iter().filter(|(_, holder)| holder == home).count() as u64;
            let shrinks = generations.len() == 1 && needed <= held * u64::from(best.shape.fragment_len);
            match shrinks || self.disk(home.disk)?.usage().await?.free_bytes > needed {
                true => Ok(()),
                false => Err(Error::Full),
            }
        };
        try_join_all(plan.homes.iter().map(check).collect::<Vec<_>>()).await.map(drop)
    }

    fn is_leaving(&self, home: &Home) -> bool {
        self.state.disks.get(&home.disk).is_some_and(|disk| disk.leaving)
    }
}

impl Engine {
    /// Writes what the run lacks, and returns the fragments to keep. `generations` are highest first.
    pub(crate) async fn supply(
        &self,
        view: &View,
        generations: &[Spread],
        need: &Need<'_>,
    ) -> Result<Spread> {
        let Need { best, plan, matching } = need;
        let supplied = match matching {
            Some(matching) => self.fill(view, best, matching).await,
            None => self.recode(view, generations, best, plan).await,
        };
        let Err(Error::Damaged(why)) = &supplied else { return supplied };
        // A disk that is down may have the pages that are damaged here.
        let is_awaited = |home: &Home| !view.is_up(home) && !view.state.is_gone(home.disk);
        if !view.state.holders(best.run.position).iter().any(is_awaited) {
            self.salvage(view, generations, best).await
        } else if best.holders.iter().any(|(_, home)| view.is_leaving(home)) {
            Err(Error::Unavailable(format!(
                "{why}; bring back the disks that are down, or remove them by force"
            )))
        } else {
            supplied
        }
    }

    /// Each fragment is copied if some disk has it, and decoded if none does.
    async fn fill(&self, view: &View, best: &Spread, matching: &Matching) -> Result<Spread> {
        let fill = async |&(index, home): &(u8, Home)| {
            let bytes = self.read_piece(view, best, index, 0..best.shape.fragment_len, Check::Disk).await?;
            let payload = self.0.env.cpu.run_sized(bytes.len(), || Payload::new(bytes)).await;
            // Moves must not take the room that merges need. A new disk gets what its predecessor had.
            let is_refill = view.state.disks.get(&home.disk).is_some_and(|disk| disk.refilling);
            let purpose = if is_refill { Purpose::Upkeep } else { Purpose::Client };
            view.put(best, home, vec![(index, payload)], purpose).await
        };
        let (reachable, away): (Vec<_>, Vec<_>) =
            matching.gaps.iter().partition(|(_, home)| view.is_up(home));
        try_join_all(reachable.into_iter().map(fill).collect::<Vec<_>>()).await?;
        match away.is_empty() {
            true => Ok(Spread { holders: [&matching.kept[..], &matching.gaps].concat(), ..best.clone() }),
            false => Err(Error::Unavailable("a disk of its group is down".into())),
        }
    }

    pub(crate) async fn recode(
        &self,
        view: &View,
        generations: &[Spread],
        best: &Spread,
        plan: &Plan,
    ) -> Result<Spread> {
        view.require_group(best.run)?;
        view.check_room(plan, generations, best).await?;
        let (end, manifest) = (best.shape.body_len, best.shape.body_len - best.shape.manifest_len);
        let mut pieces = self.read_body(view, best, 0..manifest, Check::Disk).await?.pieces;
        pieces.push(self.read_body(view, best, manifest..end, Check::Disk).await?.slice(manifest..end));
        self.write_above(generations, Body { class: best.shape.class, pieces }).await
    }

    /// Rewrites a run without the blocks that are lost, so that the others can move and be protected.
    async fn salvage(&self, view: &View, generations: &[Spread], best: &Spread) -> Result<Spread> {
        let Layout { mut manifest, .. } = self.load_layout(view, best.clone()).await?;
        let mut sound = std::collections::BTreeMap::new();
        for (number, entry) in manifest.entries() {
            match self.read_suspect(view, best, entry.range.clone(), |bytes| entry.matches(bytes)).await {
                Err(Error::Damaged(_)) => {}
                stored => drop(sound.insert(number, stored?)),
            }
        }
        manifest.retain(|number| sound.contains_key(&number));
        manifest.pack(|_| bytes::Bytes::new());
        let pieces = sound.into_values().chain([manifest.encode().into()]).collect();
        self.write_above(generations, Body { class: best.shape.class, pieces }).await
    }

    pub(crate) async fn write_above(&self, generations: &[Spread], body: Body) -> Result<Spread> {
        let Spread { run, generation, .. } = generations[0];
        self.write_generation(run, generation.round + 1, body, Purpose::Upkeep, &Choice::default()).await
    }

    /// Discards the generations below `kept`, if that is whole and where the map wants it.
    pub(crate) async fn supersede(&self, view: &View, generations: &[Spread], kept: &Spread) -> Result<()> {
        self.forget_layout(kept.run);
        let lower =
            &generations[generations.partition_point(|spread| spread.generation >= kept.generation)..];
        // A node that has been frozen may have coded for a map that is long gone.
        let state = if lower.is_empty() { self.0.control.state() } else { self.0.control.current().await? };
        View { state, ..self.view() }.require_settled(kept)?;
        view.discard(lower, None).await
    }
}
