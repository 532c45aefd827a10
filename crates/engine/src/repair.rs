//! Brings a run to the code and the disks that the map gives it.
//!
//! Missing fragments are added to their generation. Anything else takes a new generation, and lower ones
//! are discarded only once it is synced on the whole group. So two nodes may repair one run at once.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::try_join_all;
use onefold_block::{Error, Result, RunId};
use onefold_derrick::{Home, Plan, plan};
use onefold_disk::{Check, FragmentKey, Purpose};

use crate::Engine;
use crate::coding::Body;
use crate::fleet::View;
use crate::layout::Spread;

pub(crate) const UPKEEP_TICK: Duration = Duration::from_millis(250);
pub(crate) const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Sound,
    /// Lost, or a write that is under way or was cut short.
    Undecodable,
}

impl View {
    fn usual_plan(&self, spread: &Spread) -> Option<Plan> {
        plan(&self.state.components(spread.run), self.state.survive, spread.shape.class)
    }

    /// A recoding that one full disk refuses would leave its fragments on all the others, at every attempt.
    async fn check_room(&self, plan: &Plan, spread: &Spread) -> Result<()> {
        let usage = |home: &Home| {
            let disk = self.disk(home.disk);
            async { disk?.usage().await }
        };
        let usages = try_join_all(plan.homes.iter().map(usage)).await?;
        if usages.iter().all(|usage| usage.free_bytes > spread.shape.body_len.into()) {
            Ok(())
        } else {
            Err(Error::Full)
        }
    }

    pub fn require_group(&self, run: RunId) -> Result<()> {
        match self.state.components(run).iter().all(|home| self.is_up(home)) {
            true => Ok(()),
            false => Err(Error::Unavailable("a disk of its group is down".into())),
        }
    }

    /// With one call to each disk.
    pub async fn discard(&self, spreads: &[Spread]) -> Result<()> {
        let mut keys: BTreeMap<Home, Vec<FragmentKey>> = BTreeMap::new();
        for spread in spreads {
            spread
                .holders
                .iter()
                .for_each(|&(index, home)| keys.entry(home).or_default().push(spread.key(index)));
        }
        let discard = |(home, keys): (Home, _)| async move { self.disk(home.disk)?.discard(keys).await };
        try_join_all(keys.into_iter().map(discard)).await.map(drop)
    }

    /// Whether the run is one whole generation, just where the map wants it.
    pub fn is_settled(&self, generations: &[Spread]) -> bool {
        let is_whole = |spread| {
            self.usual_plan(spread).and_then(|plan| gaps(spread, &plan)).is_some_and(|gaps| gaps.is_empty())
        };
        matches!(generations, [spread] if is_whole(spread))
    }
}

/// The fragments to add so that `spread` fulfils `plan`. None if adding is not enough.
fn gaps(spread: &Spread, plan: &Plan) -> Option<Vec<(u8, Home)>> {
    if (usize::from(spread.shape.data), spread.shape.fragments()) != (plan.data, plan.homes.len()) {
        return None;
    }
    let mut indexes: Vec<u8> = (0..plan.homes.len() as u8).collect();
    let mut homes = plan.homes.clone();
    for (index, home) in &spread.holders {
        indexes.remove(indexes.iter().position(|free| free == index)?);
        homes.remove(homes.iter().position(|free| free == home)?);
    }
    Some(indexes.into_iter().zip(homes).collect())
}

impl Engine {
    /// `generations` are all that the disks in service hold of the run, highest first.
    pub(crate) async fn repair(
        &self,
        view: &View,
        generations: Vec<Spread>,
        is_damaged: bool,
    ) -> Result<Found> {
        let Some(best) = generations.iter().find(|spread| spread.survives(view).is_some()) else {
            return Ok(Found::Undecodable);
        };
        let plan = view.usual_plan(best).ok_or_else(|| Error::Unavailable("the map has no disks".into()))?;
        let is_highest = best.generation == generations[0].generation;
        let kept = match gaps(best, &plan).filter(|_| is_highest && !is_damaged) {
            Some(gaps) if gaps.is_empty() => best.clone(),
            Some(gaps) => {
                let (_, payloads) = self.encode(&self.read_whole(view, best).await?, &plan).await?;
                if let Some((_, error)) = view.put(best, &gaps, &payloads, Purpose::Upkeep).await.pop() {
                    return Err(error);
                }
                Spread { holders: [&best.holders[..], &gaps].concat(), ..best.clone() }
            }
            None => {
                view.check_room(&plan, best).await?;
                let body = self.read_whole(view, best).await?;
                self.write_generation(best.run, generations[0].generation.round + 1, body, Purpose::Upkeep)
                    .await?
            }
        };
        self.0.counters.runs_repaired.fetch_add(1, Relaxed);
        self.supersede(view, &generations, &kept).await.map(|()| Found::Sound)
    }

    /// Discards the generations below `kept`, if that is whole and where the map wants it.
    pub(crate) async fn supersede(&self, view: &View, generations: &[Spread], kept: &Spread) -> Result<()> {
        self.forget_layout(kept.run);
        let lower =
            &generations[generations.partition_point(|spread| spread.generation >= kept.generation)..];
        // A node that has been frozen may have coded for a map that is long gone.
        let state = if lower.is_empty() { self.0.control.state() } else { self.0.control.current().await? };
        if !(View { state, ..self.view() }).is_settled(std::slice::from_ref(kept)) {
            return Err(Error::Unavailable(format!("run {} waits for a disk", kept.run)));
        }
        view.discard(lower).await
    }

    async fn read_whole(&self, view: &View, spread: &Spread) -> Result<Body> {
        let (end, manifest) = (spread.shape.body_len, spread.shape.body_len - spread.shape.manifest_len);
        let mut pieces = self.read_body(view, spread, 0..manifest, Check::Disk).await?.pieces;
        pieces.push(self.read_body(view, spread, manifest..end, Check::Disk).await?.slice(manifest..end));
        Ok(Body { class: spread.shape.class, pieces })
    }

    /// Follows up on what this process's own reads and writes have met.
    pub(crate) async fn mend_forever(self) {
        loop {
            tokio::time::sleep(UPKEEP_TICK).await;
            let view = self.view();
            self.ask_for_survey_if_due(&view).await;
            let damaged: Vec<RunId> = self.0.damaged.lock().iter().copied().collect();
            let mut held_up = false;
            for run in damaged {
                match self.mend(&self.view(), run).await {
                    Ok(_) => drop(self.0.damaged.lock().remove(&run)),
                    Err(error) => {
                        tracing::debug!(%run, %error, "a damaged run is not repaired yet");
                        held_up = true;
                    }
                }
            }
            if held_up {
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    pub(crate) async fn mend(&self, view: &View, run: RunId) -> Result<Found> {
        view.require_group(run)?;
        let answers = view.ask(run, view.up()).await;
        let why = match self.repair(view, Spread::of(answers.fragments), true).await {
            Ok(Found::Sound) => {
                tracing::info!(%run, "repaired a damaged run");
                return Ok(Found::Sound);
            }
            Ok(Found::Undecodable) if answers.incomplete => {
                return Err(Error::Unavailable("a disk is silent".into()));
            }
            Ok(Found::Undecodable) => "too few fragments are left".into(),
            Err(Error::Damaged(why)) => why,
            Err(error) => return Err(error),
        };
        if self.is_condemned(run).await {
            return Ok(Found::Undecodable);
        }
        tracing::error!(%run, why, "a run is damaged beyond repair");
        // No new object may lean on it. Uploading the same data again then stores it afresh.
        if let Ok(layout) = self.layout(run).await {
            view.unindex(layout.manifest.addresses(run)).await?;
        }
        self.forget_layout(run);
        Ok(Found::Undecodable)
    }
}
