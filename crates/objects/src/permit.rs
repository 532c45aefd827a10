//! What a request may do. The layer above decides; this one makes sure that it is asked at the right moments.
//!
//! A [`Permit`] is asked again for each version of the catalog that its request is sent under, so a change of
//! policy counts from the moment that it returns. Where the answer depends on a version's tags or ACL, a read
//! asks once more with what it has read, and an amendment is made only if those are still what was judged.

use std::sync::Arc;

use bytes::Bytes;
use onefold_block::{Domain, DomainId};
use onefold_policy::Truth;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::catalog::State;
use crate::holding::Kept;
use crate::ranges::unavailable;
use crate::update::Change;
use crate::{
    AccountId, Acl, Amendment, Bucket, Description, Error, Object, Objects, Parts, Refusal, Result, Summary,
    TagSet, VersionId,
};

const ATTEMPTS: usize = 4;

pub trait Permit: Send + Sync {
    /// `Maybe` if it depends on what `evidence` lacks.
    fn judge(&self, bucket: &Bucket, evidence: Evidence<'_>) -> Result<Truth, Refusal>;

    /// Whether it may only add: it then never replaces a version.
    fn only_adds(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub found: Found<'a>,
    pub amendment: Option<&'a Amendment>,
}

/// What is known of the version or upload that a request is about.
#[derive(Clone, Copy, Default)]
pub enum Found<'a> {
    #[default]
    Unread,
    Version(&'a Acl, &'a TagSet),
    /// Even that is told only to those who may list the bucket.
    Nothing,
    /// An upload that this account began.
    Upload(AccountId),
}

/// What a permit may go by in a version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judged(Acl, TagSet);

impl Judged {
    /// Runs at the key's owner, under the key's lock.
    pub fn check(&self, description: &Description) -> Result<(), Refusal> {
        let same = self.0 == description.acl && self.1 == description.tags;
        if same { Ok(()) } else { Err(Refusal::Changed) }
    }
}

/// A permit that has been shown all that there is to see.
struct Amending {
    permit: Arc<dyn Permit>,
    amendment: Amendment,
    judged: Option<Judged>,
}

impl Permit for Amending {
    fn judge(&self, bucket: &Bucket, _: Evidence<'_>) -> Result<Truth, Refusal> {
        let found = self.judged.as_ref().map_or(Found::Unread, |Judged(acl, tags)| Found::Version(acl, tags));
        match self.permit.judge(bucket, Evidence { found, amendment: Some(&self.amendment) })? {
            Truth::Maybe => Err(Refusal::Changed),
            settled => Ok(settled),
        }
    }
}

impl Objects {
    /// A handle whose operations on buckets are refused unless `permit` allows them.
    pub fn permitted(self, permit: Arc<dyn Permit>) -> Self {
        Self { permit: Some(permit), ..self }
    }

    /// The bucket of this name, unless the permit rules the request out. It may come from the cache, which is
    /// good enough for an operation on its keys. The cache never refuses.
    pub async fn admit(&self, name: &str) -> Result<Arc<Bucket>> {
        self.ranges.look_up(|state| self.admitted(state, name, Truth::Maybe)).await
    }

    pub(crate) fn admitted(&self, state: &State, name: &str, least: Truth) -> Result<Arc<Bucket>, Refusal> {
        self.check_caller(state)?;
        let bucket = state.bucket(name)?;
        self.require(&bucket, Found::Unread, least).map(|()| bucket)
    }

    fn require(&self, bucket: &Bucket, found: Found<'_>, least: Truth) -> Result<(), Refusal> {
        let Some(permit) = &self.permit else { return Ok(()) };
        let truth = permit.judge(bucket, Evidence { found, amendment: None })?;
        if truth >= least { Ok(()) } else { Err(Refusal::AccessDenied) }
    }

    /// Lets out what a look-up under these settings has found.
    pub(crate) fn disclose(&self, bucket: &Bucket, outcome: Result<Object>) -> Result<Object> {
        let found = match &outcome {
            Ok(Object { details, .. }) => Found::Version(&details.description.acl, &details.description.tags),
            Err(Error::Refused(_)) => Found::Nothing,
            Err(Error::Store(_)) => return outcome,
        };
        self.require(bucket, found, Truth::Yes)?;
        outcome
    }

    pub(crate) fn disclose_upload(&self, bucket: &Bucket, outcome: Result<Parts>) -> Result<Parts> {
        let parts = outcome?;
        self.require(bucket, Found::Upload(parts.upload.initiator), Truth::Yes)?;
        Ok(parts)
    }

    /// Changes the description of the current version, or of `version`, in place.
    pub async fn amend(
        &self,
        bucket: &Bucket,
        key: Bytes,
        version: Option<VersionId>,
        amendment: Amendment,
    ) -> Result<Summary> {
        let mut judged = None;
        for _ in 0..ATTEMPTS {
            let shown = |permit| {
                Arc::new(Amending { permit, amendment: amendment.clone(), judged: judged.clone() }) as _
            };
            let objects = Self { permit: self.permit.clone().map(shown), ..self.clone() };
            let change = Change::Amend { version, amendment: amendment.clone(), judged };
            match objects.make_version(bucket, key.clone(), change, Kept::default()).await {
                Err(Error::Refused(Refusal::Changed)) => {}
                outcome => return outcome,
            }
            let reading = |permit| Arc::new(Reading(permit, amendment.clone())) as _;
            let objects = Self { permit: self.permit.clone().map(reading), ..self.clone() };
            let Description { acl, tags, .. } =
                objects.get_version(bucket, key.clone(), version).await?.details.description;
            judged = Some(Judged(acl, tags));
        }
        Err(unavailable("the version's tags or ACL keep changing").into())
    }

    /// The store's own work is done as the bucket's owner.
    pub(crate) fn actor(&self, bucket: &Bucket) -> AccountId {
        match (&self.caller, &self.permit) {
            (Some(caller), _) => caller.account.id,
            (None, Some(_)) => AccountId::ANONYMOUS,
            (None, None) => bucket.owner,
        }
    }

    /// What sets a writer apart from the bucket's owner, so that no dedup hit tells it what the owner, or any
    /// other writer, has stored. Each anonymous write is on its own.
    pub(crate) fn guest(&self, bucket: &Bucket) -> Option<u64> {
        match self.actor(bucket) {
            AccountId::ANONYMOUS => Some(self.env.random.u64() | 1 << 63),
            actor => (actor != bucket.owner).then_some(actor.0),
        }
    }
}

/// The look at a version that precedes its amendment.
struct Reading(Arc<dyn Permit>, Amendment);

impl Permit for Reading {
    fn judge(&self, bucket: &Bucket, evidence: Evidence<'_>) -> Result<Truth, Refusal> {
        self.0.judge(bucket, Evidence { amendment: Some(&self.1), ..evidence })
    }
}

pub(crate) fn guest_domain(host: &Domain, guest: u64) -> Domain {
    let derive = |purpose: &str| -> [u8; 32] {
        Sha256::new_with_prefix(purpose)
            .chain_update(host.key)
            .chain_update(guest.to_be_bytes())
            .finalize()
            .into()
    };
    let id = derive("guest id")[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte));
    Domain { id: DomainId(id.max(1)), key: derive("guest key") }
}
