//! The erasure-coded, deduplicating block store.
//!
//! The engine keeps no state of its own but caches. It reaches disks and index shards through a [`Fleet`],
//! and learns the map from [`onefold_control::Control`], so every process can run one.

mod allowance;
pub mod coding;
mod dedup;
mod engine;
mod fleet;
mod garbage;
mod health;
mod irregular;
mod lane;
mod layout;
mod log;
mod manifest;
mod mend;
mod need;
mod placer;
mod read;
mod rebuild;
mod repair;
mod room;
mod survey;
mod write;
mod writer;

pub use dedup::LocalShard;
pub use engine::{Config, Counters, Engine};
pub use fleet::Fleet;
pub use garbage::{Census, Checked, Expansion, Marks, Span, Swept};
pub use health::{Health, Report};
pub use onefold_block::Shard;
pub use room::{Fullness, Leeway};
pub use survey::{Margin, Pass, Tally};
