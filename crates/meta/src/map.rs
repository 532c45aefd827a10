//! The handle of one map.

use std::sync::Arc;

use onefold_block::{Address, OwnerId, Result, Sealed};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::locks::Locks;
use crate::log::{Latest, Owner, Session};
use crate::{Snapshot, Transaction};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// The unmerged changes, as [`crate::Config::log_bytes`] counts them.
    pub log_bytes: u64,
    /// The stored length of the distinct blocks that ride in the log.
    pub carried_bytes: u64,
    pub merges: u64,
    pub merge_failures: u64,
}

/// A handle to the map. Its background work stops when the last one is dropped.
///
/// After a failed append, calls fail with `Unavailable` until the log is open again. Once another owner has
/// taken over, they fail with `Deposed` for good.
#[derive(Clone)]
pub struct Map(Arc<Inner>);

struct Inner {
    id: OwnerId,
    latest: Latest,
    locks: Locks,
    stats: Arc<Mutex<Stats>>,
    /// Dropping it stops the task.
    stop: Mutex<Option<oneshot::Sender<()>>>,
    /// The task drops the sender as it ends.
    running: watch::Receiver<()>,
}

impl Map {
    pub(crate) async fn start(owner: Owner) -> Result<Self> {
        let (id, stats) = (owner.id, owner.stats.clone());
        let (stop, stopped) = oneshot::channel();
        let (latest, running) = owner.start(stopped).await?;
        Ok(Self(Arc::new(Inner {
            id,
            latest,
            locks: Locks::default(),
            stats,
            stop: Some(stop).into(),
            running,
        })))
    }

    /// Every commit that finished before the call, and nothing uncommitted.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let session = self.session();
        let view = session.view()?;
        session.confirm().await?;
        Ok(view)
    }

    /// Waits until no other transaction holds `family`. Take one lock at a time.
    pub async fn lock(&self, family: &[u8]) -> Result<Transaction> {
        let guard = self.0.locks.lock(family).await;
        Transaction::begin(self.session(), guard)
    }

    /// Returns once everything committed before the call is in the tree, or an attempt at that has failed.
    pub async fn merge(&self) -> Result<()> {
        self.session().merge().await
    }

    /// Returns once every transaction begun before the call has ended, even those whose callers gave up.
    pub async fn drain(&self) {
        drop(self.0.locks.lock_all().await);
    }

    /// A tree that holds the outcome of every transaction begun before the call. No merge that was under
    /// way at the call is still running, and no other owner had taken over when the last one ended.
    pub async fn settle(&self) -> Result<Option<Address>> {
        self.drain().await;
        self.merge().await?;
        Ok(self.snapshot().await?.tree().root)
    }

    /// Stops writes, merges all that was committed, and closes the map. After an error it is still open.
    pub async fn seal(&self) -> Result<Sealed> {
        // Writers wait only for a merge of what they add during this one.
        self.merge().await?;
        let _stopped = self.0.locks.lock_all().await;
        let session = self.session();
        session.merge().await?;
        let sealed = session.sealed(self.0.id)?;
        self.close().await;
        Ok(sealed)
    }

    pub fn stats(&self) -> Stats {
        *self.0.stats.lock()
    }

    /// Finishes the append under way, abandons any merge, and refuses later calls on every handle.
    pub async fn close(&self) {
        self.0.stop.lock().take();
        self.ended().await;
    }

    /// Returns once the map is closed, or has found that another owner took over.
    pub async fn ended(&self) {
        while self.0.running.clone().changed().await.is_ok() {}
    }

    fn session(&self) -> Arc<Session> {
        self.0.latest.lock().clone()
    }
}
