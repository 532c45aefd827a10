//! One version of an object as the map holds it: a [`Summary`], then [`Details`].
//!
//! A listing decodes only the summary, which has no field that allocates.

use std::ops::Range;

use onefold_block::record::Record;
use onefold_block::{Content, DomainId};
use onefold_meta::{Tally, Value};
use serde::{Deserialize, Serialize};

use crate::holding::Kept;
use crate::{AccountId, Checksum, Description, Digest, ETag, Result, Timestamp, UploadId, VersionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub id: VersionId,
    /// A marker has no bytes, and hides the versions before it.
    pub delete_marker: bool,
    pub owner: AccountId,
    pub modified: Timestamp,
    pub size: u64,
    pub etag: ETag,
    pub checksum: Option<Checksum>,
}

impl Record for Summary {
    const NAME: &'static str = "a version's summary";
    const VERSION: u8 = 1;
}

impl Summary {
    pub(crate) fn of(value: &Value) -> onefold_block::Result<Self> {
        Ok(Self::decode_prefix(&value.bytes)?.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    pub(crate) domain: DomainId,
    pub description: Description,
    /// The upload that became this version, so that completing it again succeeds.
    pub(crate) upload: Option<UploadId>,
    /// Empty for bytes that came in one piece.
    pub segments: Vec<Segment>,
}

impl Record for Details {
    const NAME: &'static str = "a version's details";
    const VERSION: u8 = 1;
}

/// What an object remembers of one of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub size: u64,
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub summary: Summary,
    pub details: Details,
    pub(crate) content: Content,
    #[serde(skip)]
    pub(crate) kept: Kept,
}

impl Object {
    /// The bytes and digest of the part at `index`, from zero. An object that came whole is its only part.
    pub fn part(&self, index: usize) -> Option<(Range<u64>, Option<Digest>)> {
        let segments = &self.details.segments;
        if segments.is_empty() && index == 0 {
            return Some((0..self.summary.size, self.summary.checksum.map(|checksum| checksum.digest)));
        }
        let segment = segments.get(index)?;
        let start: u64 = segments[..index].iter().map(|segment| segment.size).sum();
        Some((start..start + segment.size, segment.digest))
    }

    pub(crate) fn from_value(value: Value) -> Result<Self> {
        let (summary, used) = Summary::decode_prefix(&value.bytes)?;
        let details = Details::decode(&value.bytes[used..])?;
        Ok(Self { summary, details, content: value.content, kept: Kept::default() })
    }
}

/// A delete marker counts as no object.
pub(crate) fn value(summary: &Summary, details: &Details, content: Content) -> Value {
    let mut bytes = summary.encode();
    details.encode_into(&mut bytes);
    let tally = Tally { objects: (!summary.delete_marker).into(), bytes: summary.size };
    Value { bytes: bytes.into(), content, tally }
}

pub(crate) fn delete_marker(id: VersionId, owner: AccountId, modified: Timestamp) -> (Summary, Value) {
    let etag = ETag::whole([0; 16]);
    let summary = Summary { id, delete_marker: true, owner, modified, size: 0, etag, checksum: None };
    (summary, value(&summary, &Details::default(), Content::default()))
}

/// An object before its key's owner has named and dated the version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub size: u64,
    pub etag: ETag,
    pub checksum: Option<Checksum>,
    pub details: Details,
    pub content: Content,
}

impl Draft {
    pub fn summary(&self, id: VersionId, owner: AccountId, modified: Timestamp) -> Summary {
        let Self { size, etag, checksum, .. } = *self;
        Summary { id, delete_marker: false, owner, modified, size, etag, checksum }
    }
}
