//! The vocabulary of the store: blocks, their addresses, logs, and the traits of a store that holds them.

mod block;
mod buffer;
mod error;
mod ids;
mod log;
mod memory;
mod peer;
pub mod record;
mod sha_lanes;
mod shard;
mod store;
mod thaw;

pub use block::{Block, CodecId, Content, Domain, Kind};
pub use buffer::{ALIGN, Buffer};
pub use error::{Error, Result};
pub use ids::{
    Address, ClusterId, DiskId, DomainId, Epoch, Fingerprint, Generation, NodeId, OwnerId, RunId, Serial,
};
pub use log::{Log, LogStore, RecordNumber, Recovered, Sealed, Tenure};
pub use memory::MemoryStore;
pub use peer::{CallError, Handler, Messenger, Peer, Topic};
pub use shard::Shard;
pub use store::{BlockStore, BlockWriter, Flow, Hold};
pub use thaw::edit_in_place;
