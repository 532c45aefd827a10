//! Follows up on what this process's own reads and writes have met. Any two nodes may mend one run at once.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use onefold_block::{Error, Result, RunId};

use crate::Engine;
use crate::fleet::View;
use crate::layout::Spread;

pub(crate) const UPKEEP_TICK: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Sound,
    /// Lost, or a write that is under way or was cut short.
    Undecodable,
}

impl Engine {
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
        let why = match self.rewrite(view, &Spread::of(answers.fragments)).await {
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
        self.report_spoilt(vec![run]).await?;
        if let Ok(layout) = self.layout(run).await {
            view.unindex(layout.manifest.addresses(run)).await?;
        }
        self.forget_layout(run);
        Ok(Found::Undecodable)
    }

    async fn rewrite(&self, view: &View, generations: &[Spread]) -> Result<Found> {
        let Some(need) = view.need(generations) else { return Ok(Found::Undecodable) };
        let recoded = self.recode(view, generations, need.best, &need.plan, None).await;
        let kept = self.or_recode_lower(recoded, view, generations, &need, None).await?;
        self.0.counters.runs_repaired.fetch_add(1, Relaxed);
        self.supersede(view, generations, &kept).await.map(|()| Found::Sound)
    }
}
