//! How an operation keeps the blocks that it knows of from being collected.
//!
//! Every address that leaves the map goes into a hold, and every update that brings one in names the epoch
//! that its hold may claim. Owners refuse an epoch that is closing.

use std::fmt;
use std::sync::Arc;

use onefold_block::{Address, Epoch, Error, Hold};
use tokio::time::timeout;

use crate::ranges::{PATIENCE, Ranges, unavailable};
use crate::{Objects, Result};

/// A look-up is repeated if a census comes during it, which happens once a cycle.
const LOOK_UPS: usize = 4;

/// The hold on a value's content. There is none if that has no addresses, or while it is on the wire.
#[derive(Clone, Default)]
pub(crate) struct Kept(pub Option<Arc<dyn Hold>>);

impl fmt::Debug for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Kept")
    }
}

/// It is no part of the value.
impl PartialEq for Kept {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Kept {}

impl Objects {
    /// Something from the map, and a hold on the trees that `roots` finds in it.
    pub(crate) async fn look_up_held<T, F: Future<Output = Result<T>>>(
        &self,
        look_up: impl Fn() -> F,
        roots: impl Fn(&T) -> Vec<Address>,
    ) -> Result<(T, Arc<dyn Hold>)> {
        for _ in 0..LOOK_UPS {
            let hold = self.contents.hold();
            let found = look_up().await?;
            if hold.keep(&roots(&found)) {
                return Ok((found, hold));
            }
        }
        Err(unavailable("garbage collections keep overtaking the request").into())
    }
}

impl Ranges {
    /// Returns once updates may claim `epoch`.
    pub(crate) async fn until_open(&self, epoch: Epoch) -> Result<()> {
        let mut states = self.control.watch();
        let opened = timeout(PATIENCE, states.wait_for(|state| state.collection.open >= epoch)).await;
        let opened = opened.is_ok_and(|state| state.is_ok());
        Ok(opened.then_some(()).ok_or_else(|| unavailable("garbage collection is holding up writes"))?)
    }

    /// Blocks that are missing under a void hold were collected, which is no damage.
    pub(crate) async fn excuse(&self, error: Error, hold: &dyn Hold) -> Error {
        match error {
            Error::Damaged(_) => {
                self.control.current().await.and_then(|_| hold.claim()).err().unwrap_or(error)
            }
            error => error,
        }
    }

    /// Deletes still need the log and the disks' reserve, so new data is refused before it takes either.
    pub(crate) fn require_room(&self) -> Result<()> {
        if self.control.state().full.is_empty() { Ok(()) } else { Err(Error::Full.into()) }
    }
}
