//! Who asks, and for what: an operation's action, and those that the request's version id and headers add.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use onefold_objects::{
    Account, AccountId, Acl, Amendment, Bucket, Description, Evidence, Found, Grant, Limit, Objects, Permit,
    Refusal, TagSet, Timestamp,
};
use onefold_policy::{Action, Policy, Target, Truth};

use super::acl::Wish;
use super::decision::Need;
use super::denied;
use super::facts::Facts;
use crate::call::{EXPECTED_OWNER, EXPECTED_SOURCE_OWNER};
use crate::error::{Result, error};
use crate::head::Head;
use crate::lock;
use crate::ops::ownership;

/// A header, whether it counts only as `true`, and what it needs on a request with that action.
const ADDED_BY_HEADERS: [(Action, &str, bool, Action); 9] = [
    (Action::PutObject, lock::MODE, false, Action::PutObjectRetention),
    (Action::PutObject, lock::LEGAL_HOLD, false, Action::PutObjectLegalHold),
    (Action::PutObject, "if-match", false, Action::GetObject),
    (Action::DeleteObject, "if-match", false, Action::GetObject),
    (Action::DeleteObject, lock::BYPASS, true, Action::BypassGovernanceRetention),
    (Action::PutObjectRetention, lock::BYPASS, true, Action::BypassGovernanceRetention),
    (Action::CreateBucket, lock::ENABLED, true, Action::PutBucketObjectLockConfiguration),
    (Action::CreateBucket, lock::ENABLED, true, Action::PutBucketVersioning),
    (Action::CreateBucket, ownership::HEADER, false, Action::PutBucketOwnershipControls),
];

/// The headers of a GET's answer that only some who may read the object get.
static GUARDED_HEADERS: [(HeaderName, Action); 4] = [
    (HeaderName::from_static("x-amz-tagging-count"), Action::GetObjectTagging),
    (HeaderName::from_static(lock::MODE), Action::GetObjectRetention),
    (HeaderName::from_static(lock::UNTIL), Action::GetObjectRetention),
    (HeaderName::from_static(lock::LEGAL_HOLD), Action::GetObjectLegalHold),
];

/// Who has proved to have signed a request.
#[derive(Clone)]
pub struct Signer {
    pub account: Arc<Account>,
    pub limit: Option<Limit>,
    /// Whether the signature names AWS's first region, where some answers differ.
    pub in_default_region: bool,
    /// The values of `s3:authType` and `s3:signatureversion`.
    pub manner: (&'static str, &'static str),
}

pub struct Petition {
    pub signer: Option<Signer>,
    pub(super) facts: Facts,
    /// The operation's own, whether or not a version is named.
    pub(super) action: Action,
    /// `None` for DeleteObjects as a whole, and empty for a bucket.
    pub(super) key: Option<Bytes>,
    pub(super) version: Option<String>,
    added: Vec<Action>,
    /// The ACL that the request's headers give.
    pub wish: Option<Wish>,
    /// `Some(None)` for what is no account's id.
    expected_owner: Option<Option<AccountId>>,
    /// Whether it has been allowed with nothing left open.
    granted: AtomicBool,
}

impl Petition {
    pub fn new(head: &Head, action: Action, signer: Option<Signer>, now: Timestamp) -> Result<Self> {
        let given = |header, only_true: bool| {
            let mut values = head.headers.get_all(header).into_iter().map(|value| value.as_bytes());
            values
                .any(|value| if only_true { value.eq_ignore_ascii_case(b"true") } else { !value.is_empty() })
        };
        let added = ADDED_BY_HEADERS.iter().filter(|it| it.0 == action && given(it.1, it.2)).map(|it| it.3);
        if signer.is_none() && head.parameters.iter().any(|(name, _)| name.starts_with("response-")) {
            return Err(error!(
                InvalidRequest,
                "An anonymous request cannot override the response's headers."
            ));
        }
        let facts = Facts::new(head, now);
        let names_its_keys_later = action.target() == Target::Object && head.key.is_empty();
        Ok(Self {
            signer,
            action,
            key: (!names_its_keys_later).then(|| head.key.clone()),
            version: head.parameter("versionId").filter(|id| !id.is_empty()).map(String::from),
            added: added.collect(),
            wish: if facts.mentions_acl() { Wish::from_headers(head)? } else { None },
            expected_owner: head.header(EXPECTED_OWNER)?.map(AccountId::parse),
            granted: false.into(),
            facts,
        })
    }

    /// For one of the keys of a DeleteObjects. A condition on its ETag needs what reading that does.
    pub fn for_key(&self, key: Bytes, version: Option<&str>, has_condition: bool) -> Self {
        let added = self.added.iter().copied().chain(has_condition.then_some(Action::GetObject));
        Self {
            added: added.collect(),
            expected_owner: self.expected_owner,
            ..self.derive(self.action, key, version)
        }
    }

    pub fn for_source(&self, head: &Head, key: Bytes, version: Option<&str>) -> Result<Self> {
        let expected_owner = head.header(EXPECTED_SOURCE_OWNER)?.map(AccountId::parse);
        let mut petition = Self { expected_owner, ..self.derive(Action::GetObject, key, version) };
        petition.facts.copied_tags = None;
        Ok(petition)
    }

    /// Tells a copy that takes its source's tags what they are. Until then a policy that asks leaves it open.
    pub fn copy_tags(&self, tags: &TagSet) {
        if let Some(copied) = &self.facts.copied_tags {
            copied.get_or_init(|| tags.clone());
        }
    }

    /// The most passes over a request's text that judging one action takes.
    pub fn scans(&self, bucket: &Bucket) -> usize {
        let of_key = match self.signer.as_ref().and_then(|signer| signer.limit.as_ref()) {
            Some(Limit::Document(policy)) => policy.scans(),
            _ => 0,
        };
        of_key + bucket.access.policy.as_ref().map_or(0, Policy::scans)
    }

    fn derive(&self, action: Action, key: Bytes, version: Option<&str>) -> Self {
        Self {
            signer: self.signer.clone(),
            facts: self.facts.clone(),
            action,
            key: Some(key),
            version: version.map(String::from),
            added: Vec::new(),
            wish: None,
            expected_owner: None,
            granted: false.into(),
        }
    }

    /// `None` for an anonymous request.
    pub fn account(&self) -> Option<&Arc<Account>> {
        self.signer.as_ref().map(|signer| &signer.account)
    }

    /// For ListBuckets and CreateBucket, which any account may do.
    pub fn require_of_account(&self, bucket_name: &str) -> Result<()> {
        let Some(account) = self.account() else { return Err(denied()) };
        let shares = self.wish.as_ref().is_some_and(|wish| wish.shares_beyond(account.id));
        let added = self.added.iter().copied().chain(shares.then_some(Action::PutBucketAcl));
        let mut needs = added.map(Need::added).chain([Need::own(self.action, Evidence::default())]);
        match needs.all(|need| self.key_allows(bucket_name, account.id, need) == Truth::Yes) {
            true => Ok(()),
            false => Err(denied()),
        }
    }

    /// For what else is taken from a version that has been read.
    pub fn require_on(&self, bucket: &Bucket, action: Action, version: &Description) -> Result<()> {
        let evidence = Evidence { found: Found::Version(&version.acl, &version.tags), amendment: None };
        let allowed = self.allows(bucket, Need::own(self.on_version(action), evidence));
        if allowed == Truth::Yes { Ok(()) } else { Err(denied()) }
    }

    /// The last word on an operation on a version. One that has answered without reading a version is judged as
    /// if it had read a private one.
    pub fn conclude(&self, bucket: &Arc<Bucket>, objects: &Objects, headers: &mut HeaderMap) -> Result<()> {
        if !self.granted.load(Ordering::Relaxed) {
            self.require_on(bucket, self.action, &Description::default())?;
        }
        for (header, action) in &GUARDED_HEADERS {
            let need = Need::own(self.on_version(*action), Evidence::default());
            if headers.contains_key(header)
                && self.allows(&objects.settings(bucket.clone()), need) != Truth::Yes
            {
                headers.remove(header);
            }
        }
        Ok(())
    }

    fn on_version(&self, action: Action) -> Action {
        if self.version.is_some() { action.on_named_version() } else { action }
    }

    /// Whether the bucket takes the ACL that the request gives a version.
    fn check_acl(&self, bucket: &Bucket, amendment: Option<&Amendment>) -> Result<(), Refusal> {
        let (needs_acls, is_public) = match (amendment, &self.wish) {
            (Some(Amendment::Grants(grants)), _) => (true, grants.iter().flatten().any(Grant::is_public)),
            (_, Some(wish)) if self.action == Action::PutObject => {
                (!wish.only_yields_to(bucket.owner), wish.is_public())
            }
            _ => return Ok(()),
        };
        if needs_acls { bucket.access.take_acl(is_public) } else { Ok(()) }
    }
}

impl Permit for Petition {
    fn judge(&self, bucket: &Bucket, evidence: Evidence<'_>) -> Result<Truth, Refusal> {
        if self.expected_owner.is_some_and(|expected| expected != Some(bucket.owner)) {
            return Ok(Truth::No);
        }
        let actor = self.account().map_or(AccountId::ANONYMOUS, |account| account.id);
        let own = |action| self.allows(bucket, Need::own(action, evidence));
        let mut truth = match (evidence.found, &self.key) {
            (Found::Nothing, _) => return Ok(own(Action::ListBucket)),
            // An upload is in its initiator's dedup domain, and was judged as that one's.
            (Found::Upload(initiator), _)
                if self.action == Action::PutObject && ![initiator, bucket.owner].contains(&actor) =>
            {
                Truth::No
            }
            (_, None) => own(self.action).max(own(self.action.on_named_version())).min(Truth::Maybe),
            (_, Some(_)) => own(self.on_version(self.action)),
        };
        let shares = self.action == Action::PutObject
            && self.wish.as_ref().is_some_and(|wish| wish.shares_beyond(bucket.owner));
        let tags = self.action == Action::PutObject && self.facts.new_tags().is_some_and(|it| !it.is_empty());
        let described = [shares.then_some(Action::PutObjectAcl), tags.then_some(Action::PutObjectTagging)];
        for action in self.added.iter().copied().chain(described.into_iter().flatten()) {
            let (acl, tags) = (Acl::default(), Vec::new());
            let evidence = Evidence { found: Found::Version(&acl, &tags), ..evidence };
            truth = truth.min(self.allows(bucket, Need { evidence, ..Need::added(action) }));
        }
        if truth != Truth::No {
            self.check_acl(bucket, evidence.amendment)?;
        }
        self.granted.store(truth == Truth::Yes, Ordering::Relaxed);
        Ok(truth)
    }

    fn only_adds(&self) -> bool {
        self.signer.as_ref().is_some_and(|signer| matches!(signer.limit, Some(Limit::WriteWithoutDelete)))
    }
}
