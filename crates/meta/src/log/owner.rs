//! Owning a log across failures: open it, replay it, serve it, and open it again.
//!
//! After a failed append only the log knows what was committed, so nothing is carried over but the cache.

use std::sync::Arc;
use std::time::Duration;

use onefold_block::{Error, LogStore, OwnerId, Recovered, Result, Tenure};
use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::sync::watch;

use super::driver::{Driver, Then};
use super::ledger::Ledger;
use super::merger::pause;
use super::session::{Session, closed};
use crate::Stats;
use crate::maps::Share;
use crate::tree::{Nodes, Tree};

pub struct Owner {
    pub id: OwnerId,
    pub tenure: Tenure,
    pub logs: Arc<dyn LogStore>,
    pub nodes: Arc<Nodes>,
    pub merge_interval: Duration,
    pub share: Share,
    pub stats: Arc<Mutex<Stats>>,
}

/// The latest session, ended or not.
pub type Latest = Arc<Mutex<Arc<Session>>>;

impl Owner {
    /// Opens the log and serves it in a task, until `stop` resolves or another owner takes over. The
    /// receiver's channel closes with the task.
    pub async fn start(self, stop: oneshot::Receiver<()>) -> Result<(Latest, watch::Receiver<()>)> {
        let driver = self.open().await?;
        let latest = Arc::new(Mutex::new(driver.session.clone()));
        let (alive, running) = watch::channel(());
        let task = self.run(driver, latest.clone(), stop);
        tokio::spawn(async move {
            task.await;
            drop(alive);
        });
        Ok((latest, running))
    }

    async fn run(mut self, mut driver: Driver, latest: Latest, mut stop: oneshot::Receiver<()>) {
        while driver.run(&mut stop, &mut self.share).await == Then::Reopen {
            driver = match self.reopen(&mut stop).await {
                Ok(driver) => driver,
                Err(why) => return latest.lock().end_for_good(why),
            };
            *latest.lock() = driver.session.clone();
        }
    }

    async fn reopen(&self, stop: &mut oneshot::Receiver<()>) -> Result<Driver> {
        let mut failures = 0;
        // A map that was told to stop must not take the log from its successor.
        while stop.try_recv() == Err(TryRecvError::Empty) {
            match self.open().await {
                Err(error) if error != Error::Deposed => {
                    tracing::warn!(%error, "the metadata log does not open")
                }
                outcome => return outcome,
            }
            if tokio::time::timeout(pause(failures), &mut *stop).await.is_ok() {
                break;
            }
            failures = failures.saturating_add(1);
        }
        Err(closed())
    }

    async fn open(&self) -> Result<Driver> {
        let Recovered { root, first, records, log } = self.logs.open(self.id, self.tenure).await?;
        let mut ledger = Ledger::new(Tree { nodes: self.nodes.clone(), root }, first);
        let replay =
            move || records.into_iter().try_for_each(|record| ledger.apply(&record)).map(|()| ledger);
        let ledger = self.nodes.cpu.run(replay).await?;
        Ok(Driver::new(log, ledger, self.share.bytes(), self.merge_interval, self.stats.clone()))
    }
}
