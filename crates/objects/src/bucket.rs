//! A bucket and its settings.

use onefold_block::record::Record;
use serde::{Deserialize, Serialize};

use crate::{
    Access, AccountId, CorsRule, DefaultEncryption, DefaultRetention, Lifecycle, Ownership, Refusal, TagSet,
    Timestamp,
};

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
    pub cors: Vec<CorsRule>,
    pub versioning: Versioning,
    pub object_lock: bool,
    pub default_retention: Option<DefaultRetention>,
    pub access: Access,
    /// The most logical bytes that it may hold.
    pub quota: Option<u64>,
    pub lifecycle: Lifecycle,
    pub tags: TagSet,
    pub encryption: Option<DefaultEncryption>,
}

impl Record for Bucket {
    const NAME: &'static str = "a bucket";
    const VERSION: u8 = 1;
}

/// What a key's owner needs of a bucket. It goes with every request, so it holds none of the long settings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub id: BucketId,
    pub owner: AccountId,
    pub versioning: Versioning,
    pub object_lock: bool,
    pub default_retention: Option<DefaultRetention>,
    pub ownership: Option<Ownership>,
    /// Whether the request may replace no version.
    pub only_adds: bool,
}

impl Bucket {
    pub fn set_versioning(&mut self, versioning: Versioning) -> Result<(), Refusal> {
        if self.object_lock && versioning != Versioning::Enabled {
            return Err(Refusal::LockNeedsVersioning);
        }
        self.versioning = versioning;
        Ok(())
    }

    /// There is no way back. The default binds only versions that are written from now on.
    pub fn enable_lock(&mut self, default: Option<DefaultRetention>) -> Result<(), Refusal> {
        if self.versioning != Versioning::Enabled {
            return Err(Refusal::LockNeedsVersioning);
        }
        (self.object_lock, self.default_retention) = (true, default);
        Ok(())
    }

    pub(crate) fn terms(&self) -> Terms {
        let Self { id, owner, versioning, object_lock, default_retention, .. } = *self;
        Terms {
            id,
            owner,
            versioning,
            object_lock,
            default_retention,
            ownership: self.access.ownership,
            only_adds: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Versioning {
    /// Never enabled: each key has at most its null version.
    Off,
    Enabled,
    Suspended,
}
