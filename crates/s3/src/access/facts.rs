//! The values that a request has for the condition keys.
//!
//! A policy may arrive while the request is under way, so they are kept whether or not there is one. For a plain
//! request that allocates nothing.

use std::net::IpAddr;
use std::sync::OnceLock;

use http::{HeaderName, HeaderValue};
use onefold_objects::{AccountId, Amendment, Evidence, Found, Retention, TagSet, Tags, Timestamp, VersionId};
use onefold_policy::{Action, Fact, Key};

use super::{Petition, acl};
use crate::guard::CONTENT_SHA256;
use crate::head::Head;
use crate::ops::copy;
use crate::{conditions, lock, tags};

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone)]
pub struct Facts {
    address: IpAddr,
    secure: bool,
    now: Timestamp,
    /// Whether it sends a part of an upload or completes one, and so does not describe the object.
    pub continues_upload: bool,
    /// Whether it starts an upload or sends a part.
    prepares_upload: bool,
    user_agent: Option<HeaderValue>,
    content_sha256: Option<HeaderValue>,
    headers: Vec<(HeaderName, HeaderValue)>,
    parameters: Vec<(String, String)>,
    /// `bucket/key`: one spelling, or a denial could be dodged with another.
    copy_source: Option<String>,
    tags: TagSet,
    /// For a copy that takes its source's tags: those, once they have been read.
    pub copied_tags: Option<OnceLock<TagSet>>,
    retention: Option<Retention>,
    legal_hold: Option<bool>,
}

impl Facts {
    /// A header that is not valid counts as absent, since its operation will refuse it.
    pub fn new(head: &Head, now: Timestamp) -> Self {
        let is_fact = |(name, _): &&(String, _)| ["prefix", "delimiter", "max-keys"].contains(&name.as_str());
        let mut facts = Self {
            address: head.peer.ip(),
            secure: head.secure,
            now,
            continues_upload: head.parameter("uploadId").is_some(),
            prepares_upload: head.parameter("uploads").or(head.parameter("partNumber")).is_some(),
            user_agent: None,
            content_sha256: None,
            headers: Vec::new(),
            parameters: head.parameters.iter().filter(is_fact).cloned().collect(),
            copy_source: None,
            tags: Vec::new(),
            copied_tags: None,
            retention: None,
            legal_hold: None,
        };
        for (name, value) in head.headers.iter().filter(|(_, value)| !value.is_empty()) {
            match name.as_str() {
                "user-agent" => facts.user_agent = Some(value.clone()),
                CONTENT_SHA256 => facts.content_sha256 = Some(value.clone()),
                tags::HEADER => facts.tags = tags::from_request(head).unwrap_or_default(),
                lock::MODE => facts.retention = lock::requested_retention(head).unwrap_or_default(),
                lock::LEGAL_HOLD => facts.legal_hold = lock::requested_hold(head).unwrap_or_default(),
                copy::SOURCE => {
                    facts.copy_source =
                        copy::source(head).ok().map(|(bucket, key, _)| format!("{bucket}/{key}"));
                    facts.copied_tags =
                        (!facts.continues_upload && copy::keeps_tags(head)).then(OnceLock::new);
                }
                // With an ETag it still lets a write replace an object, which is what a policy asks for it to stop.
                "if-none-match" => {
                    let is_any = |list| matches!(conditions::parse_tags(list), Tags::Any);
                    let fact = (name.clone(), HeaderValue::from_static("*"));
                    facts.headers.extend(value.to_str().is_ok_and(is_any).then_some(fact));
                }
                other if other.starts_with(acl::GRANT_PREFIX) || Key::reads_header(other) => {
                    facts.headers.push((name.clone(), value.clone()));
                }
                _ => {}
            }
        }
        facts
    }

    /// The tags that a new object will have. `None` if they are not known yet.
    pub fn new_tags(&self) -> Option<&TagSet> {
        self.copied_tags.as_ref().map_or(Some(&self.tags), OnceLock::get)
    }

    pub fn mentions_acl(&self) -> bool {
        self.headers
            .iter()
            .any(|(name, _)| name == acl::CANNED || name.as_str().starts_with(acl::GRANT_PREFIX))
    }

    fn header(&self, name: &str) -> Option<String> {
        let value = match name {
            "user-agent" => self.user_agent.as_ref(),
            CONTENT_SHA256 => self.content_sha256.as_ref(),
            _ => self.headers.iter().find(|(given, _)| given == name).map(|(_, value)| value),
        };
        value.map(|value| String::from_utf8_lossy(value.as_bytes()).into())
    }
}

impl Petition {
    pub(super) fn fact(&self, key: &Key, owner: AccountId, evidence: Evidence<'_>) -> Fact {
        let (facts, signer) = (&self.facts, self.signer.as_ref());
        let account = signer.map(|signer| signer.account.id);
        let tag =
            |tags: &TagSet, name: &str| tags.iter().find(|(given, _)| given == name).map(|it| it.1.clone());
        let value = match key {
            Key::SourceIp => Some(facts.address.to_string()),
            Key::SecureTransport => Some(facts.secure.to_string()),
            Key::Time => Some((facts.now.0 / 1000).to_string()),
            Key::PrincipalAccount | Key::UserId => {
                Some(account.map_or("anonymous".into(), |id| id.to_string()))
            }
            Key::PrincipalArn => account.map(|id| format!("arn:aws:iam::{id}:root")),
            Key::PrincipalType => Some(if signer.is_some() { "Account" } else { "Anonymous" }.into()),
            Key::PrincipalIsService => signer.map(|_| false.to_string()),
            Key::ResourceAccount => Some(owner.to_string()),
            Key::AuthType => signer.map(|signer| signer.manner.0.into()),
            Key::SignatureVersion => signer.map(|signer| signer.manner.1.into()),
            Key::CreatesObject => {
                (self.action == Action::PutObject).then(|| (!facts.prepares_upload).to_string())
            }
            Key::CopySource => facts.copy_source.clone(),
            Key::Header(name) => facts.header(name),
            Key::Describing(name) => self.described(|| facts.header(name))?,
            // An id is read in either case, and judged in one.
            Key::Parameter("versionId") => {
                self.key.as_ref()?;
                self.version.as_deref().and_then(VersionId::parse).map(|id| id.to_string())
            }
            // Whoever could find out by listing that a key is absent may be told.
            Key::Parameter("prefix") if matches!(evidence.found, Found::Nothing) => {
                self.key.as_ref().map(|key| String::from_utf8_lossy(key).into())
            }
            Key::Parameter(name) => {
                facts.parameters.iter().find(|(given, _)| given == name).map(|it| it.1.clone())
            }
            Key::ExistingTag(name) => match evidence.found {
                _ if !self.action.is_on_stored_version() => None,
                Found::Version(_, tags) => tag(tags, name),
                Found::Unread => return None,
                Found::Nothing | Found::Upload(_) => None,
            },
            Key::RequestTag(name) => tag(self.tags(evidence)?, name),
            Key::RequestTagKeys => {
                return Some(self.tags(evidence)?.iter().map(|(name, _)| name.clone()).collect());
            }
            Key::LockMode => self.retention(evidence)?.map(|it| lock::mode_name(it.mode).into()),
            Key::RetainUntil => self.retention(evidence)?.map(|it| (it.until.0 / 1000).to_string()),
            Key::RemainingRetentionDays => self
                .retention(evidence)?
                .map(|it| it.until.0.saturating_sub(facts.now.0).div_ceil(DAY_MILLIS).to_string()),
            Key::LegalHold => self.legal_hold(evidence)?.map(|on| lock::hold_name(on).into()),
        };
        Some(Vec::from_iter(value))
    }

    /// Here and below, `None` if it is not known.
    fn described<T>(&self, from_headers: impl FnOnce() -> T) -> Option<T> {
        (self.action != Action::PutObject || !self.facts.continues_upload).then(from_headers)
    }

    fn tags<'a>(&'a self, evidence: Evidence<'a>) -> Option<&'a TagSet> {
        match evidence.amendment {
            Some(Amendment::Tags(tags)) => Some(tags),
            _ if self.action == Action::PutObjectTagging => None,
            _ => self.described(|| self.facts.new_tags())?,
        }
    }

    fn retention(&self, evidence: Evidence<'_>) -> Option<Option<Retention>> {
        match evidence.amendment {
            Some(Amendment::Retention(retention, _)) => Some(*retention),
            _ if self.action == Action::PutObjectRetention => None,
            _ => self.described(|| self.facts.retention),
        }
    }

    fn legal_hold(&self, evidence: Evidence<'_>) -> Option<Option<bool>> {
        match evidence.amendment {
            Some(Amendment::LegalHold(on)) => Some(Some(*on)),
            _ if self.action == Action::PutObjectLegalHold => None,
            _ => self.described(|| self.facts.legal_hold),
        }
    }
}
