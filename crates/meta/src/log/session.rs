//! One opening of the log, as callers see it.
//!
//! A session ends at its first failed append, before the locks of that append are released, and serves nothing
//! afterwards. A transaction commits only through the session that it read from. So nobody acts on a view
//! that lacks a record whose fate was unknown.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use onefold_block::{Address, Error, Log, OwnerId, RecordNumber, Result, Sealed};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};

use super::ledger::Ledger;
use super::rounds::Rounds;
use crate::Snapshot;
use crate::change::Change;
use crate::locks::Guard;

/// With a batch's other transactions, this stays under the 16 MiB of a record.
const TRANSACTION_LIMIT: usize = 12 << 20;

pub type Reply = oneshot::Sender<Result<()>>;

pub enum Request {
    Commit(Commit),
    Merge(Reply),
    /// The session has ended.
    End,
}

pub struct Commit {
    pub changes: Vec<Arc<Change>>,
    pub weight: usize,
    /// The room that it took, which the merge of its changes gives back.
    pub room: usize,
    pub guard: Guard,
    pub reply: Reply,
}

pub struct Session {
    /// The log's generation when the session began.
    pub opened: u64,
    log: Arc<dyn Log>,
    /// The tree and the number of the next record, while the tree holds every record.
    merged: Mutex<Option<(Option<Address>, RecordNumber)>>,
    /// The committed state, or why the session ended.
    view: Mutex<Result<Snapshot>>,
    rounds: Rounds,
    /// Commits are bounded by `room`, which they take first.
    requests: mpsc::UnboundedSender<Request>,
    /// The bytes that the log may still grow by.
    room: Semaphore,
    /// No transaction asks for more room than starts a merge, or it could wait for one that never starts.
    most_room: AtomicU32,
    resized: Notify,
    /// Why merges keep failing, while they do.
    stall: Mutex<Option<Error>>,
    stalled: Notify,
}

impl Session {
    pub fn new(
        log: Arc<dyn Log>,
        ledger: &Ledger,
        room: usize,
        share: usize,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Request>) {
        let (requests, inbox) = mpsc::unbounded_channel();
        let session = Self {
            opened: log.generation(),
            log: log.clone(),
            merged: Mutex::new(None),
            view: Mutex::new(Ok(ledger.snapshot())),
            rounds: Rounds::new(log),
            requests,
            room: Semaphore::new(room),
            most_room: AtomicU32::new(share.min(TRANSACTION_LIMIT) as u32),
            resized: Notify::new(),
            stall: Mutex::new(None),
            stalled: Notify::new(),
        };
        (Arc::new(session), inbox)
    }

    pub fn view(&self) -> Result<Snapshot> {
        self.view.lock().clone()
    }

    pub async fn confirm(&self) -> Result<()> {
        // The handle may be of no more use, and without writers nothing else would open the log again.
        self.rounds.confirm().await.map_err(|error| self.end(error))
    }

    pub async fn commit(&self, changes: Vec<Arc<Change>>, guard: Guard) -> Result<()> {
        let weight = changes.iter().map(|change| change.weight()).sum();
        if weight > TRANSACTION_LIMIT {
            return Err(Error::Unavailable(format!(
                "a transaction of {weight} bytes does not fit a log record"
            )));
        }
        let room = self.take_room(weight).await?;
        self.ask(|reply| Request::Commit(Commit { changes, weight, room, guard, reply })).await
    }

    pub async fn merge(&self) -> Result<()> {
        self.ask(Request::Merge).await
    }

    /// Where the log stands, if all of it is merged.
    pub fn sealed(&self, log: OwnerId) -> Result<Sealed> {
        self.view()?;
        let unmerged = || Error::Unavailable("the metadata log has unmerged records".into());
        let (root, next) = self.merged.lock().ok_or_else(unmerged)?;
        Ok(Sealed { log, generation: self.log.generation(), root, next })
    }

    pub fn publish(&self, ledger: &Ledger) {
        *self.merged.lock() = (ledger.weight() == 0).then_some((ledger.tree.root, ledger.open.end));
        let view = ledger.snapshot();
        // The old view may be the last to hold much memory, so it is dropped outside the lock.
        let old = self.view.lock().as_mut().ok().map(|current| std::mem::replace(current, view));
        drop(old);
    }

    pub fn give_room(&self, bytes: usize) {
        self.room.add_permits(bytes);
    }

    /// Has waiting writers ask anew, within `share`. Takes away up to `excess` of free room, and tells how much.
    pub fn resize(&self, share: usize, excess: usize) -> usize {
        self.most_room.store(share.min(TRANSACTION_LIMIT) as u32, Ordering::SeqCst);
        self.resized.notify_waiters();
        self.room.forget_permits(excess)
    }

    /// While there is a `stall`, writers that find the log full get it as their error instead of waiting.
    pub fn set_stall(&self, stall: Option<Error>) {
        *self.stall.lock() = stall;
        self.stalled.notify_waiters();
    }

    /// Ends the session, and returns the first reason given. Reopening the log deposes the old handle, and
    /// that must not pass for a takeover.
    pub fn end(&self, why: Error) -> Error {
        let mut view = self.view.lock();
        if let Err(first) = &*view {
            return first.clone();
        }
        let last = std::mem::replace(&mut *view, Err(why.clone()));
        drop(view);
        drop(last);
        self.room.close();
        drop(self.requests.send(Request::End));
        why
    }

    /// Changes what an ended session answers, when no other will follow it.
    pub fn end_for_good(&self, why: Error) {
        *self.view.lock() = Err(why);
    }

    async fn take_room(&self, weight: usize) -> Result<usize> {
        loop {
            let resized = self.resized.notified();
            let room = self.most_room.load(Ordering::SeqCst).min(weight as u32);
            let permit = tokio::select! {
                biased;
                permit = self.room.acquire_many(room) => permit.map_err(|_| self.why_ended())?,
                stall = self.wait_for_stall() => self.room.try_acquire_many(room).map_err(|_| stall)?,
                () = resized => continue,
            };
            permit.forget();
            return Ok(room as usize);
        }
    }

    async fn wait_for_stall(&self) -> Error {
        loop {
            let stalled = self.stalled.notified();
            if let Some(error) = self.stall.lock().clone() {
                return error;
            }
            stalled.await;
        }
    }

    async fn ask(&self, request: impl FnOnce(Reply) -> Request) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).map_err(|_| self.why_ended())?;
        answer.await.unwrap_or_else(|_| Err(self.why_ended()))
    }

    fn why_ended(&self) -> Error {
        self.view().err().unwrap_or_else(closed)
    }
}

pub fn closed() -> Error {
    Error::Unavailable("the metadata map is closed".into())
}
