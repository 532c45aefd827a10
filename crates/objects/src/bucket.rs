//! A bucket and its settings.

use onefold_block::record::Record;
use serde::{Deserialize, Serialize};

use crate::{AccountId, LockMode, Timestamp};

/// Never reused, so a bucket inherits nothing from an earlier one of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BucketId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    pub id: BucketId,
    pub name: String,
    pub owner: AccountId,
    pub created: Timestamp,
    /// The region that its creator named, or empty. It places nothing.
    pub region: String,
    pub versioning: Versioning,
    pub object_lock: bool,
    pub default_retention: Option<DefaultRetention>,
}

impl Record for Bucket {
    const NAME: &'static str = "a bucket";
    const VERSION: u8 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Versioning {
    /// Never enabled: each key has at most its null version.
    Off,
    Enabled,
    Suspended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DefaultRetention {
    Days(LockMode, u32),
    Years(LockMode, u32),
}
