//! Brings one run to the code and the disks that the map gives it.
//!
//! While the code stays, only the fragments that are missing or misplaced are written, in the same
//! generation. Anything else takes a new one. Nothing is discarded until the run is whole where it belongs.

use futures::future::try_join_all;
use onefold_block::record::Record;
use onefold_block::{Error, Result};
use onefold_derrick::{Choice, Home, Plan};
use onefold_disk::{Check, Purpose};

use crate::Engine;
use crate::coding::Body;
use crate::fleet::View;
use crate::layout::{Layout, Spread};
use crate::need::{Matching, Need};
use crate::room::Leeway;

impl Engine {
    /// Writes what the run lacks, and returns the fragments to keep. `generations` are highest first.
    pub(crate) async fn supply(
        &self,
        view: &View,
        generations: &[Spread],
        need: &Need<'_>,
        leeway: Option<Leeway>,
    ) -> Result<Spread> {
        let Need { best, plan, matching } = need;
        let supplied = match matching {
            Some(matching) => self.fill(view, best, matching, leeway).await,
            None => self.recode(view, generations, best, plan, leeway).await,
        };
        let supplied = self.or_recode_lower(supplied, view, generations, need, leeway).await;
        let Err(Error::Damaged(why)) = &supplied else { return supplied };
        // A disk that is down may have the pages that are damaged here.
        let is_awaited = |home: &Home| !view.is_up(home) && !view.state.is_gone(home.disk);
        if !view.state.holders(best.run.position).iter().any(is_awaited) {
            self.salvage(view, generations, best).await
        } else if best.holders.iter().any(|(_, home)| view.state.is_going(home.disk)) {
            Err(Error::Unavailable(format!(
                "{why}; bring back the disks that are down, or remove them by force"
            )))
        } else {
            supplied
        }
    }

    /// A recoding that was cut short leaves a thin generation above a whole one, which may have what it lacks.
    pub(crate) async fn or_recode_lower(
        &self,
        mut outcome: Result<Spread>,
        view: &View,
        generations: &[Spread],
        Need { best, plan, .. }: &Need<'_>,
        leeway: Option<Leeway>,
    ) -> Result<Spread> {
        for lower in
            generations.iter().filter(|it| it.generation < best.generation && it.survives(view).is_some())
        {
            if let Err(Error::Damaged(_)) = outcome {
                outcome = self.recode(view, generations, lower, plan, leeway).await;
            }
        }
        outcome
    }

    async fn fill(
        &self,
        view: &View,
        best: &Spread,
        matching: &Matching,
        leeway: Option<Leeway>,
    ) -> Result<Spread> {
        let (gaps, away): (Vec<_>, Vec<_>) = matching.gaps.iter().partition(|(_, home)| view.is_up(home));
        let written = gaps.len() * best.shape.fragment_len as usize;
        let mut admission = self.0.repairing.admit(best.shape.body_len as usize + written).await;
        view.require_room_to_fill(&gaps, best, leeway).await?;
        let fragments =
            self.rebuild(view, best, &gaps.iter().map(|&(index, _)| index).collect::<Vec<_>>()).await?;
        // While it waits for a sync, others read, and so share the next.
        admission.shrink_to(written);
        let put = |&(index, home): &(u8, Home)| {
            // Moves must not take the room that merges need.
            let purpose = if view.is_refilling(&home) { Purpose::Upkeep } else { Purpose::Client };
            view.put(
                best,
                home,
                fragments.iter().filter(|(other, _)| *other == index).cloned().collect(),
                purpose,
            )
        };
        try_join_all(gaps.iter().map(put).collect::<Vec<_>>()).await?;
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
        leeway: Option<Leeway>,
    ) -> Result<Spread> {
        view.require_group(best.run)?;
        let _admission = self.0.repairing.admit(2 * best.shape.body_len as usize).await;
        view.require_room_to_recode(plan, generations, best, leeway).await?;
        let (end, manifest) = (best.shape.body_len, best.shape.body_len - best.shape.manifest_len);
        let mut pieces = self.read_body(view, best, 0..manifest, Check::Disk).await?.pieces;
        pieces.push(self.read_body(view, best, manifest..end, Check::Disk).await?.slice(manifest..end));
        self.write_above(generations, Body { class: best.shape.class, pieces }).await
    }

    /// Rewrites a run without the blocks that are lost, so that the others can move and be protected.
    async fn salvage(&self, view: &View, generations: &[Spread], best: &Spread) -> Result<Spread> {
        let _admission = self.0.repairing.admit(2 * best.shape.body_len as usize).await;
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
