//! The OML: committing changes to the log, and merging them out of it.
//!
//! One task owns the log and everything derived from it. Callers send it requests through a [`Session`], and
//! read the snapshots that it publishes there.

mod driver;
mod ledger;
mod merger;
mod owner;
mod rounds;
mod session;

pub use owner::{Latest, Owner};
pub use session::Session;
