//! openraft's own tests of a log store and state machine.

use std::sync::Arc;

use onefold_block::{ClusterId, DiskId, NodeId};
use onefold_disk::Label;
use onefold_disk::fs::{FaultyDisk, Power};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tokio_util::sync::CancellationToken;

use super::world::{Port, open_disk};
use crate::link::Link;
use crate::raft::{Machine, Saved, Store, Types};
use crate::{Register, Voter};

impl From<u64> for Voter {
    fn from(seat: u64) -> Self {
        Self { node: NodeId(0), seat }
    }
}

struct Builder;

impl StoreBuilder<Types, Store, Machine> for Builder {
    async fn build(&self) -> Result<((), Store, Machine), StorageError<Types>> {
        let label = Label { cluster: ClusterId(1), node: NodeId(1), disk: DiskId(1), salt: 1 };
        let disk = open_disk(&FaultyDisk::default(), &Power::default(), label);
        let register = Register::open(vec![disk], &[]).await.unwrap();
        let store = Store::new(
            register,
            Saved::default(),
            tokio::sync::watch::channel(Default::default()).1,
            CancellationToken::new(),
        );
        Ok((
            (),
            store.clone(),
            Machine::new(store, Arc::new(Link::new(String::new(), Arc::new(Port::default())))),
        ))
    }
}

#[tokio::test(start_paused = true)]
async fn the_register_passes_the_storage_suite() {
    Suite::test_all(Builder).await.unwrap();
}
