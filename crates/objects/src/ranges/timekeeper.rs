//! Keeping [cluster time](crate::time). Every access node tells the owner of the first range what its clock
//! says, and goes by that owner's reading. The count is saved in the control state, from which a start resumes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::NodeId;
use onefold_control::{Change, State};
use onefold_env::Env;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Call, Held, Miss, Ranges, candidates};
use crate::{Now, Objects, Reading, Result, Timestamp, layout};

const INTERVAL: Duration = Duration::from_secs(5);
/// A node that has been silent for this long is taken to agree with the last median.
const SILENCE: Duration = Duration::from_secs(30);
/// The most of the count that a restart loses.
const SAVE_MILLIS: u64 = 60_000;

pub struct Timekeeper {
    last: RwLock<(Reading, Instant)>,
    /// What each node's clock said, and when.
    clocks: Mutex<BTreeMap<NodeId, (Timestamp, Instant)>>,
}

impl Timekeeper {
    pub fn new(state: &State, env: &Env) -> Self {
        let clocks = Timestamp::now(env);
        let reading = Reading { counted: state.counted_time.map_or(clocks, Timestamp), clocks };
        Self { last: (reading, Instant::now()).into(), clocks: Mutex::default() }
    }

    pub fn reading(&self) -> Reading {
        let (reading, at) = *self.last.read();
        reading.after(at.elapsed())
    }

    pub fn now(&self) -> Now {
        self.reading().now()
    }

    /// Also tells whether the report's date was taken.
    fn hear(&self, report: &Clock, state: &State) -> (Reading, bool) {
        let (mut heard, mut last) = (self.clocks.lock(), self.last.write());
        let now = Instant::now();
        heard.retain(|_, (_, at)| now - *at < SILENCE);
        heard.insert(report.node, (report.time, now));
        let (elapsed, before) = (now - last.1, last.0.after(now - last.1));
        let others = candidates(state).filter(|&node| node != report.node);
        let clock = |node| heard.get(&node).map_or(before.clocks, |&(time, at)| time + (now - at));
        let steered = before.steered(others.map(clock).chain([report.time]).collect(), elapsed);
        let confirmed = report.date.and_then(|date| steered.confirmed(date));
        *last = (confirmed.unwrap_or(steered), now);
        (last.0, confirmed.is_some())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Clock {
    node: NodeId,
    time: Timestamp,
    /// The operator's word on what day it is.
    date: Option<Timestamp>,
}

impl Call for Clock {
    type Answer = (Reading, bool);
    const REPEATABLE: bool = true;

    fn place(&self) -> Bytes {
        Bytes::from_static(layout::CATALOG)
    }

    async fn serve(&self, held: &Held, _: Option<u64>) -> Result<Self::Answer, Miss> {
        Ok(held.time.hear(self, &held.control.state()))
    }
}

impl Ranges {
    pub(super) async fn keep_time(self: Arc<Self>) {
        let mut was_disputed = false;
        loop {
            if let Err(error) = self.compare_clocks(None).await {
                tracing::debug!(%error, "clocks were not compared");
            }
            let reading = self.time.reading();
            if reading.is_disputed() && !was_disputed {
                tracing::warn!(
                    clocks = %reading.clocks,
                    counted = %reading.counted,
                    "the clocks are far from the time that the store has counted, so locks and lifecycle rules \
                     go by the earlier; if the clocks are right, restart a node with --confirm-date"
                );
            }
            was_disputed = reading.is_disputed();
            sleep(INTERVAL).await;
        }
    }

    async fn compare_clocks(&self, date: Option<Timestamp>) -> Result<bool> {
        // The wait for an owner must not pass for a slow clock.
        self.catch_up().await?;
        let report = Clock { node: self.node, time: Timestamp::now(&self.env), date };
        let (reading, confirmed) = self.call(&report).await?;
        let is_saved = |saved: u64| saved.abs_diff(reading.counted.0) < SAVE_MILLIS;
        if self.holdings.covering(layout::CATALOG).is_none() {
            *self.time.last.write() = (reading, Instant::now());
        } else if !self.control.state().counted_time.is_some_and(is_saved) {
            self.control.change(Change::CountTime(reading.counted.0)).await?;
        }
        Ok(confirmed)
    }
}

impl Objects {
    pub fn time(&self) -> Reading {
        self.ranges.time.reading()
    }

    /// Sets the count to the clocks if they say that today is `date`, and tells whether they do. This can end
    /// locks, so it is for whoever runs the process, and no key reaches it.
    pub async fn confirm_date(&self, date: Timestamp) -> Result<bool> {
        self.ranges.compare_clocks(Some(date)).await
    }
}
