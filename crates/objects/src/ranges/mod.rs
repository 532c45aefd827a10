//! Key ranges across access nodes: holding them, reshaping them by load, and getting calls to their owners.
//!
//! The control state's table says who owns what. It is only ever a hint to a caller: an owner answers after
//! its log's disks have confirmed it, so one that has been deposed answers nothing.

mod balancer;
mod call;
mod canvass;
mod held;
mod keeper;
mod load;
mod plan;
mod reshape;
mod router;
mod timekeeper;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use onefold_block::{Messenger, NodeId, Peer};
use onefold_control::{Control, State};
use onefold_env::Env;
use onefold_meta::Maps;
use tokio_util::sync::CancellationToken;

pub use call::{Call, Miss};
pub use held::{Held, Holdings};
pub use plan::Balance;
#[cfg(test)]
pub use reshape::Order;
pub use router::{PATIENCE, unavailable};
pub use timekeeper::Timekeeper;
pub use wire::{Inbox, Message};

use crate::catalog::Catalog;
use crate::keys::Vault;

/// What one node knows and holds.
pub struct Ranges {
    pub node: NodeId,
    pub control: Arc<dyn Control>,
    pub messenger: Arc<dyn Messenger>,
    pub is_available: Box<dyn Fn() -> bool + Send + Sync>,
    pub maps: Maps,
    pub holdings: Holdings,
    pub catalog: Catalog,
    pub vault: Vault,
    pub time: Arc<Timekeeper>,
    pub env: Env,
    pub forwarded: AtomicU64,
    /// The node is stopping, and takes no more ranges.
    pub leaving: AtomicBool,
    pub stop: CancellationToken,
}

impl Ranges {
    pub fn start(self: &Arc<Self>, balance: Balance) {
        self.spawn(self.clone().keep());
        self.spawn(self.clone().adopt());
        self.spawn(self.clone().balance(balance));
        self.spawn(self.clone().tend_catalog());
        self.spawn(self.clone().keep_time());
        self.spawn(self.clone().apply_lifecycles());
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }
}

/// The nodes that may own ranges now.
fn candidates(state: &State) -> impl Iterator<Item = NodeId> {
    state.nodes.keys().copied().filter(|&node| is_candidate(state, node))
}

fn is_candidate(state: &State, node: NodeId) -> bool {
    state.nodes.get(&node).is_some_and(|info| info.access && info.up)
}

fn peer(state: &State, node: NodeId) -> Option<Peer> {
    is_candidate(state, node).then(|| Peer { address: state.nodes[&node].address.clone(), node: Some(node) })
}
