//! The condition keys: each is something that a request has a value for.

use crate::policy::{Result, malformed};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    SourceIp,
    SecureTransport,
    /// In seconds since 1970.
    Time,
    PrincipalAccount,
    PrincipalArn,
    PrincipalType,
    PrincipalIsService,
    UserId,
    ResourceAccount,
    AuthType,
    SignatureVersion,
    /// Whether the request makes an object appear, as opposed to starting or feeding an upload.
    CreatesObject,
    CopySource,
    /// A header of any request, in lower case.
    Header(&'static str),
    /// A header that describes a new object. Of an upload's requests, only the first has it.
    Describing(&'static str),
    Parameter(&'static str),
    ExistingTag(String),
    RequestTag(String),
    RequestTagKeys,
    LockMode,
    RetainUntil,
    RemainingRetentionDays,
    LegalHold,
}

/// What a key's values are, and so which operators compare them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    Date,
    Bool,
    Address,
}

const KEYS: &[(&str, Key, &[Kind])] = &[
    ("aws:SourceIp", Key::SourceIp, &[Kind::Address]),
    ("aws:SecureTransport", Key::SecureTransport, BOOL),
    ("aws:CurrentTime", Key::Time, &[Kind::Date]),
    ("aws:EpochTime", Key::Time, &[Kind::Date, Kind::Number]),
    ("aws:Referer", Key::Header("referer"), TEXT),
    ("aws:UserAgent", Key::Header("user-agent"), TEXT),
    ("aws:PrincipalAccount", Key::PrincipalAccount, TEXT),
    ("aws:PrincipalArn", Key::PrincipalArn, TEXT),
    ("aws:PrincipalType", Key::PrincipalType, TEXT),
    ("aws:PrincipalIsAWSService", Key::PrincipalIsService, BOOL),
    ("aws:userid", Key::UserId, TEXT),
    ("aws:ResourceAccount", Key::ResourceAccount, TEXT),
    ("s3:ResourceAccount", Key::ResourceAccount, TEXT),
    ("s3:authType", Key::AuthType, TEXT),
    ("s3:signatureversion", Key::SignatureVersion, TEXT),
    ("s3:ObjectCreationOperation", Key::CreatesObject, BOOL),
    ("s3:prefix", Key::Parameter("prefix"), TEXT),
    ("s3:delimiter", Key::Parameter("delimiter"), TEXT),
    ("s3:max-keys", Key::Parameter("max-keys"), NUMBER),
    ("s3:VersionId", Key::Parameter("versionId"), TEXT),
    ("s3:x-amz-copy-source", Key::CopySource, TEXT),
    ("s3:RequestObjectTagKeys", Key::RequestTagKeys, TEXT),
    ("s3:object-lock-mode", Key::LockMode, TEXT),
    ("s3:object-lock-retain-until-date", Key::RetainUntil, &[Kind::Date]),
    ("s3:object-lock-remaining-retention-days", Key::RemainingRetentionDays, NUMBER),
    ("s3:object-lock-legal-hold", Key::LegalHold, TEXT),
];

const TEXT: &[Kind] = &[Kind::Text];
const BOOL: &[Kind] = &[Kind::Bool, Kind::Text];
const NUMBER: &[Kind] = &[Kind::Number, Kind::Text];

/// Each of these two lists holds headers whose key is `s3:` and their name.
const HEADERS: [&str; 5] = [
    "if-match",
    "if-none-match",
    "x-amz-content-sha256",
    "x-amz-metadata-directive",
    "x-amz-object-ownership",
];
const DESCRIBING: [&str; 10] = [
    "x-amz-acl",
    "x-amz-grant-full-control",
    "x-amz-grant-read",
    "x-amz-grant-read-acp",
    "x-amz-grant-write",
    "x-amz-grant-write-acp",
    "x-amz-server-side-encryption",
    "x-amz-server-side-encryption-aws-kms-key-id",
    "x-amz-server-side-encryption-customer-algorithm",
    "x-amz-storage-class",
];

impl Key {
    /// Case counts only in a tag's name.
    pub(crate) fn parse(name: &str) -> Result<(Self, &'static [Kind])> {
        let after = |prefix: &str| {
            let (start, rest) = name.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some(rest).filter(|rest| !rest.is_empty())
        };
        let header = |names: &[&'static str]| {
            after("s3:").and_then(|rest| names.iter().copied().find(|it| it.eq_ignore_ascii_case(rest)))
        };
        if let Some((_, key, kinds)) = KEYS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)) {
            return Ok((key.clone(), kinds));
        }
        let key = (header(&HEADERS).map(Self::Header))
            .or_else(|| header(&DESCRIBING).map(Self::Describing))
            .or_else(|| after("s3:ExistingObjectTag/").map(|tag| Self::ExistingTag(tag.into())))
            .or_else(|| after("s3:RequestObjectTag/").map(|tag| Self::RequestTag(tag.into())));
        Ok((key.ok_or_else(|| malformed!("the condition key {name:?} is unknown"))?, TEXT))
    }

    /// Whether some key is this header's value.
    pub fn reads_header(name: &str) -> bool {
        name == "referer" || HEADERS.contains(&name) || DESCRIBING.contains(&name)
    }

    /// Whether fixed values of it single out some callers from the public.
    pub(crate) fn identifies(&self) -> bool {
        matches!(self, Self::SourceIp | Self::PrincipalAccount | Self::PrincipalArn | Self::UserId)
    }
}
