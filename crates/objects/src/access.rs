//! Who may use a bucket or a version, as it is stored. What that allows a request is for its [`Permit`] to say.
//!
//! [`Permit`]: crate::Permit

use onefold_policy::Policy;
use serde::{Deserialize, Serialize};

use crate::{AccountId, Refusal};

/// A bucket's settings. The default is private.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub policy: Option<Policy>,
    pub grants: Grants,
    /// Without it, a writer owns what it writes.
    pub ownership: Option<Ownership>,
    pub block: Option<PublicAccessBlock>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    ObjectWriter,
    /// The bucket's owner owns what grants it full control.
    BucketOwnerPreferred,
    /// The bucket's owner owns everything, and no grant counts.
    BucketOwnerEnforced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicAccessBlock {
    pub block_acls: bool,
    pub ignore_acls: bool,
    pub block_policy: bool,
    pub restrict_buckets: bool,
}

/// A version's owner and grants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl {
    /// `None` for the bucket's owner.
    pub owner: Option<AccountId>,
    pub grants: Grants,
}

/// `None` stands for the owner's full control and nothing else.
pub type Grants = Option<Vec<Grant>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub grantee: Grantee,
    pub permission: Permission,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grantee {
    Account(AccountId),
    AnyAccount,
    Everyone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Permission {
    Read,
    Write,
    ReadAcl,
    WriteAcl,
    FullControl,
}

impl Access {
    pub fn has_acls(&self) -> bool {
        self.ownership != Some(Ownership::BucketOwnerEnforced)
    }

    /// Whether the bucket or one of its versions may be given an ACL.
    pub fn take_acl(&self, is_public: bool) -> Result<(), Refusal> {
        match self.has_acls() {
            false => Err(Refusal::AclsDisabled),
            true if is_public && self.blocks().block_acls => Err(Refusal::PublicAccessBlocked),
            true => Ok(()),
        }
    }

    /// ACLs are not turned off while the bucket's own lets another account in.
    pub fn set_ownership(&mut self, owner: AccountId, ownership: Option<Ownership>) -> Result<(), Refusal> {
        if ownership == Some(Ownership::BucketOwnerEnforced) {
            if self.grants.iter().flatten().any(|grant| grant.grantee != Grantee::Account(owner)) {
                return Err(Refusal::AclInUse);
            }
            self.grants = None;
        }
        self.ownership = ownership;
        Ok(())
    }

    pub fn blocks(&self) -> PublicAccessBlock {
        self.block.unwrap_or_default()
    }
}

impl Grant {
    pub fn full_control(account: AccountId) -> Self {
        Self { grantee: Grantee::Account(account), permission: Permission::FullControl }
    }

    pub fn is_public(&self) -> bool {
        !matches!(self.grantee, Grantee::Account(_))
    }
}

impl Acl {
    /// Hands a new version to the bucket's owner if the bucket says so.
    pub fn settle(&mut self, bucket_owner: AccountId, ownership: Option<Ownership>) {
        let Some(writer) = self.owner else { return };
        match (ownership, &mut self.grants) {
            (Some(Ownership::BucketOwnerEnforced), _) => *self = Self::default(),
            (Some(Ownership::BucketOwnerPreferred), Some(grants))
                if grants.contains(&Grant::full_control(bucket_owner)) =>
            {
                grants.retain(|grant| grant.grantee != Grantee::Account(writer));
                self.owner = None;
            }
            _ => {}
        }
    }
}
