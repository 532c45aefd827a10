//! Why a key cannot be used or changed.

use serde::{Deserialize, Serialize};

use super::AccountKey;
use crate::{Error, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum KeyFault {
    #[error(
        "this node lacks the cluster's master key, {0:016x}; give it with --master-key-file or \
         ONEFOLD_MASTER_KEY, or run `nodectl secrets import`"
    )]
    NoMasterKey(u64),
    #[error("this node's file of master keys cannot be read")]
    NoKeyGiven,
    #[error("the cluster has lost the key of this object; `nodectl secrets import` restores it")]
    Lost,
    #[error("the account has no key of this name")]
    Unknown,
    #[error("the account already has a key of this name, and a destroyed key keeps its name")]
    NameTaken,
    #[error("a key's name is 1 to 256 characters of printable ASCII, without spaces")]
    BadName,
    #[error("the account has 1,000 named keys, which is as many as it may")]
    TooManyNames,
    #[error("the cluster has 64 data keys, which is as many as it may")]
    TooManyDataKeys,
    #[error("the key is disabled")]
    Disabled,
    #[error("the key has been destroyed")]
    Destroyed,
    #[error("the object is encrypted with a key of the client's, which the request must give")]
    CustomerKeyNeeded,
    #[error("the key is not the one that the object is encrypted with")]
    CustomerKeyWrong,
    #[error("the request gives a key, but the object is not encrypted with a key of the client's")]
    CustomerKeyNeedless,
    #[error("the request names another encryption than its upload was created with")]
    NotAsCreated,
    #[error("the bucket began to encrypt, or to use a new data key, during the request; try again")]
    Outdated,
    /// An owner's answer to conditions that must be sent again, with their tags hidden by this key.
    #[error("the object keeps changing keys; try again")]
    HiddenBy(AccountKey),
}

impl From<KeyFault> for Error {
    fn from(fault: KeyFault) -> Self {
        Refusal::from(fault).into()
    }
}
