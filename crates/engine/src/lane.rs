//! Gathers blocks into runs.
//!
//! A lane has one open run, which is named when its first block comes. It is sealed when it is full, or
//! when a writer commits. A shared lane makes that writer wait while an earlier run is being written, so
//! that under load many small writes share a run and its syncs. A run takes no block in a later epoch than
//! its own, since a collection may have judged it by then.

use std::sync::Arc;

use onefold_block::{Address, Block, Epoch, Flow, Result, RunId};
use onefold_derrick::Class;
use onefold_disk::Purpose;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Engine;
use crate::placer::{Booking, Load};

pub(crate) const RUN_BYTES: usize = 8 << 20;
/// A shared run this long gains less from company than its writers lose by waiting.
const WORTH_A_SYNC: usize = 2 << 20;
/// Reading one block of a run reads its whole manifest.
const RUN_BLOCKS: usize = 512;

/// Tells how writing a run ended.
pub(crate) type Outcome = watch::Receiver<Option<Result<()>>>;

pub(crate) struct Lane {
    class: Class,
    flow: Flow,
    purpose: Purpose,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<OpenRun>,
    being_written: usize,
    /// Only if the lane has the data of just one object.
    load: Option<Load>,
}

struct OpenRun {
    id: RunId,
    /// Tree runs have none. They are short, and any group will do.
    booking: Option<Booking>,
    blocks: Vec<Block>,
    bytes: usize,
    /// A writer is waiting for it.
    wanted: bool,
    outcome: watch::Sender<Option<Result<()>>>,
}

impl Lane {
    pub fn new(class: Class, flow: Flow, purpose: Purpose) -> Arc<Self> {
        let is_for_one = class == Class::Data && flow == Flow::Stream && purpose == Purpose::Client;
        let state = State { load: is_for_one.then(Load::default), ..State::default() };
        Arc::new(Self { class, flow, purpose, state: Mutex::new(state) })
    }

    /// Its object has other writers too, which count into `shared`.
    pub fn share_load(&self, shared: Load) {
        if let Some(load) = &mut self.state.lock().load {
            *load = shared;
        }
    }

    /// Its object has these blocks too, which are stored already.
    pub fn note_duplicates(&self, engine: &Engine, addresses: &[Option<Address>]) {
        if let Some(load) = &self.state.lock().load {
            engine.count_duplicates(addresses, &mut load.lock());
        }
    }

    pub fn add(self: &Arc<Self>, engine: &Engine, epoch: Epoch, block: Block) -> (Address, Outcome) {
        let mut state = self.state.lock();
        if state.open.as_ref().is_some_and(|open| open.id.epoch() < epoch) {
            self.seal(engine, &mut state);
        }
        let State { open, load, .. } = &mut *state;
        let run = open.get_or_insert_with(|| self.open(engine, epoch, load.as_ref()));
        let address =
            Address { run: run.id, number: run.blocks.len() as u32, fingerprint: block.fingerprint };
        let outcome = run.outcome.subscribe();
        run.bytes += block.stored_len();
        run.blocks.push(block);
        if run.bytes >= RUN_BYTES || run.blocks.len() == RUN_BLOCKS {
            self.seal(engine, &mut state);
        }
        (address, outcome)
    }

    fn open(&self, engine: &Engine, epoch: Epoch, load: Option<&Load>) -> OpenRun {
        let booking = (self.class == Class::Data).then(|| engine.book(load));
        let position = booking.map_or_else(|| engine.0.env.random.u64(), |booking| booking.position);
        let serial = engine.next_serial(&engine.0.runs_named);
        let id = RunId::new(position, self.class == Class::Tree, epoch, serial);
        OpenRun {
            id,
            booking,
            blocks: Vec::new(),
            bytes: 0,
            wanted: false,
            outcome: watch::Sender::new(None),
        }
    }

    /// Has the run written soon, unless it is sealed already.
    pub fn want(self: &Arc<Self>, engine: &Engine, run: RunId) {
        let mut state = self.state.lock();
        if let Some(open) = state.open.as_mut().filter(|open| open.id == run) {
            open.wanted = true;
            self.seal_if_due(engine, &mut state);
        }
    }

    fn seal_if_due(self: &Arc<Self>, engine: &Engine, state: &mut State) {
        let is_alone = self.flow == Flow::Stream || state.being_written == 0;
        if state.open.as_ref().is_some_and(|open| open.wanted && (is_alone || open.bytes >= WORTH_A_SYNC)) {
            self.seal(engine, state);
        }
    }

    fn seal(self: &Arc<Self>, engine: &Engine, state: &mut State) {
        let Some(OpenRun { id, booking, blocks, bytes, outcome, .. }) = state.open.take() else { return };
        let choice = booking.map(|booking| engine.place(booking, state.load.as_ref(), bytes as u64));
        state.being_written += 1;
        let (lane, engine) = (self.clone(), engine.clone());
        tokio::spawn(async move {
            let written = engine.write_run(id, lane.class, lane.purpose, blocks, choice.unwrap_or_default());
            outcome.send_replace(Some(written.await));
            let mut state = lane.state.lock();
            state.being_written -= 1;
            lane.seal_if_due(&engine, &mut state);
        });
    }
}
