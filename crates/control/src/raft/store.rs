//! Raft's log store, on the node's register.
//!
//! Every write replaces the whole record, so a snapshot and the purge that follows it can wait for the next
//! write. Raft stops for good at a storage error, so it is shown none: a write that fails is tried again,
//! and meanwhile the store is stalled and its node neither votes nor leads.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{DiskId, Error, Result};
use onefold_disk::LocalDisk;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Saved, Types};
use crate::{Register, RegisterError, State};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Store(Arc<Parts>);

struct Parts {
    saved: Mutex<Saved>,
    register: tokio::sync::Mutex<Register>,
    /// The register's, to be read while it is being written.
    members: Mutex<BTreeSet<DiskId>>,
    states: watch::Receiver<Arc<State>>,
    /// Why the last write failed, if it did.
    stall: watch::Sender<Option<Error>>,
    stop: CancellationToken,
}

impl Store {
    pub fn new(
        register: Register,
        saved: Saved,
        states: watch::Receiver<Arc<State>>,
        stop: CancellationToken,
    ) -> Self {
        let (stall, members) = (watch::Sender::new(None), register.members().clone().into());
        Self(Arc::new(Parts { saved: saved.into(), register: register.into(), members, states, stall, stop }))
    }

    pub fn saved(&self) -> MutexGuard<'_, Saved> {
        self.0.saved.lock()
    }

    pub fn stall(&self) -> Option<Error> {
        self.0.stall.borrow().clone()
    }

    /// Gives up on `work`, which may yet finish, as soon as the store is stalled.
    pub async fn unless_stalled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut stall = self.0.stall.subscribe();
        let stalled = async { stall.wait_for(Option::is_some).await.ok().and_then(|stall| stall.clone()) };
        tokio::select! {
            biased;
            Some(error) = stalled => Err(error),
            done = work => Ok(done),
        }
    }

    fn see(&self) {
        let state = self.0.states.borrow().clone();
        self.saved().see(state);
    }

    pub fn members(&self) -> BTreeSet<DiskId> {
        self.0.members.lock().clone()
    }

    /// `disks` are all that the node has open.
    pub async fn change_members(
        &self,
        disks: Vec<LocalDisk>,
        wanted: &BTreeSet<DiskId>,
    ) -> Result<(), RegisterError> {
        if *wanted != self.members() {
            // The next start must know where a new member is. If this fails, so does the change.
            drop(self.write_once().await);
        }
        let mut register = self.0.register.lock().await;
        if self.0.stop.is_cancelled() {
            return Ok(());
        }
        let changed = register.change_members(disks, wanted).await;
        *self.0.members.lock() = register.members().clone();
        changed
    }

    /// Stops it between writes, so that none can land after those of the next register.
    pub async fn close(&self) -> Saved {
        let _register = self.0.register.lock().await;
        self.0.stop.cancel();
        self.see();
        self.saved().clone()
    }

    pub async fn write_once(&self) -> Result<()> {
        let mut register = self.0.register.lock().await;
        if self.0.stop.is_cancelled() {
            return Err(Error::Unavailable("the node has left this seat".into()));
        }
        // A log entry that names new voters must not be saved without their addresses.
        self.see();
        let record = self.saved().encode();
        let result = register.write(record).await;
        if let (None, Err(error)) = (self.0.stall.send_replace(result.clone().err()), &result) {
            tracing::error!(%error, "this node cannot save the control state, and will not vote until it can");
        }
        result
    }

    /// Fails only when the node stops.
    pub async fn write(&self) -> io::Result<()> {
        let writing = async {
            while self.write_once().await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
        };
        self.0.stop.run_until_cancelled(writing).await.ok_or_else(|| io::Error::other("the node has stopped"))
    }
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let saved = self.saved();
        Ok(saved
            .log
            .iter()
            .filter(|(index, _)| range.contains(index))
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.saved().vote)
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let saved = self.saved();
        let last = saved.log.values().next_back().map(|entry| entry.log_id);
        Ok(LogState { last_purged_log_id: saved.purged, last_log_id: last.or(saved.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.saved().vote = Some(*vote);
        self.write().await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        self.saved().log.extend(entries.into_iter().map(|entry| (entry.log_id.index, entry)));
        self.write().await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.saved().log.retain(|&index, _| last.is_some_and(|last| index <= last.index));
        self.write().await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let mut saved = self.saved();
        saved.log.retain(|&index, _| index > last.index);
        saved.purged = Some(last);
        Ok(())
    }
}
