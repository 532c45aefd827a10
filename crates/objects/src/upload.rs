//! A multipart upload in progress, and its parts, as the map holds them.

use std::fmt;

use onefold_block::record::Record;
use onefold_env::Random;
use serde::{Deserialize, Serialize};

use crate::etag::{from_hex, write_hex};
use crate::{AccountId, Description, Digest, ETag, Scheme, Timestamp};

/// The time of creation, then random bytes, so that a key's uploads sort by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UploadId(pub(crate) [u8; 16]);

impl UploadId {
    pub(crate) fn new(now: Timestamp, random: &Random) -> Self {
        let mut id: [u8; 16] = random.bytes();
        id[..6].copy_from_slice(&now.0.to_be_bytes()[2..]);
        Self(id)
    }

    pub fn created(self) -> Timestamp {
        Timestamp(self.0[..6].iter().fold(0, |time, &byte| time << 8 | u64::from(byte)))
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        from_hex(text).map(Self)
    }
}

impl fmt::Display for UploadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(&self.0, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub id: UploadId,
    pub initiator: AccountId,
    pub created: Timestamp,
    pub scheme: Option<Scheme>,
    pub description: Description,
}

impl Record for Upload {
    const NAME: &'static str = "an upload";
    const VERSION: u8 = 1;
}

/// An entry of a bucket's index of uploads. Every upload has one; one may outlive its upload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Indexed(pub UploadId);

impl Record for Indexed {
    const NAME: &'static str = "an entry of the upload index";
    const VERSION: u8 = 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartNumber(u16);

impl PartNumber {
    pub const MAX: u16 = 10_000;

    pub fn new(number: i64) -> Option<Self> {
        (1..=i64::from(Self::MAX)).contains(&number).then_some(Self(number as u16))
    }

    pub fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for PartNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub number: PartNumber,
    pub modified: Timestamp,
    pub size: u64,
    pub etag: ETag,
    pub digest: Option<Digest>,
}

impl Record for Part {
    const NAME: &'static str = "a part";
    const VERSION: u8 = 1;
}
