//! All that a storage node keeps of control, as one record in its register.
//!
//! Every write replaces the whole record, so a snapshot and the purge that follows it can wait for the next
//! write. Raft stops for good at a storage error, so it is shown none: a write that fails is tried again,
//! and meanwhile the store is stalled and its node neither votes nor leads.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{Error, Result};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Types;
use crate::{Register, State};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub seat: u64,
    /// The latest state that the node had heard of. It tells a restarted node where the others were.
    pub seen: Arc<State>,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    log: BTreeMap<u64, EntryOf<Types>>,
    pub(super) snapshot: Option<(SnapshotMetaOf<Types>, Arc<State>)>,
}

impl Record for Saved {
    const NAME: &'static str = "the control state";
    const VERSION: u8 = 1;
}

impl Saved {
    pub fn new(seat: u64, seen: Arc<State>) -> Self {
        Self { seat, seen, ..Self::default() }
    }
}

#[derive(Clone)]
pub(crate) struct Store(Arc<Parts>);

struct Parts {
    saved: Mutex<Saved>,
    register: tokio::sync::Mutex<Register>,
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
        let stall = watch::Sender::new(None);
        Self(Arc::new(Parts { saved: saved.into(), register: register.into(), states, stall, stop }))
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

    pub async fn write_once(&self) -> Result<()> {
        let mut register = self.0.register.lock().await;
        // A log entry that names new voters must not be saved without their addresses.
        self.saved().seen = self.0.states.borrow().clone();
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
