//! One disk: its fragments, its copies of logs, and its index.
//!
//! A disk is a folder of append-only segment files. They are the truth; the index only says where things
//! are in them, and is rebuilt when it is behind or gone.

mod api;
mod appender;
mod floor;
mod fragments;
mod frame;
pub mod fs;
pub mod index;
mod label;
mod local;
mod logs;
mod marks;
mod orders;
mod payload;
mod reserve;
mod segments;
mod service;
mod slots;
#[cfg(test)]
mod tests;

pub use api::{Check, Disk, Fragment, FragmentHead, FragmentKey, LogId, LogTail, Purpose, Shape, Usage};
pub use floor::Floor;
pub use label::Label;
pub use local::{LocalDisk, Options, SegmentId, full_margin};
pub use payload::{PAGE, Payload, checksum};
