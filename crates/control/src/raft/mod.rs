//! openraft, fitted to a node: its log in the register, its messages on the link, its dice from `Env`.

mod machine;
mod network;
mod runtime;
mod saved;
mod store;

use std::collections::BTreeSet;
use std::sync::Arc;

use onefold_block::{Error, Result};
use onefold_env::Random;
use openraft::{Config, Membership, SnapshotPolicy};

pub(crate) use self::machine::Machine;
pub(crate) use self::network::answer;
pub(crate) use self::saved::Saved;
pub(crate) use self::store::Store;
use crate::link::Link;
use crate::roster::{Command, Refusal};
use crate::{State, Voter};

/// The state that a command made.
pub(crate) type Outcome = Result<Arc<State>, Refusal>;

openraft::declare_raft_types!(
    pub(crate) Types: D = Command, R = Outcome, NodeId = Voter, Node = (), AsyncRuntime = runtime::Runtime
);

pub(crate) type Raft = openraft::Raft<Types, Machine>;

/// A follower stands for election after the longest timeout and a random one: 1.5 to 2 s of silence.
fn config() -> Config {
    Config {
        heartbeat_interval: 200,
        election_timeout_min: 500,
        election_timeout_max: 1000,
        enable_pre_vote: Some(true),
        install_snapshot_timeout: 5000,
        // The whole log is written with every entry.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(8),
        max_in_snapshot_log_to_keep: 8,
        purge_batch_size: 1,
        backoff: Some("100ms 200ms ...400ms".into()),
        api_channel_size: Some(1024),
        ..Config::default()
    }
}

pub(crate) fn unavailable(why: impl ToString) -> Error {
    Error::Unavailable(why.to_string())
}

fn alone(voter: Voter) -> Membership<Voter, ()> {
    Membership::new_with_defaults(vec![BTreeSet::from([voter])], [])
}

/// Unless it `founds` the cluster, it does nothing until a leader asks it to learn and then to vote.
pub(crate) async fn start(
    voter: Voter,
    founds: bool,
    store: Store,
    link: Arc<Link>,
    random: Random,
) -> Result<Raft> {
    let machine = Machine::new(store.clone(), link.clone());
    let starting = async {
        let raft = Raft::new(voter, Arc::new(config()), network::Network(link), store, machine).await;
        let raft = raft.map_err(unavailable)?;
        if founds && !raft.is_initialized().await.map_err(unavailable)? {
            raft.initialize(alone(voter)).await.map_err(unavailable)?;
        }
        Ok(raft)
    };
    runtime::RANDOM.scope(random, starting).await
}
