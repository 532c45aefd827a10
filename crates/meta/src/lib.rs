//! An ordered, linearizable map on a block store: the OML and the OMT.
//!
//! A [`Transaction`] commits to a log (the OML), whose net effect is kept in memory. A merge in the background
//! moves that into a B+ tree of immutable blocks (the OMT). A [`Snapshot`] reads the one over the other.
//! Each key range is one [`Map`]. [`Maps`] opens them, and cuts and combines the trees of sealed ones.

mod change;
mod cursor;
mod locks;
mod log;
mod map;
mod maps;
mod memtable;
mod snapshot;
#[cfg(test)]
mod tests;
mod transaction;
mod tree;
mod value;

pub use cursor::Cursor;
pub use map::{Map, Stats};
pub use maps::{Config, Maps};
pub use snapshot::Snapshot;
pub use transaction::Transaction;
pub use tree::{Gap, Pruned};
pub use value::{Tally, Value};
