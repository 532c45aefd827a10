//! One change to a key or to a range of keys: the unit of the log, of the memtable and of a merge.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Block, Content};
use serde::{Deserialize, Serialize};

use crate::{Tally, Value};

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    pub key: Bytes,
    pub effect: Effect,
    /// The tally of the older entries that this change hides, once somebody has asked. What lies beneath a
    /// memtable may be merged but never changes, so the answer stays true.
    #[serde(skip)]
    pub hidden: OnceLock<Tally>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Effect {
    Put(Value),
    Delete,
    /// Deletes from the change's key up to this greater one, which stays.
    DeleteUntil(Bytes),
}

/// A record of the log: the changes of whole transactions, in the order in which they apply.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch(pub Vec<Arc<Change>>);

impl Record for Batch {
    const NAME: &'static str = "a metadata log record";
    const VERSION: u8 = 1;
}

impl Change {
    pub fn new(key: Bytes, effect: Effect) -> Arc<Self> {
        Arc::new(Self { key, effect, hidden: OnceLock::new() })
    }

    /// Whether every key that it changes is less than `key`.
    pub fn is_before(&self, key: &[u8]) -> bool {
        match self.until() {
            Some(until) => until <= key,
            None => *self.key < *key,
        }
    }

    /// The least key that is greater than every key it changes.
    pub fn end(&self) -> Bytes {
        match &self.effect {
            Effect::DeleteUntil(until) => until.clone(),
            _ => [&self.key[..], &[0]].concat().into(),
        }
    }

    pub fn until(&self) -> Option<&[u8]> {
        match &self.effect {
            Effect::DeleteUntil(until) => Some(until),
            _ => None,
        }
    }

    pub fn value(&self) -> Option<&Value> {
        match &self.effect {
            Effect::Put(value) => Some(value),
            _ => None,
        }
    }

    pub fn carried(&self) -> Option<&Block> {
        match &self.value()?.content {
            Content::Carried(block) => Some(block),
            _ => None,
        }
    }

    /// About what it takes in a memtable, which is more than it takes in a record.
    pub fn weight(&self) -> usize {
        const CHANGE: usize = 256;
        const BLOCK: usize = 160;
        let payload = match &self.effect {
            Effect::Put(value) => value.bytes.len(),
            Effect::Delete => 0,
            Effect::DeleteUntil(until) => until.len(),
        };
        CHANGE + self.key.len() + payload + self.carried().map_or(0, |block| BLOCK + block.stored_len())
    }
}
