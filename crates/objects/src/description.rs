//! What a client says of an object besides its bytes, and the changes to that which a stored version takes.

use serde::{Deserialize, Serialize};

use crate::{Acl, Encryption, Governance, Grants, Refusal, Retention, Timestamp};

/// Names and values that are stored with an object and handed back as they came.
pub type Attributes = Vec<(String, String)>;

/// In order of name. No name comes twice.
pub type TagSet = Vec<(String, String)>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub attributes: Attributes,
    pub tags: TagSet,
    pub retention: Option<Retention>,
    /// `None` if no hold was ever placed or lifted.
    pub legal_hold: Option<bool>,
    pub acl: Acl,
    pub encryption: Option<Box<Encryption>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Amendment {
    Tags(TagSet),
    Retention(Option<Retention>, Governance),
    LegalHold(bool),
    Grants(Grants),
}

impl Amendment {
    /// Runs at the key's owner, under the key's lock.
    pub(crate) fn apply(&self, description: &mut Description, now: Timestamp) -> Result<(), Refusal> {
        match self {
            Self::Tags(tags) => description.tags.clone_from(tags),
            Self::Retention(retention, governance) => {
                description.check_retention(*retention, now, *governance)?;
                description.retention = *retention;
            }
            Self::LegalHold(on) => description.legal_hold = Some(*on),
            Self::Grants(grants) => description.acl.grants.clone_from(grants),
        }
        Ok(())
    }
}
