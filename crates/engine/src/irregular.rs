//! Tells the control state of runs that were not written where the map now wants them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use onefold_block::Result;
use onefold_control::Change;
use onefold_derrick::Survives;
use parking_lot::Mutex;

use crate::Engine;
use crate::fleet::View;

#[derive(Default)]
pub(crate) struct Irregular {
    /// A run left out a disk. A survey is of use once that disk is back.
    left_out_disk: AtomicBool,
    /// The oldest map that runs were written to since a survey was last asked for, or zero.
    map_version: AtomicU64,
    /// How many weak runs have been written, and the least that one not yet reported survives.
    weak: Mutex<(u64, Option<Survives>)>,
    /// How many of them the control state has heard of.
    reported: tokio::sync::Mutex<u64>,
}

impl Irregular {
    pub fn is_pending(&self, view: &View) -> bool {
        self.left_out_disk.load(SeqCst)
            || (1..view.state.map_version).contains(&self.map_version.load(SeqCst))
    }

    fn note_map(&self, version: u64) {
        let oldest = |known| Some(if known == 0 { version } else { version.min(known) });
        self.map_version.fetch_update(SeqCst, SeqCst, oldest).ok();
    }
}

impl Engine {
    /// Follows a run's sync and precedes its acknowledgement, so that `status` never promises more than
    /// the run survives, not even after a survey that passed its place just before.
    pub(crate) async fn note_written(
        &self,
        view: &View,
        survives: Survives,
        left_out_disk: bool,
    ) -> Result<()> {
        let irregular = &self.0.irregular;
        irregular.note_map(view.state.map_version);
        irregular.left_out_disk.fetch_or(left_out_disk, SeqCst);
        if survives.covers(self.0.control.state().possible()) {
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
        if view.down().is_empty() && irregular.is_pending(view) {
            irregular.left_out_disk.store(false, SeqCst);
            irregular.map_version.store(0, SeqCst);
            let asked = self.0.control.change(Change::WantSurvey(view.state.possible())).await;
            irregular.left_out_disk.fetch_or(asked.is_err(), SeqCst);
        }
    }
}
