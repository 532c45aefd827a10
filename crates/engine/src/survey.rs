//! The steps of a survey, which walks every run to repair, move or index those that need it.
//!
//! A survey first raises the floor of every disk that is up. From then on none takes a write for an earlier
//! map, so the survey misses no run, and none obeys an earlier survey's discard, so the copies that it
//! counts on stay. Within one survey, only one step at a time may work on a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::{DiskId, Error, Result, RunId};
use onefold_control::{Change, Survey};
use onefold_derrick::Home;
use onefold_disk::Floor;
use serde::{Deserialize, Serialize};

use crate::fleet::View;
use crate::layout::Spread;
use crate::need::Need;
use crate::{Engine, Leeway, Span};

/// The most that one step takes on.
const STEP_BYTES: u64 = 128 << 20;
const STEP_RUNS: usize = 512;
/// Nor is a step more than this part of an average node's disks.
const STEPS_TO_A_NODE: u64 = 64;
/// Enough small runs to share each disk's syncs. Memory bounds the large ones.
const RUNS_AT_ONCE: usize = 64;
const MANIFESTS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Pass {
    /// Reads only the disks' indexes.
    Count,
    /// Settles the runs of this margin or less, but for those that would take from the leeway.
    Settle(Margin, Option<Leeway>),
    /// Puts every run's blocks in the dedup index.
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Margin {
    /// The run outlives only this many more disks, which is less than the map would give it.
    Exposed(u32),
    Safe,
}

/// What steps found or did, in bytes of runs before parity.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// The runs that a count found unsettled, or that were settled.
    pub bytes: BTreeMap<Margin, u64>,
    /// Of the runs that were passed over for the sake of the leeway.
    pub deferred: u64,
    /// Not counting those that are garbage.
    pub undecodable: u64,
    /// The disks that hold such runs, or garbage, away from their groups. Collection must go on looking there.
    pub littered: BTreeSet<DiskId>,
    /// Why some run was left as it was.
    pub trouble: Option<Error>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        other.bytes.into_iter().for_each(|(margin, bytes)| *self.bytes.entry(margin).or_default() += bytes);
        self.deferred += other.deferred;
        self.undecodable += other.undecodable;
        self.littered.extend(other.littered);
        self.trouble = self.trouble.take().or(other.trouble);
    }
}

impl View {
    /// A run is stored twice while it moves, so all steps together must be little for the disks.
    fn step_bytes(&self) -> u64 {
        let size: u64 = self.state.disks.values().fold(0, |size, disk| size.saturating_add(disk.size));
        (size / STEPS_TO_A_NODE / self.state.storage_nodes().len().max(1) as u64).clamp(1, STEP_BYTES)
    }

    /// For a run that stays as it is.
    fn leave(&self, generations: &[Spread], is_garbage: bool) -> Tally {
        let (components, holders) =
            (self.state.components(generations[0].run), generations.iter().flat_map(|it| &it.holders));
        let littered =
            holders.filter(|(_, home)| !components.contains(home)).map(|(_, home)| home.disk).collect();
        Tally { undecodable: (!is_garbage).into(), littered, ..Tally::default() }
    }

    fn margin(&self, spread: &Spread) -> Margin {
        let survives = spread.survives(self).unwrap_or_default();
        if survives.covers(self.state.attainable()) { Margin::Safe } else { Margin::Exposed(survives.disks) }
    }
}

impl Engine {
    /// Ends every earlier survey.
    pub async fn begin_survey(&self) -> Result<Survey> {
        let view = &View { state: self.0.control.change(Change::BeginSurvey).await?, ..self.view() };
        let floor = Floor { map: view.state.map.version, survey: view.state.upkeep.term };
        let (present, absent): (Vec<Home>, Vec<Home>) =
            view.state.homes().iter().partition(|home| view.is_up(home));
        let raise = |home: Home| async move { view.disk(home.disk)?.raise(floor).await };
        try_join_all(present.into_iter().map(raise)).await?;
        let absent = absent.iter().map(|home| home.disk).collect();
        Ok(Survey { term: floor.survey, version: floor.map, wanted: view.state.upkeep.wanted, absent })
    }

    /// Takes the runs at the start of `span` through the pass, and returns the rest of it. After an error,
    /// a discard may still be on its way, so the survey must not go on.
    pub async fn survey(&self, survey: &Survey, pass: Pass, span: Span) -> Result<(Tally, Option<Span>)> {
        let state = self.0.control.hear_of(survey.term).await?;
        if (state.upkeep.term, state.map.version) != (survey.term, survey.version) {
            return Err(Error::Deposed);
        }
        let view = &View { state, ..self.view() }.without(survey.absent.clone());
        let mut homes = span.holders(&view.state);
        homes.retain(|home| !survey.absent.contains(&home.disk));
        let (runs, mut rest) = view.list_runs(homes.into_iter().collect(), span).await?;

        let (mut tally, mut chosen, mut bytes) = (Tally::default(), Vec::new(), 0);
        let most_bytes = view.step_bytes();
        for generations in &runs {
            let run = generations[0].run;
            if bytes >= most_bytes || chosen.len() == STEP_RUNS {
                rest = Some(span.starting_at(run));
                break;
            }
            match (view.need(generations), pass) {
                (None, _) => tally.add(view.leave(generations, self.is_condemned(run).await)),
                (Some(need), Pass::Index) => chosen.push((generations, need)),
                (Some(need), _) if need.is_met(generations) => {}
                (Some(Need { best, .. }), Pass::Count) => {
                    *tally.bytes.entry(view.margin(best)).or_default() += u64::from(best.shape.body_len)
                }
                (Some(need), Pass::Settle(most, _)) if view.margin(need.best) > most => {}
                (Some(need), Pass::Settle(..)) => {
                    bytes += u64::from(need.best.shape.body_len);
                    chosen.push((generations, need));
                }
            }
        }
        // A disk that has gone down since its listing makes sound runs look undecodable.
        if view.down().iter().any(|home| !survey.absent.contains(&home.disk)) {
            return Err(Error::Unavailable("a disk has gone down".into()));
        }

        if let Pass::Settle(_, leeway) = pass {
            let settlings: Vec<_> = chosen
                .iter()
                .map(|(generations, need)| self.settle(view, survey, generations, need, leeway))
                .collect();
            let mut settlings = stream::iter(settlings).buffer_unordered(RUNS_AT_ONCE);
            while let Some(settled) = settlings.try_next().await? {
                tally.add(settled);
            }
        } else {
            let indexings: Vec<_> = chosen.iter().map(|(_, need)| self.index_run(view, need.best)).collect();
            stream::iter(indexings).buffer_unordered(MANIFESTS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok((tally, rest))
    }

    /// It fails only if a discard does. One run that cannot be repaired now must not hold up the others.
    async fn settle(
        &self,
        view: &View,
        survey: &Survey,
        generations: &[Spread],
        need: &Need<'_>,
        leeway: Option<Leeway>,
    ) -> Result<Tally> {
        let (run, bytes) = (need.best.run, need.best.shape.body_len);
        let kept = self.supply(view, generations, need, leeway).await;
        let kept = match kept.and_then(|kept| view.require_settled(&kept).map(|()| kept)) {
            Ok(kept) => kept,
            // A sweep may be under way, or have missed a disk.
            Err(_) if self.is_dead(run).await => return Ok(view.leave(generations, true)),
            Err(Error::Damaged(_)) => return Ok(view.leave(generations, false)),
            Err(Error::Full) if leeway.is_some() => {
                return Ok(Tally { deferred: bytes.into(), ..Tally::default() });
            }
            Err(error) => return Ok(Tally { trouble: Some(error), ..Tally::default() }),
        };
        let mut surplus = generations.to_vec();
        for spread in surplus.iter_mut().filter(|spread| spread.generation == kept.generation) {
            spread.holders.retain(|holder| !kept.holders.contains(holder));
        }
        view.discard(&surplus, Some(survey.term)).await?;
        self.forget_layout(run);
        self.0.counters.runs_repaired.fetch_add(1, Relaxed);
        Ok(Tally { bytes: [(view.margin(need.best), bytes.into())].into(), ..Tally::default() })
    }

    async fn is_dead(&self, run: RunId) -> bool {
        let verdict = self.0.control.state().collection.verdict.filter(|verdict| verdict.is_final);
        self.spared(verdict, run).await.is_ok_and(|spared| spared.nothing())
    }

    async fn index_run(&self, view: &View, spread: &Spread) -> Result<()> {
        let layout = match self.load_layout(view, spread.clone()).await {
            // It may have been compacted or swept since the listing.
            Err(_) => self.layout(spread.run).await,
            Ok(layout) => Ok(layout.into()),
        };
        match layout {
            Err(Error::Damaged(_)) => Ok(()),
            layout => view.index(layout?.manifest.addresses(spread.run)).await,
        }
    }
}
