//! Replicated logs. A generation of a log is numbered records copied whole to 2N+1 disks, and a record
//! commits when a majority has synced it.
//!
//! One procedure serves takeover, restart and leaving a failed disk: claim the next generation, fence the
//! old one on a majority, copy its records to the new one, and switch the control state to that.

mod quorum;
mod takeover;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{Address, Error, Log, LogStore, OwnerId, RecordNumber, Recovered, Result, Tenure};
use onefold_control::{Change, Claim};
use onefold_disk::Payload;
use tokio::sync::{RwLock, SetOnce};

use self::quorum::Quorum;
use crate::Engine;
use crate::mend::UPKEEP_TICK;

/// A disk forgets trims when it restarts, so those of retired logs are repeated.
const RETIRED_TRIM_INTERVAL: Duration = Duration::from_secs(30);

struct ReplicatedLog {
    engine: Engine,
    generation: AtomicU64,
    /// Held for writing while the log moves. An error once the handle is of no more use.
    quorum: RwLock<Result<Quorum>>,
    /// None while an append is under way, and for good after one has failed.
    next: parking_lot::Mutex<Option<RecordNumber>>,
    /// Why a move failed. An idle log has no call that would tell its holder.
    ended: SetOnce<Error>,
}

#[async_trait]
impl LogStore for Engine {
    async fn open(&self, owner: OwnerId, tenure: Tenure) -> Result<Recovered> {
        let (quorum, state, records) = self.take_over(owner, Claim::Tenure(tenure)).await?;
        let next = parking_lot::Mutex::new(Some(state.first.plus(records.len())));
        let (generation, quorum) = (quorum.log.generation.into(), RwLock::new(Ok(quorum)));
        let log =
            Arc::new(ReplicatedLog { engine: self.clone(), generation, quorum, next, ended: SetOnce::new() });
        // The first range's log is never retired, so one node at a time does this.
        if owner == OwnerId(0) {
            self.spawn(trim_retired(Arc::downgrade(&log)));
        }
        self.spawn(follow_disks(Arc::downgrade(&log)));
        Ok(Recovered { root: state.root, first: state.first, records, log })
    }
}

async fn trim_retired(log: Weak<ReplicatedLog>) {
    while let Some(engine) = log.upgrade().map(|log| log.engine.clone()) {
        engine.trim_retired(&engine.0.control.state());
        tokio::time::sleep(RETIRED_TRIM_INTERVAL).await;
    }
}

/// Moves the log whenever other disks would keep it safer.
async fn follow_disks(log: Weak<ReplicatedLog>) {
    loop {
        tokio::time::sleep(UPKEEP_TICK).await;
        let Some(log) = log.upgrade() else { return };
        if !log.quorum.read().await.as_ref().is_ok_and(|quorum| quorum.could_be_safer(&log.engine.view())) {
            continue;
        }
        // Requests wait during a move, so it does not begin while control is choosing a leader.
        if log.engine.0.control.current().await.is_err() {
            continue;
        }
        let mut quorum = log.quorum.write().await;
        if let Ok(Quorum { log: id, .. }) = *quorum
            && log.next.lock().is_some()
        {
            let moved = log.engine.take_over(id.owner, Claim::Holds(id.generation)).await;
            match &moved {
                Ok((quorum, ..)) => log.generation.store(quorum.log.generation, Ordering::Relaxed),
                Err(error) => drop(log.ended.set(error.clone())),
            }
            *quorum = moved.map(|(quorum, ..)| quorum);
        }
    }
}

#[async_trait]
impl Log for ReplicatedLog {
    fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    async fn append(&self, record: Bytes) -> Result<RecordNumber> {
        let quorum = self.quorum.read().await;
        let quorum = quorum.as_ref().map_err(Error::clone)?;
        let number =
            self.next.lock().take().ok_or_else(|| Error::Unavailable("an earlier append failed".into()))?;
        quorum.append(&self.engine.view(), number, vec![Payload::new(record)]).await?;
        *self.next.lock() = Some(number.plus(1));
        Ok(number)
    }

    async fn confirm(&self) -> Result<()> {
        self.quorum.read().await.as_ref().map_err(Error::clone)?.confirm(&self.engine.view()).await
    }

    async fn checkpoint(&self, root: Option<Address>, next: RecordNumber) -> Result<()> {
        let quorum = self.quorum.read().await;
        let log = quorum.as_ref().map_err(Error::clone)?.log;
        let change = Change::Checkpoint { owner: log.owner, generation: log.generation, root, next };
        let state = self.engine.0.control.change(change).await?;
        self.engine.trim(&state.logs[&log.owner].disks, log, next);
        Ok(())
    }

    async fn ended(&self) -> Error {
        self.ended.wait().await.clone()
    }
}
