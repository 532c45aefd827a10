//! What this process's operations hold, and the census that reports it.
//!
//! An operation learns an address and records it under its hold's lock, and a census takes that lock only
//! after the process knows the new epoch and verdict. So an address is either reported, or was chosen under
//! that verdict.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use onefold_block::{Address, BlockWriter, Epoch, Error, Flow, Hold, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Marks;
use crate::Engine;
use crate::writer::Writer;

#[derive(Default)]
pub(crate) struct Holds(Mutex<BTreeMap<u64, Arc<Slot>>>);

struct Slot {
    /// The open epoch at its start.
    began: Epoch,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// A census has been here.
    counted: bool,
    trees: Vec<Address>,
    blocks: Marks,
}

pub(crate) struct OpenHold {
    engine: Engine,
    number: u64,
    slot: Arc<Slot>,
}

/// What the valid holds of one process keep.
#[derive(Default, Serialize, Deserialize)]
pub struct Census {
    pub incarnation: u32,
    /// Committed blocks that are kept with all beneath them.
    pub trees: Vec<Address>,
    /// Blocks that writers were given. They may not be written yet, and their children are kept too.
    pub blocks: Marks,
}

impl Engine {
    pub(crate) fn open_hold(&self) -> OpenHold {
        let number = self.0.counters.client_calls.fetch_add(1, Relaxed);
        let slot = Arc::new(Slot { began: self.0.control.state().collection.open, kept: Mutex::default() });
        self.0.holds.0.lock().insert(number, slot.clone());
        OpenHold { engine: self.clone(), number, slot }
    }

    /// Waits until this process knows of `epoch`.
    pub async fn census(&self, epoch: Epoch) -> Result<Census> {
        let state = self.0.control.reach(epoch).await?;
        let mut census = Census { incarnation: self.0.incarnation, ..Census::default() };
        let slots: Vec<Arc<Slot>> = self.0.holds.0.lock().values().cloned().collect();
        // What a void hold names may be gone already.
        for slot in slots.iter().filter(|slot| state.collection.honours(self.0.incarnation, slot.began)) {
            let mut kept = slot.kept.lock();
            kept.counted = true;
            census.trees.extend(&kept.trees);
            census.blocks.merge(&kept.blocks);
        }
        Ok(census)
    }
}

impl OpenHold {
    /// Runs `learn` with no census in between, and lets it record the blocks that it has chosen.
    pub fn record<T>(&self, learn: impl FnOnce(&mut Marks) -> T) -> T {
        self.engine.0.counters.client_calls.fetch_add(1, Relaxed);
        learn(&mut self.slot.kept.lock().blocks)
    }
}

impl Hold for OpenHold {
    fn writer(self: Arc<Self>, flow: Flow) -> Box<dyn BlockWriter> {
        Box::new(Writer::held(self.engine.clone(), self, flow))
    }

    fn keep(&self, roots: &[Address]) -> bool {
        let mut kept = self.slot.kept.lock();
        if !kept.counted {
            kept.trees.extend(roots);
        }
        !kept.counted
    }

    fn claim(&self) -> Result<Epoch> {
        let collection = &self.engine.0.control.state().collection;
        match collection.honours(self.engine.0.incarnation, self.slot.began) {
            true => Ok(collection.open),
            false => Err(Error::Unavailable("garbage was collected while this node was out of reach".into())),
        }
    }
}

impl Drop for OpenHold {
    fn drop(&mut self) {
        self.engine.0.holds.0.lock().remove(&self.number);
    }
}
