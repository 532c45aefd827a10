//! Logs why callers are turned away, without letting them fill the log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Each reason gets one line in this time.
const INTERVAL: Duration = Duration::from_secs(10);

/// For each reason: when it was last logged, and how often it was met since.
#[derive(Default)]
pub(super) struct Refusals(Mutex<BTreeMap<&'static str, (Option<Instant>, u64)>>);

impl Refusals {
    pub fn note(&self, from: &str, why: &'static str, detail: &dyn Display) {
        let mut reasons = self.0.lock();
        let (logged, unlogged) = reasons.entry(why).or_default();
        if logged.is_some_and(|logged| logged.elapsed() < INTERVAL) {
            *unlogged += 1;
            return;
        }
        *logged = Some(Instant::now());
        let unlogged = Some(std::mem::take(unlogged)).filter(|&count| count > 0);
        tracing::warn!(from, %detail, unlogged, "refused a caller: {why}");
    }
}
