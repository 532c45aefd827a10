//! What orders the versions of a key, and names them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::etag::from_hex;

/// The generation of the log that took the version, then a count within it. Generations rise through the whole
/// cluster, so a later version of a key has a higher rank than any before it, with no clock and no read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub(crate) generation: u64,
    pub(crate) count: u64,
}

impl Rank {
    /// Of the one version that a key has in a bucket that never had versioning. It is the oldest.
    pub const UNVERSIONED: Self = Self { generation: 0, count: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VersionId {
    /// Written while versioning was not enabled. A key has at most one.
    Null,
    Ranked(Rank),
}

impl VersionId {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        if text == "null" {
            return Some(Self::Null);
        }
        let both = u128::from_be_bytes(from_hex(text)?);
        let rank = Rank { generation: (both >> 64) as u64, count: both as u64 };
        (rank.generation > 0).then_some(Self::Ranked(rank))
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Ranked(Rank { generation, count }) => write!(f, "{generation:016x}{count:016x}"),
        }
    }
}
