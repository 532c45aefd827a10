//! Tells the control state of runs that were not written where the map now wants them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use onefold_block::Result;
use onefold_control::{Change, Cohorts};
use onefold_derrick::{Home, Plan};
use parking_lot::Mutex;

use crate::Engine;
use crate::fleet::View;

#[derive(Default)]
pub(crate) struct Irregular {
    /// A run left out a disk, or a first attempt left fragments behind. A survey is of use once the map's
    /// disks are all up.
    is_untidy: AtomicBool,
    /// How many weak runs have been written, and the cohorts of those not yet reported.
    weak: Mutex<(u64, Cohorts)>,
    /// How many of them the control state has heard of.
    reported: tokio::sync::Mutex<u64>,
}

impl Irregular {
    pub fn is_pending(&self) -> bool {
        self.is_untidy.load(SeqCst)
    }
}

impl Engine {
    /// Follows a run's sync and precedes its acknowledgement, so that `status` never promises more than
    /// the run survives, not even after a survey that passed its place just before.
    pub(crate) async fn note_written(
        &self,
        plan: &Plan,
        lost: &BTreeSet<Home>,
        was_retried: bool,
    ) -> Result<()> {
        let irregular = &self.0.irregular;
        irregular.is_untidy.fetch_or(was_retried || !lost.is_empty(), SeqCst);
        let Some(cohort) = self.0.control.state().weak_cohort(plan, lost.iter().map(|home| home.disk)) else {
            return Ok(());
        };
        let number = {
            let (count, all) = &mut *irregular.weak.lock();
            all.add(cohort);
            *count += 1;
            *count
        };
        // Runs that finish during one report share the next.
        let mut reported = irregular.reported.lock().await;
        if *reported < number {
            let (count, all) = irregular.weak.lock().clone();
            self.0.control.change(Change::Weaken(all)).await?;
            *reported = count;
            let (now, all) = &mut *irregular.weak.lock();
            if *now == count {
                *all = Cohorts::default();
            }
        }
        Ok(())
    }

    pub(crate) async fn ask_for_survey_if_due(&self, view: &View) {
        let irregular = &self.0.irregular;
        let is_whole = || view.down().iter().all(|home| !view.state.map.uses(home.disk));
        if irregular.is_pending() && is_whole() {
            irregular.is_untidy.store(false, SeqCst);
            let asked = self.0.control.change(Change::WantSurvey).await;
            irregular.is_untidy.fetch_or(asked.is_err(), SeqCst);
        }
    }
}
