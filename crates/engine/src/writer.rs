//! One operation's writes: the runs it has blocks in, and the blocks it has just put.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use onefold_block::{Address, Block, BlockWriter, Epoch, Error, Fingerprint, Flow, Kind, Result, RunId};
use onefold_derrick::Class;
use onefold_disk::Purpose;
use parking_lot::Mutex;

use crate::Engine;
use crate::garbage::OpenHold;
use crate::lane::{Lane, Outcome};

/// Sealed runs that one writer may have unwritten in each lane.
const RUNS_AHEAD: usize = 2;
/// Enough to cover every block that is not in the dedup index yet.
const RECENT_BLOCKS: usize = 2048;
/// A look-up is repeated if the verdict changes meanwhile, which happens twice a cycle.
const LOOK_UPS: usize = 3;

pub(crate) struct Writer {
    engine: Engine,
    hold: Option<Arc<OpenHold>>,
    state: Mutex<State>,
}

/// Runs not known to be written, oldest first.
type Unfinished = VecDeque<(RunId, Outcome)>;

struct State {
    /// Data, then tree.
    lanes: [(Arc<Lane>, Unfinished); 2],
    /// The newer map becomes the older when it is full.
    recent: [HashMap<Fingerprint, Address>; 2],
}

impl State {
    fn recall(&self, fingerprint: &Fingerprint) -> Option<Address> {
        self.recent.iter().find_map(|blocks| blocks.get(fingerprint)).copied()
    }

    fn add(&mut self, engine: &Engine, epoch: Epoch, block: Block) -> Address {
        if let Some(address) = self.recall(&block.fingerprint) {
            return address;
        }
        let (lane, runs) = &mut self.lanes[usize::from(block.kind != Kind::Data)];
        let (address, outcome) = lane.add(engine, epoch, block);
        if runs.back().is_none_or(|(run, _)| *run != address.run) {
            runs.push_back((address.run, outcome));
        }
        if self.recent[0].len() == RECENT_BLOCKS {
            self.recent[1] = std::mem::take(&mut self.recent[0]);
        }
        self.recent[0].insert(address.fingerprint, address);
        address
    }
}

fn own_lanes(purpose: Purpose) -> [Arc<Lane>; 2] {
    [Class::Data, Class::Tree].map(|class| Lane::new(class, Flow::Stream, purpose))
}

impl Writer {
    pub fn held(engine: Engine, hold: Arc<OpenHold>, flow: Flow) -> Self {
        let lanes = match flow {
            Flow::Shared => [engine.0.shared_data.clone(), engine.0.shared_tree.clone()],
            Flow::Stream => own_lanes(Purpose::Client),
        };
        Self::new(engine, Some(hold), lanes)
    }

    pub fn upkeep(engine: Engine) -> Self {
        Self::new(engine, None, own_lanes(Purpose::Upkeep))
    }

    fn new(engine: Engine, hold: Option<Arc<OpenHold>>, lanes: [Arc<Lane>; 2]) -> Self {
        let state = State { lanes: lanes.map(|lane| (lane, VecDeque::new())), recent: Default::default() };
        Self { engine, hold, state: Mutex::new(state) }
    }

    /// Stored blocks that the verdict in force spares, as of the moment when the hold takes them.
    async fn find_stored(&self, fingerprints: &[Fingerprint]) -> Vec<Option<Address>> {
        for _ in 0..LOOK_UPS {
            let view = self.engine.view();
            let found = self.engine.find_duplicates(&view, fingerprints).await;
            let keep = |marks: &mut crate::Marks| {
                let stands =
                    self.engine.0.control.state().collection.verdict == view.state.collection.verdict;
                found.iter().flatten().filter(|_| stands).for_each(|address| _ = marks.insert(address));
                stands
            };
            if self.hold.as_ref().is_none_or(|hold| hold.record(keep)) {
                return found;
            }
        }
        vec![None; fingerprints.len()]
    }

    fn name(&self, blocks: Vec<Block>) -> Vec<Address> {
        let (mut state, epoch) = (self.state.lock(), self.engine.0.control.state().collection.epoch);
        blocks.into_iter().map(|block| state.add(&self.engine, epoch, block)).collect()
    }

    /// Waits for the oldest runs until `left` remain in each lane. A run that failed stays, so that every
    /// later call fails too.
    async fn wait_until(&self, left: usize) -> Result<()> {
        for lane in 0..2 {
            let oldest = || {
                let runs = &self.state.lock().lanes[lane].1;
                runs.front().filter(|_| runs.len() > left).cloned()
            };
            while let Some((run, mut outcome)) = oldest() {
                let ended = outcome.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
                ended.unwrap_or_else(|| Err(Error::stopping()))?;
                self.state.lock().lanes[lane].1.pop_front_if(|(front, _)| *front == run);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl BlockWriter for Writer {
    fn share_object(&self, object: u128) {
        self.state.lock().lanes[0].0.share_load(self.engine.load_of(object));
    }

    async fn find(&self, fingerprints: &[Fingerprint]) -> Result<Vec<Option<Address>>> {
        let mut found = self.find_stored(fingerprints).await;
        let state = self.state.lock();
        state.lanes[0].0.note_duplicates(&self.engine, &found);
        for (address, fingerprint) in found.iter_mut().zip(fingerprints) {
            *address = state.recall(fingerprint).or(*address);
        }
        Ok(found)
    }

    async fn put(&self, blocks: Vec<Block>) -> Result<Vec<Address>> {
        let addresses = match &self.hold {
            Some(hold) => hold.record(|marks| {
                let addresses = self.name(blocks);
                marks.insert_all(&addresses);
                addresses
            }),
            None => self.name(blocks),
        };
        self.wait_until(RUNS_AHEAD + 1).await.map(|()| addresses)
    }

    async fn commit(&self) -> Result<()> {
        for (lane, runs) in &self.state.lock().lanes {
            runs.back().into_iter().for_each(|(run, _)| lane.want(&self.engine, *run));
        }
        self.wait_until(0).await
    }
}
