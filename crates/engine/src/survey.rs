//! Walks every run, to repair, move or index those that need it.
//!
//! The leading node does this when it takes the lead and whenever the control state asks. It reads only
//! the disks' indexes, except for the runs it works on. It waits until every disk is up or replaced.

use futures::{StreamExt, stream};
use onefold_block::{Error, Result, RunId};
use onefold_control::Change;

use crate::fleet::View;
use crate::layout::Spread;
use crate::repair::{Found, RETRY, UPKEEP_TICK};
use crate::{Engine, Span};

const RUNS_AT_ONCE: usize = 4;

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
        let (mut next, mut undecodable, mut outcome) = (Some(Span::ALL), 0, Ok(()));
        while let Some(span) = next {
            if self.0.control.state().map_version != view.state.map_version || !self.0.control.leads() {
                return Ok(());
            }
            let runs;
            (runs, next) = view.list_runs(view.state.homes(), span).await?;
            let visits = stream::iter(runs).map(|generations| self.visit(view, generations));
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

    async fn visit(&self, view: &View, generations: Vec<Spread>) -> Result<Found> {
        let run = generations[0].run;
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
            // A sweep may be under way, or have missed a disk.
            Err(Error::Damaged(_)) | Ok(Found::Undecodable) if self.is_condemned(run).await => {
                Ok(Found::Sound)
            }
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
