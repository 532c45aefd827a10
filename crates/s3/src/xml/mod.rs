//! XML in both directions. A user's text is text in either, whatever characters it holds.

mod read;
mod write;

pub use read::parse;
pub use write::{Encoding, Xml};
