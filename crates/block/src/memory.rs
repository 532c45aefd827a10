//! The reference model of a store: what the traits promise, in memory, with nothing more.
//!
//! It is as strict as the contract allows. A block is readable only once its writer has committed.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::{
    Address, Block, BlockStore, BlockWriter, Epoch, Error, Fingerprint, Flow, Hold, Log, LogStore, OwnerId,
    RecordNumber, Recovered, Result, RunId, Serial, Tenure,
};

#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    blocks: HashMap<Address, Block>,
    index: HashMap<Fingerprint, Address>,
    named: u64,
    reads: u64,
    logs: HashMap<OwnerId, LogState>,
}

#[derive(Default)]
struct LogState {
    tenure: Tenure,
    generation: u64,
    root: Option<Address>,
    first: RecordNumber,
    records: Vec<Bytes>,
}

impl MemoryStore {
    pub fn block_count(&self) -> usize {
        self.0.lock().blocks.len()
    }

    pub fn stored_bytes(&self) -> usize {
        self.0.lock().blocks.values().map(Block::stored_len).sum()
    }

    pub fn blocks_read(&self) -> u64 {
        self.0.lock().reads
    }
}

/// It collects nothing.
impl Hold for MemoryStore {
    fn writer(self: Arc<Self>, _: Flow) -> Box<dyn BlockWriter> {
        self.upkeep_writer()
    }

    fn keep(&self, _: &[Address]) -> bool {
        true
    }

    fn claim(&self) -> Result<Epoch> {
        Ok(Epoch::default())
    }
}

#[async_trait]
impl BlockStore for MemoryStore {
    fn hold(&self) -> Arc<dyn Hold> {
        Arc::new(self.clone())
    }

    fn upkeep_writer(&self) -> Box<dyn BlockWriter> {
        Box::new(Writer { store: self.clone(), pending: Mutex::default() })
    }

    async fn read(&self, addresses: &[Address]) -> Result<Vec<Block>> {
        let mut state = self.0.lock();
        state.reads += addresses.len() as u64;
        let missing = |address| Error::Damaged(format!("no committed block at {address:?}"));
        addresses.iter().map(|at| state.blocks.get(at).cloned().ok_or_else(|| missing(at))).collect()
    }
}

struct Writer {
    store: MemoryStore,
    pending: Mutex<HashMap<Fingerprint, (Address, Block)>>,
}

#[async_trait]
impl BlockWriter for Writer {
    async fn find(&self, fingerprints: &[Fingerprint]) -> Result<Vec<Option<Address>>> {
        let state = self.store.0.lock();
        Ok(fingerprints.iter().map(|fingerprint| state.index.get(fingerprint).copied()).collect())
    }

    async fn put(&self, blocks: Vec<Block>) -> Result<Vec<Address>> {
        let (mut state, mut pending) = (self.store.0.lock(), self.pending.lock());
        let name = |block: Block| {
            state.named += 1;
            let run = RunId { position: 0, serial: Serial { incarnation: 0, count: state.named } };
            let address = Address { run, number: 0, fingerprint: block.fingerprint };
            pending.entry(block.fingerprint).or_insert((address, block)).0
        };
        Ok(blocks.into_iter().map(name).collect())
    }

    async fn commit(&self) -> Result<()> {
        let mut state = self.store.0.lock();
        for (fingerprint, (address, block)) in self.pending.lock().drain() {
            state.index.insert(fingerprint, address);
            state.blocks.insert(address, block);
        }
        Ok(())
    }
}

#[async_trait]
impl LogStore for MemoryStore {
    async fn open(&self, owner: OwnerId, tenure: Tenure) -> Result<Recovered> {
        let mut state = self.0.lock();
        let log = state.logs.entry(owner).or_default();
        if tenure < log.tenure {
            return Err(Error::Deposed);
        }
        (log.tenure, log.generation) = (tenure, log.generation + 1);
        let handle = Arc::new(MemoryLog { store: self.clone(), owner, generation: log.generation });
        Ok(Recovered { root: log.root, first: log.first, records: log.records.clone(), log: handle })
    }
}

struct MemoryLog {
    store: MemoryStore,
    owner: OwnerId,
    generation: u64,
}

impl MemoryLog {
    fn as_owner<T>(&self, act: impl FnOnce(&mut LogState) -> T) -> Result<T> {
        let mut state = self.store.0.lock();
        state
            .logs
            .get_mut(&self.owner)
            .filter(|log| log.generation == self.generation)
            .map(act)
            .ok_or(Error::Deposed)
    }
}

#[async_trait]
impl Log for MemoryLog {
    fn generation(&self) -> u64 {
        self.generation
    }

    async fn append(&self, record: Bytes) -> Result<RecordNumber> {
        self.as_owner(|log| {
            log.records.push(record);
            log.first.plus(log.records.len() - 1)
        })
    }

    async fn confirm(&self) -> Result<()> {
        self.as_owner(|_| ())
    }

    async fn checkpoint(&self, root: Option<Address>, next: RecordNumber) -> Result<()> {
        self.as_owner(|log| {
            log.records.drain(..(next.0 - log.first.0) as usize);
            (log.root, log.first) = (root, next);
        })
    }
}
