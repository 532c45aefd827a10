//! A memory store whose calls can be counted, held up and made to fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{
    Address, Block, BlockStore, BlockWriter, Error, Fingerprint, Hold, Log, LogStore, MemoryStore, OwnerId,
    RecordNumber, Recovered, Result, Tenure,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedRwLockWriteGuard, RwLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Read,
    Find,
    Put,
    Commit,
    Open,
    Append,
    Confirm,
    Checkpoint,
}

/// Whether a call that fails takes effect all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Lost,
    Done,
}

#[derive(Clone, Default)]
pub struct Store {
    pub memory: MemoryStore,
    /// Ends the open handle of a log.
    pub end: Arc<Notify>,
    /// Blocks that read as damaged.
    pub lost: Arc<Mutex<BTreeSet<Address>>>,
    plans: Arc<Mutex<BTreeMap<Call, Plan>>>,
}

#[derive(Default)]
struct Plan {
    calls: usize,
    failures: Option<(usize, Fate)>,
    gate: Arc<RwLock<()>>,
}

impl Store {
    pub fn calls(&self, call: Call) -> usize {
        self.plans.lock().entry(call).or_default().calls
    }

    pub fn fail(&self, call: Call, times: usize, fate: Fate) {
        self.plans.lock().entry(call).or_default().failures = Some((times, fate));
    }

    /// Such calls take effect, but do not return until the guard is dropped.
    pub fn hold(&self, call: Call) -> OwnedRwLockWriteGuard<()> {
        self.plans.lock().entry(call).or_default().gate.clone().try_write_owned().unwrap()
    }

    async fn pass<T>(&self, call: Call, act: impl Future<Output = Result<T>>) -> Result<T> {
        let (fate, gate) = {
            let mut plans = self.plans.lock();
            let plan = plans.entry(call).or_default();
            plan.calls += 1;
            let fate = plan.failures.as_mut().filter(|(times, _)| *times > 0).map(|(times, fate)| {
                *times -= 1;
                *fate
            });
            (fate, plan.gate.clone())
        };
        let failure = Error::Unavailable(format!("{call:?} was made to fail"));
        let result = match fate {
            None => act.await,
            Some(Fate::Done) => act.await.and(Err(failure)),
            Some(Fate::Lost) => Err(failure),
        };
        if gate.try_read().is_err() {
            drop(gate.read().await);
        }
        result
    }
}

#[async_trait]
impl BlockStore for Store {
    fn hold(&self) -> Arc<dyn Hold> {
        self.memory.hold()
    }

    fn upkeep_writer(&self) -> Box<dyn BlockWriter> {
        Box::new(Through(self.clone(), self.memory.upkeep_writer()))
    }

    async fn read(&self, addresses: &[Address]) -> Result<Vec<Block>> {
        if addresses.iter().any(|address| self.lost.lock().contains(address)) {
            return Err(Error::Damaged("a block was made to be lost".into()));
        }
        self.pass(Call::Read, self.memory.read(addresses)).await
    }
}

#[async_trait]
impl LogStore for Store {
    async fn open(&self, owner: OwnerId, tenure: Tenure) -> Result<Recovered> {
        let recovered = self.pass(Call::Open, self.memory.open(owner, tenure)).await?;
        Ok(Recovered { log: Arc::new(Through(self.clone(), recovered.log.clone())), ..recovered })
    }
}

struct Through<T>(Store, T);

#[async_trait]
impl BlockWriter for Through<Box<dyn BlockWriter>> {
    async fn find(&self, fingerprints: &[Fingerprint]) -> Result<Vec<Option<Address>>> {
        self.0.pass(Call::Find, self.1.find(fingerprints)).await
    }

    async fn put(&self, blocks: Vec<Block>) -> Result<Vec<Address>> {
        self.0.pass(Call::Put, self.1.put(blocks)).await
    }

    async fn commit(&self) -> Result<()> {
        self.0.pass(Call::Commit, self.1.commit()).await
    }
}

#[async_trait]
impl Log for Through<Arc<dyn Log>> {
    fn generation(&self) -> u64 {
        self.1.generation()
    }

    async fn append(&self, record: Bytes) -> Result<RecordNumber> {
        assert!(record.len() <= 16 << 20);
        self.0.pass(Call::Append, self.1.append(record)).await
    }

    async fn confirm(&self) -> Result<()> {
        self.0.pass(Call::Confirm, self.1.confirm()).await
    }

    async fn checkpoint(&self, root: Option<Address>, next: RecordNumber) -> Result<()> {
        let checkpoint = async {
            self.0.memory.read(root.as_slice()).await.expect("a checkpoint's tree is committed");
            self.1.checkpoint(root, next).await
        };
        self.0.pass(Call::Checkpoint, checkpoint).await
    }

    async fn ended(&self) -> Error {
        self.0.end.notified().await;
        Error::Unavailable("the log was made to end".into())
    }
}
