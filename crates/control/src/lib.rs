//! The replicated cluster state: nodes, disks, placement, and where each log is.

mod canvass;
mod change;
mod cluster;
mod cohort;
mod collection;
mod enrol;
mod era;
mod follow;
mod found;
mod lead;
mod link;
mod loss;
mod map;
mod message;
mod plan;
mod racks;
mod raft;
mod ranges;
mod recall;
mod register;
mod removal;
mod roster;
mod scrub;
mod seat;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod upkeep;
mod voters;

use std::sync::Arc;

use async_trait::async_trait;
use onefold_block::{Epoch, Error, Result};

pub use change::{Change, Enrolment};
pub use cluster::{Cluster, Settings};
pub use cohort::Cohorts;
pub use collection::{Collection, Cycle, Outcome, Phase, Progress, Step, Verdict};
pub use found::JoinError;
pub use loss::{Acceptance, Loss, Losses, MOST_SPOILT};
pub use map::{Course, Map};
pub use racks::RackSet;
pub use ranges::{Claim, Range, RangeChange, Ranges};
pub use recall::Recollection;
pub use register::{Register, RegisterError};
pub use removal::{Alteration, Objection};
pub use roster::Member;
pub use scrub::{Pass, Scrub, ScrubStep};
pub use state::{Added, DiskInfo, LogState, NodeInfo, State};
pub use upkeep::{Repair, Residue, Survey, Upkeep};
pub use voters::Voter;

#[async_trait]
pub trait Control: Send + Sync {
    /// The latest state that this node has heard of. It costs no call.
    fn state(&self) -> Arc<State>;

    /// Tells of each later state. Their numbers only rise.
    fn watch(&self) -> tokio::sync::watch::Receiver<Arc<State>>;

    /// A state that holds every change committed before the call.
    async fn current(&self) -> Result<Arc<State>>;

    /// Commits the change, and returns the state that it made. It is applied at most once, but after
    /// `Unavailable` it may have been, or may yet be.
    async fn change(&self, change: Change) -> Result<Arc<State>>;

    /// Waits until this node knows of `epoch`.
    async fn reach(&self, epoch: Epoch) -> Result<Arc<State>> {
        first_state(self.watch(), |state| state.collection.epoch >= epoch).await
    }

    /// Waits until this node knows of the state with this number.
    async fn hear_of(&self, number: u64) -> Result<Arc<State>> {
        first_state(self.watch(), |state| state.number >= number).await
    }

    /// Whether this node should do the cluster's upkeep. Two may think so at once.
    fn leads(&self) -> bool;
}

async fn first_state(
    mut states: tokio::sync::watch::Receiver<Arc<State>>,
    condition: impl FnMut(&Arc<State>) -> bool,
) -> Result<Arc<State>> {
    let state = states.wait_for(condition).await;
    state.map(|state| state.clone()).map_err(|_| Error::Unavailable("the node has stopped".into()))
}
