//! The walks over the whole store: garbage collection, repair, scrub, `usage`, `verify` and `accept-loss`.
//!
//! One node leads each walk and keeps its marks. It hands the reading and writing to the others as short
//! [`Task`]s, any of which may be repeated or come late. The `node` crate tests all this on whole clusters.

mod accept;
mod collector;
mod crew;
mod cycle;
mod instructions;
mod jobs;
mod mark;
mod repair;
mod replan;
mod schedule;
mod scrub;
mod sweep;
mod task;
mod usage;
mod verify;
mod work;

pub use accept::Accepted;
pub use collector::{Collector, Pace, Parts};
pub use jobs::{Finding, Inquiry, Job, Ticket};
pub use task::Task;
pub use usage::Usage;
pub use verify::Verification;

fn unavailable(why: impl ToString) -> onefold_block::Error {
    onefold_block::Error::Unavailable(why.to_string())
}
