//! The replicated cluster state: nodes, disks, placement, and where each log is.

mod change;
mod local;
mod register;
mod state;

use std::sync::Arc;

use async_trait::async_trait;
use onefold_block::Result;

pub use change::{Change, Enrolment};
pub use local::LocalControl;
pub use register::{Register, RegisterError};
pub use state::{DiskInfo, LogState, NodeInfo, State, Upkeep};

#[async_trait]
pub trait Control: Send + Sync {
    /// The latest state that this node has heard of. It costs no call.
    fn state(&self) -> Arc<State>;

    /// Tells of each later state. Their numbers only rise.
    fn watch(&self) -> tokio::sync::watch::Receiver<Arc<State>>;

    /// A state that holds every change committed before the call.
    async fn current(&self) -> Result<Arc<State>>;

    /// Commits the change, and returns the state that it made.
    async fn change(&self, change: Change) -> Result<Arc<State>>;

    /// Whether this node should do the cluster's upkeep. Two may think so at once.
    fn leads(&self) -> bool;
}
