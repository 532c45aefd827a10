//! Bytes to blocks and back: chunking and compression. Pure CPU.

mod chunker;
mod codec;

pub use chunker::{MAX_CHUNK, MIN_CHUNK, cut};
pub use codec::{Plain, unpack};
