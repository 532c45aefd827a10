//! When a merge runs, and the task that runs it.
//!
//! A merge builds a tree and then checkpoints it. A failed checkpoint may stand all the same, and the old tree
//! then has nothing to keep it alive, so the next attempt repeats the checkpoint and builds nothing.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use onefold_block::{Error, Log, Result};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::ledger::Ledger;
use crate::tree::Merged;

pub struct Merger {
    log: Arc<dyn Log>,
    interval: Duration,
    running: Option<JoinHandle<Outcome>>,
    /// A tree whose checkpoint failed.
    built: Option<Merged>,
    /// When the open stretch has waited long enough.
    open_due: Option<Instant>,
    /// When to try the sealed stretch again.
    retry_due: Option<Instant>,
    /// Attempts that failed since the last success.
    pub failures: u32,
}

enum Outcome {
    Done(Merged),
    NotCheckpointed(Merged, Error),
    NotBuilt(Error),
}

impl Merger {
    pub fn new(log: Arc<dyn Log>, interval: Duration) -> Self {
        Self { log, interval, running: None, built: None, open_due: None, retry_due: None, failures: 0 }
    }

    /// Starts a merge if one is due, the log has filled its `share` of memory, or one is `wanted` and possible.
    pub fn tend(&mut self, ledger: &mut Ledger, share: usize, wanted: bool) {
        let now = Instant::now();
        if self.open_due.is_none() && ledger.open.weight > 0 {
            self.open_due = now.checked_add(self.interval);
        }
        let full = ledger.sealed.is_none() && ledger.open.weight >= share;
        if self.running.is_none() && (wanted || full || self.due().is_some_and(|due| due <= now)) {
            self.start(ledger);
        }
    }

    /// Waits for the running merge to end, or with `None` for the time to start one. It is cancel-safe.
    pub async fn event(&mut self) -> Option<Result<Merged>> {
        let Some(running) = &mut self.running else {
            match self.due() {
                Some(due) => sleep_until(due).await,
                None => pending().await,
            }
            return None;
        };
        let outcome =
            running.await.unwrap_or_else(|error| Outcome::NotBuilt(Error::Unavailable(error.to_string())));
        self.running = None;
        let error = match outcome {
            Outcome::Done(merged) => {
                self.failures = 0;
                return Some(Ok(merged));
            }
            Outcome::NotCheckpointed(merged, error) => {
                self.built = Some(merged);
                error
            }
            Outcome::NotBuilt(error) => error,
        };
        self.retry_due = Some(Instant::now() + pause(self.failures));
        self.failures = self.failures.saturating_add(1);
        Some(Err(error))
    }

    pub async fn stop(&mut self) {
        if let Some(running) = self.running.take() {
            running.abort();
            drop(running.await);
        }
    }

    fn due(&self) -> Option<Instant> {
        self.retry_due.or(self.open_due)
    }

    fn start(&mut self, ledger: &mut Ledger) {
        if self.retry_due.take().is_none() {
            self.open_due = None;
        }
        let (log, tree, built) = (self.log.clone(), ledger.tree.clone(), self.built.take());
        let sealed = ledger.seal();
        let (changes, end) = (sealed.memtable.changes_from(&[]), sealed.end);
        self.running = Some(tokio::spawn(async move {
            let merged = match built {
                Some(merged) => merged,
                None => {
                    let changes: Vec<_> = tree.nodes.cpu.run(|| changes.collect()).await;
                    match tree.merge(&changes).await {
                        Ok(merged) => merged,
                        Err(error) => return Outcome::NotBuilt(error),
                    }
                }
            };
            match log.checkpoint(merged.tree.root, end).await {
                Ok(()) => Outcome::Done(merged),
                Err(error) => Outcome::NotCheckpointed(merged, error),
            }
        }));
    }
}

/// How long to wait after a failure that `earlier` ones came right before.
pub fn pause(earlier: u32) -> Duration {
    Duration::from_millis(100) * (1 << earlier.min(5))
}
