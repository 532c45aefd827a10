//! Conditions on a key's current object, which the key's owner checks under its lock.

use serde::{Deserialize, Serialize};

use crate::{ETag, Governance, Refusal, VersionId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tags {
    Any,
    OneOf(Vec<ETag>),
}

impl Tags {
    pub fn contains(&self, etag: ETag) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(tags) => tags.contains(&etag),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    pub if_match: Option<Tags>,
    pub if_none_match: Option<Tags>,
}

/// A request to delete.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Removal {
    /// The version to remove for good. Without one, a bucket that has versioning gets a delete marker.
    pub version: Option<VersionId>,
    pub conditions: Conditions,
    pub governance: Governance,
}

impl From<Conditions> for Removal {
    fn from(conditions: Conditions) -> Self {
        Self { conditions, ..Self::default() }
    }
}

impl Conditions {
    pub(crate) fn is_empty(&self) -> bool {
        self.if_match.is_none() && self.if_none_match.is_none()
    }

    pub(crate) fn check(&self, current: Option<ETag>) -> Result<(), Refusal> {
        let Some(etag) = current else {
            return if self.if_match.is_some() { Err(Refusal::NoSuchKey) } else { Ok(()) };
        };
        self.check_comparable(etag)?;
        let holds = self.if_match.as_ref().is_none_or(|tags| tags.contains(etag))
            && self.if_none_match.as_ref().is_none_or(|tags| !tags.contains(etag));
        if holds { Ok(()) } else { Err(Refusal::PreconditionFailed) }
    }
}
