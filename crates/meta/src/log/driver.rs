//! The loop that serves one session: group commit, and taking in finished merges.
//!
//! A change is published after its record commits, and before its lock is released or its caller answered.

use std::sync::Arc;
use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{Error, Log, RecordNumber, Result};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::ledger::Ledger;
use super::merger::Merger;
use super::session::{Commit, Reply, Request, Session, closed};
use crate::Stats;
use crate::change::Batch;
use crate::maps::Share;
use crate::tree::Merged;

/// A record takes no further transaction once it weighs this much.
const BATCH_BYTES: usize = 2 << 20;
/// After this many failed merges in a row, a full log refuses writers instead of keeping them waiting.
const STALL_AFTER: u32 = 5;

pub struct Driver {
    pub session: Arc<Session>,
    log: Arc<dyn Log>,
    inbox: mpsc::UnboundedReceiver<Request>,
    ledger: Ledger,
    merger: Merger,
    /// The map's share of memory. Writers have room for twice this.
    share: usize,
    /// Room that a smaller share has cancelled while writers held it.
    owed: usize,
    /// Callers that wait for the records before a number to be merged.
    awaiting_merge: Vec<(RecordNumber, Reply)>,
    stats: Arc<Mutex<Stats>>,
}

/// What follows a session.
#[derive(PartialEq, Eq)]
pub enum Then {
    Reopen,
    Stop,
}

impl Driver {
    pub fn new(
        log: Arc<dyn Log>,
        mut ledger: Ledger,
        share: usize,
        merge_interval: Duration,
        stats: Arc<Mutex<Stats>>,
    ) -> Self {
        let all_room = 2 * share;
        ledger.open.room = ledger.open.weight.min(all_room);
        let room = all_room - ledger.open.room;
        let (session, inbox) = Session::new(log.clone(), &ledger, room, share);
        let merger = Merger::new(log.clone(), merge_interval);
        let driver =
            Self { session, log, inbox, ledger, merger, share, owed: 0, awaiting_merge: Vec::new(), stats };
        driver.publish();
        driver
    }

    /// Serves until the session ends or `stop` resolves. An append is never cut short.
    pub async fn run(mut self, stop: &mut oneshot::Receiver<()>, share: &mut Share) -> Then {
        let log = self.log.clone();
        let mut ended = log.ended();
        let then = loop {
            if let Err(why) = self.session.view() {
                break if why == Error::Deposed { Then::Stop } else { Then::Reopen };
            }
            self.merger.tend(&mut self.ledger, self.share, !self.awaiting_merge.is_empty());
            tokio::select! {
                biased;
                _ = &mut *stop => {
                    self.session.end(closed());
                    break Then::Stop;
                }
                why = &mut ended => drop(self.session.end(why)),
                event = self.merger.event() => match event {
                    Some(Ok(merged)) => self.merge_succeeded(merged),
                    Some(Err(error)) => self.merge_failed(error),
                    None => {}
                },
                () = share.changed() => self.resize(share.bytes()),
                Some(request) = self.inbox.recv() => self.serve(request).await,
            }
        };
        self.merger.stop().await;
        then
    }

    /// Serves `first` and the requests that wait behind it, with one append.
    async fn serve(&mut self, first: Request) {
        let (mut commits, mut weight) = (Vec::new(), 0);
        let mut next = Some(first);
        while let Some(request) = next {
            match request {
                Request::Commit(commit) => {
                    weight += commit.weight;
                    commits.push(commit);
                }
                Request::Merge(reply) if self.ledger.weight() == 0 => drop(reply.send(Ok(()))),
                Request::Merge(reply) => self.awaiting_merge.push((self.ledger.open.end, reply)),
                Request::End => return,
            }
            next = if weight < BATCH_BYTES { self.inbox.try_recv().ok() } else { None };
        }
        if commits.is_empty() {
            return;
        }
        let result = self.append(&mut commits, weight).await;
        match &result {
            Ok(()) => self.publish(),
            Err(Error::Deposed) => drop(self.session.end(Error::Deposed)),
            Err(error) => {
                tracing::warn!(%error, "an append to the metadata log failed; reopening the log");
                self.session.end(Error::Unavailable(format!("the metadata log is being reopened ({error})")));
            }
        }
        for Commit { guard, reply, .. } in commits {
            drop(guard);
            drop(reply.send(result.clone()));
        }
    }

    async fn append(&mut self, commits: &mut [Commit], weight: usize) -> Result<()> {
        let mut record = Vec::with_capacity(weight);
        Batch(commits.iter_mut().flat_map(|commit| commit.changes.drain(..)).collect())
            .encode_into(&mut record);
        let record = bytes::Bytes::from(record);
        let number = self.log.append(record.clone()).await?;
        assert_eq!(number, self.ledger.open.end, "record numbers have no gaps");
        self.ledger.open.room += commits.iter().map(|commit| commit.room).sum::<usize>();
        self.ledger.apply(&record)
    }

    fn merge_succeeded(&mut self, Merged { tree, replaced }: Merged) {
        let nodes = tree.nodes.clone();
        let merged = self.ledger.retire(tree);
        self.stats.lock().merges += 1;
        self.publish();
        self.session.set_stall(None);
        self.give_room(merged.room);
        for (_, reply) in self.awaiting_merge.extract_if(.., |(end, _)| *end <= merged.end) {
            drop(reply.send(Ok(())));
        }
        // Freeing a whole memtable takes long enough to delay commits.
        nodes.cpu.clone().spawn(move || {
            replaced.into_iter().for_each(|address| nodes.forget(address));
            drop(merged);
        });
    }

    fn resize(&mut self, share: usize) {
        self.owed += 2 * std::mem::replace(&mut self.share, share);
        self.give_room(2 * share);
        self.owed -= self.session.resize(share, self.owed);
    }

    fn give_room(&mut self, bytes: usize) {
        let repaid = bytes.min(self.owed);
        self.owed -= repaid;
        self.session.give_room(bytes - repaid);
    }

    fn merge_failed(&mut self, error: Error) {
        self.stats.lock().merge_failures += 1;
        if error == Error::Deposed {
            self.session.end(error);
            return;
        }
        tracing::warn!(%error, "a metadata merge failed and will be tried again");
        self.awaiting_merge.drain(..).for_each(|(_, reply)| drop(reply.send(Err(error.clone()))));
        if self.merger.failures >= STALL_AFTER {
            self.session.set_stall(Some(error));
        }
    }

    fn publish(&self) {
        self.session.publish(&self.ledger);
        let mut stats = self.stats.lock();
        stats.log_bytes = self.ledger.weight() as u64;
        stats.carried_bytes = self.ledger.carried_bytes as u64;
    }
}
