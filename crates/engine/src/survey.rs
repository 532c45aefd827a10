//! Walks every run, to repair, move or index those that need it.
//!
//! The leading node does this when it takes the lead and whenever the control state asks. It reads only
//! the disks' indexes, except for the runs it works on. It waits until every disk is up or replaced.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use onefold_block::{Error, Result, RunId, Serial};
use onefold_control::Change;
use onefold_derrick::Home;
use onefold_disk::{FragmentHead, FragmentKey};

use crate::Engine;
use crate::fleet::View;
use crate::layout::Spread;
use crate::repair::{Found, RETRY, UPKEEP_TICK};

const PAGE: usize = 2048;
const RUNS_AT_ONCE: usize = 4;
const LAST_RUN: RunId =
    RunId { position: u64::MAX, serial: Serial { incarnation: u32::MAX, count: u64::MAX } };

type Runs = BTreeMap<RunId, Vec<(Home, FragmentHead)>>;

impl Engine {
    pub(crate) async fn survey_forever(self) {
        let mut surveyed = false;
        loop {
            let view = self.view();
            let upkeep = &view.state.upkeep;
            if !self.0.control.leads() || !view.down().is_empty() {
                surveyed = false;
            } else if !surveyed || upkeep.wanted > upkeep.done {
                match self.survey(&view).await {
                    Ok(()) => surveyed = true,
                    Err(error) => {
                        tracing::warn!(%error, "repair is held up");
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
            tokio::time::sleep(UPKEEP_TICK).await;
        }
    }

    async fn survey(&self, view: &View) -> Result<()> {
        let (mut next, mut undecodable, mut outcome) = (Some(RunId::default()), 0, Ok(()));
        while let Some(from) = next {
            if self.0.control.state().map_version != view.state.map_version || !self.0.control.leads() {
                return Ok(());
            }
            let runs;
            (runs, next) = view.list_runs(from).await?;
            let visits =
                stream::iter(runs).map(|(run, fragments)| self.visit(view, run, Spread::of(fragments)));
            // One run that cannot be repaired now must not keep the later ones waiting.
            for found in visits.buffer_unordered(RUNS_AT_ONCE).collect::<Vec<_>>().await {
                undecodable += u64::from(found == Ok(Found::Undecodable));
                outcome = outcome.and(found.map(drop));
            }
        }
        outcome?;
        let upkeep = &view.state.upkeep;
        if upkeep.wanted > upkeep.done {
            self.0.control.change(Change::Surveyed { wanted: upkeep.wanted, undecodable }).await?;
        }
        Ok(())
    }

    async fn visit(&self, view: &View, run: RunId, generations: Vec<Spread>) -> Result<Found> {
        let visit = async {
            if !view.is_settled(&generations) && self.settle(view, run).await? == Found::Undecodable {
                return Ok(Found::Undecodable);
            }
            if view.state.upkeep.index_emptied > view.state.upkeep.done {
                let layout = self.load_layout(view, view.find(run).await?).await?;
                view.index(layout.manifest.addresses(run)).await?;
            }
            Ok(Found::Sound)
        };
        match visit.await {
            Err(Error::Damaged(_)) => Ok(Found::Undecodable),
            found => found,
        }
    }

    /// The listing is no snapshot and may have caught the run being written, so this asks again first.
    async fn settle(&self, view: &View, run: RunId) -> Result<Found> {
        let answers = view.ask(run, view.state.homes()).await;
        let generations = Spread::of(answers.fragments);
        if view.is_settled(&generations) {
            Ok(Found::Sound)
        } else if answers.incomplete {
            Err(Error::Unavailable("a disk does not answer".into()))
        } else {
            self.repair(view, generations, false).await
        }
    }
}

impl View {
    /// Some runs from `from` on, each with all its fragments, and the run to go on from.
    async fn list_runs(&self, from: RunId) -> Result<(Runs, Option<RunId>)> {
        let from = FragmentKey { run: from, ..FragmentKey::default() };
        let list =
            |home: Home| async move { Ok((home, self.disk(home.disk)?.list(from, LAST_RUN, PAGE).await?)) };
        let pages: Result<Vec<(Home, Vec<FragmentHead>)>> =
            try_join_all(self.state.homes().into_iter().map(list)).await;
        let pages = pages?;
        // A full page may end in the middle of a run.
        let next = pages.iter().filter_map(|(_, heads)| heads.get(PAGE - 1)).map(|head| head.key.run).min();
        let mut runs = Runs::new();
        for (home, heads) in pages {
            for head in heads.into_iter().filter(|head| next.is_none_or(|next| head.key.run < next)) {
                runs.entry(head.key.run).or_default().push((home, head));
            }
        }
        Ok((runs, next))
    }
}
