//! The seam between the node that takes a request and the owner of its key.
//!
//! All that crosses it is a [`Call`] and its answer: small, serializable values. Data never does, except a
//! root small enough to ride in the log.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Held;
use crate::{Error, Refusal};

pub trait Call: Serialize + DeserializeOwned + Send + Sync {
    type Answer: Serialize + DeserializeOwned + Send;

    /// Whether it may be sent again when its outcome is unknown.
    const REPEATABLE: bool;
    /// Whether its place is a family. Such calls are a range's load, and tell where to split it.
    const IN_FAMILY: bool = false;

    /// A key of the map, whose owner serves the call.
    fn place(&self) -> Bytes;

    /// `named` is the generation of the log that a remote caller addressed.
    fn serve(
        &self,
        held: &Held,
        named: Option<u64>,
    ) -> impl Future<Output = Result<Self::Answer, Miss>> + Send;
}

/// Why a call has no answer.
#[derive(Debug, Serialize, Deserialize)]
pub enum Miss {
    /// Nothing happened. This owner or another may serve the call soon.
    NotNow(onefold_block::Error),
    /// Nothing happened. The caller must check its request against this version of the catalog.
    Stale(u64),
    Failed(Error),
    /// Nothing happened. The update carries addresses, and must claim this epoch.
    Closing(onefold_block::Epoch),
}

/// For a failure before anything was written. That of a commit is [`Miss::Failed`].
impl From<onefold_block::Error> for Miss {
    fn from(error: onefold_block::Error) -> Self {
        use onefold_block::Error::{Damaged, Deposed, Full, Unavailable};
        match error {
            Unavailable(_) | Deposed => Self::NotNow(error),
            Full | Damaged(_) => Self::Failed(error.into()),
        }
    }
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            Error::Refused(_) => Self::Failed(error),
        }
    }
}

impl From<Refusal> for Miss {
    fn from(refusal: Refusal) -> Self {
        Self::Failed(refusal.into())
    }
}

impl From<Miss> for Error {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::NotNow(error) => error.into(),
            Miss::Stale(_) => super::unavailable("accounts and buckets keep changing").into(),
            Miss::Closing(_) => super::unavailable("garbage collection is holding up writes").into(),
            Miss::Failed(error) => error,
        }
    }
}
