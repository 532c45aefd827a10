//! Bytes to blocks and back: chunking, compression and encryption. Pure CPU.

mod chunker;
mod cipher;
mod codec;
mod secret;

pub use chunker::{MAX_CHUNK, MIN_CHUNK, cut};
pub use cipher::{Cipher, is_sealed};
pub use codec::{Plain, check, unpack};
pub use secret::{Secret, Wrapped};
