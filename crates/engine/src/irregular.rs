//! Tells the control state of runs that were not written where the map now wants them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use onefold_block::Result;
use onefold_control::Change;
use onefold_derrick::Survives;
use parking_lot::Mutex;

use crate::Engine;
use crate::fleet::View;

#[derive(Default)]
pub(crate) struct Irregular {
    /// A run left out a disk, or a first attempt left fragments behind. A survey is of use once the map's
    /// disks are all up.
    is_untidy: AtomicBool,
    /// How many weak runs have been written, and the least that one not yet reported survives.
    weak: Mutex<(u64, Option<Survives>)>,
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
    pub(crate) async fn note_written(&self, survives: Survives, is_untidy: bool) -> Result<()> {
        let irregular = &self.0.irregular;
        irregular.is_untidy.fetch_or(is_untidy, SeqCst);
        if survives.covers(self.0.control.state().attainable()) {
            return Ok(());
        }
        let number = {
            let (count, least) = &mut *irregular.weak.lock();
            (*count, *least) = (*count + 1, Some(least.map_or(survives, |least| least.least(survives))));
            *count
        };
        // Runs that finish during one report share the next.
        let mut reported = irregular.reported.lock().await;
        if *reported < number {
            let (count, least) = *irregular.weak.lock();
            self.0.control.change(Change::WantSurvey(least.unwrap_or(survives))).await?;
            *reported = count;
            let (now, least) = &mut *irregular.weak.lock();
            least.take_if(|_| *now == count);
        }
        Ok(())
    }

    pub(crate) async fn ask_for_survey_if_due(&self, view: &View) {
        let irregular = &self.0.irregular;
        let is_whole = || view.down().iter().all(|home| !view.state.map.uses(home.disk));
        if irregular.is_pending() && is_whole() {
            irregular.is_untidy.store(false, SeqCst);
            let asked = self.0.control.change(Change::WantSurvey(view.state.possible())).await;
            irregular.is_untidy.fetch_or(asked.is_err(), SeqCst);
        }
    }
}
