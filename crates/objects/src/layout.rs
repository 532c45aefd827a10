//! Where everything sits in the map.
//!
//! ```text
//! 'c' 'a' account                       Account
//! 'c' 'b' name                          Bucket
//! 'c' 'd' bucket                        Deletion
//! 'c' 'k'                               Keyring
//! 'c' 'm' account name                  NamedKey
//! 'c' 'n'                               the last id issued
//! 'j' version                           the change that made one of the catalog's latest versions
//! 'k'                                   the catalog's version
//! 'o' bucket key 00 00 01 !rank         a version, newest first
//! 'o' bucket key 00 00 02 upload        Upload
//! 'o' bucket key 00 00 02 upload part   Part
//! 'o' bucket key 00 00 03               the rank of the null version, if it has one
//! 'u' bucket key 00 00 02 upload        the index that lists uploads without reading objects
//! ```
//!
//! Numbers are big-endian. A zero byte in a key is written `00 ff`, so keys keep their byte order and
//! everything up to `00 00`, a key's *family*, is a prefix of no other key's entries. Ranges are split only
//! at the start of a family, so all that precedes 'o' stays in the first.

use std::ops::Range;

use bytes::Bytes;
use onefold_block::Error;
use serde::{Deserialize, Serialize};

use crate::{AccountId, BucketId, PartNumber, Rank, UploadId};

pub const CATALOG: &[u8] = b"c";
pub const ACCOUNTS: &[u8] = b"ca";
pub const BUCKETS: &[u8] = b"cb";
pub const DELETIONS: &[u8] = b"cd";
pub const KEYRING: &[u8] = b"ck";
pub const NAMED_KEYS: &[u8] = b"cm";
pub const LAST_ID: &[u8] = b"cn";
pub const VERSION: &[u8] = b"k";
pub const OBJECTS: &[u8] = b"o";
/// After every entry.
pub const END: &[u8] = &[0xff];

const SPACE_LEN: usize = 9;
const VERSIONS: u8 = 1;
const UPLOADS: u8 = 2;
const NULL_RANK: u8 = 3;

pub fn everything() -> Range<Bytes> {
    Bytes::new()..Bytes::from_static(END)
}

/// The entries that start with `prefix`.
pub fn under(prefix: &'static [u8]) -> Range<Bytes> {
    Bytes::from_static(prefix)..end_of(prefix)
}

pub fn overlap(a: &Range<Bytes>, b: &Range<Bytes>) -> Option<Range<Bytes>> {
    Some((&a.start).max(&b.start).clone()..(&a.end).min(&b.end).clone()).filter(|both| !both.is_empty())
}

pub fn reaches_catalog(span: &Range<Bytes>) -> bool {
    overlap(span, &under(CATALOG)).is_some()
}

pub fn account(id: AccountId) -> Bytes {
    [ACCOUNTS, &id.0.to_be_bytes()].concat().into()
}

pub fn bucket(name: &str) -> Bytes {
    [BUCKETS, name.as_bytes()].concat().into()
}

pub fn deletion(id: BucketId) -> Bytes {
    [DELETIONS, &id.0.to_be_bytes()].concat().into()
}

pub fn named_key(account: AccountId, name: &str) -> Bytes {
    [NAMED_KEYS, &account.0.to_be_bytes(), name.as_bytes()].concat().into()
}

pub fn journal(version: u64) -> Bytes {
    [&b"j"[..], &version.to_be_bytes()].concat().into()
}

/// The first place after every entry that starts with `prefix`.
pub fn end_of(prefix: &[u8]) -> Bytes {
    let last = prefix.iter().rposition(|&byte| byte < 0xff).expect("entries start with a letter");
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    end.into()
}

/// A bucket's objects, or its index of uploads.
#[derive(Clone, Copy)]
pub struct Space(u8, BucketId);

impl Space {
    pub fn objects(bucket: BucketId) -> Self {
        Self(OBJECTS[0], bucket)
    }

    pub fn upload_index(bucket: BucketId) -> Self {
        Self(b'u', bucket)
    }

    /// What the entries of all keys that start with `prefix` start with.
    pub fn prefix(self, prefix: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(SPACE_LEN + prefix.len() + 2);
        bytes.push(self.0);
        bytes.extend(self.1.0.to_be_bytes());
        for (index, piece) in prefix.split(|&byte| byte == 0).enumerate() {
            if index > 0 {
                bytes.extend([0, 0xff]);
            }
            bytes.extend_from_slice(piece);
        }
        bytes
    }

    pub fn span(self) -> Range<Bytes> {
        let start = Bytes::from(self.prefix(b""));
        let end = end_of(&start);
        start..end
    }

    pub fn at(self, offset: &Offset) -> Bytes {
        [&self.prefix(b"")[..], &offset.0].concat().into()
    }

    pub fn family(self, key: &[u8]) -> Family {
        let mut bytes = self.prefix(key);
        bytes.extend([0, 0]);
        Family(bytes)
    }
}

/// A place within a [`Space`], whichever bucket that is of. The default is its start.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Offset(Bytes);

impl Offset {
    pub fn of(place: &Bytes) -> Self {
        Self(place.slice(SPACE_LEN..))
    }
}

/// The entries of one key. They have one owner and one lock.
pub struct Family(Vec<u8>);

impl From<Family> for Bytes {
    fn from(family: Family) -> Self {
        family.0.into()
    }
}

impl Family {
    pub fn prefix(&self) -> &[u8] {
        &self.0
    }

    pub fn versions(&self) -> Bytes {
        [&self.0[..], &[VERSIONS]].concat().into()
    }

    /// Most entries are unversioned, so theirs goes without a count.
    pub fn version(&self, rank: Rank) -> Bytes {
        let count = (!rank.count).to_be_bytes();
        let count = if rank == Rank::UNVERSIONED { &[][..] } else { &count };
        [&self.0[..], &[VERSIONS], &(!rank.generation).to_be_bytes(), count].concat().into()
    }

    pub fn null_rank(&self) -> Bytes {
        [&self.0[..], &[NULL_RANK]].concat().into()
    }

    /// The upload's own entry, which its parts' entries start with.
    pub fn upload(&self, id: UploadId) -> Bytes {
        [&self.0[..], &[UPLOADS], &id.0].concat().into()
    }

    pub fn part(&self, id: UploadId, number: PartNumber) -> Bytes {
        [&self.0[..], &[UPLOADS], &id.0, &number.get().to_be_bytes()].concat().into()
    }
}

/// An entry of a [`Space`], taken apart.
pub struct Place {
    entry: Bytes,
    family_len: usize,
    escaped: bool,
}

impl Place {
    pub fn new(entry: Bytes) -> Result<Self, Error> {
        let (mut at, mut escaped) = (SPACE_LEN, false);
        while let Some(zero) = entry.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == 0)) {
            at += zero + 2;
            if entry.get(at - 1) == Some(&0) {
                return Ok(Self { entry, family_len: at, escaped });
            }
            escaped = true;
        }
        Err(Error::Damaged("an entry's object key has no end".into()))
    }

    pub fn family(&self) -> &[u8] {
        &self.entry[..self.family_len]
    }

    pub fn bucket(&self) -> BucketId {
        BucketId(self.entry[1..SPACE_LEN].iter().fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }

    pub fn is_version(&self) -> bool {
        self.entry.get(self.family_len) == Some(&VERSIONS)
    }

    /// Of a version's entry.
    pub fn rank(&self) -> Option<Rank> {
        let (generation, count) =
            self.entry[self.family_len..].strip_prefix(&[VERSIONS])?.split_first_chunk()?;
        let count = count.first_chunk().map_or(0, |count| !u64::from_be_bytes(*count));
        Some(Rank { generation: !u64::from_be_bytes(*generation), count })
    }

    /// Whether it is an upload's own entry.
    pub fn is_upload(&self) -> bool {
        self.entry[self.family_len..]
            .strip_prefix(&[UPLOADS])
            .is_some_and(|id| id.len() == size_of::<UploadId>())
    }

    pub fn key(&self) -> Bytes {
        let written = self.entry.slice(SPACE_LEN..self.family_len - 2);
        if !self.escaped {
            return written;
        }
        let follows_zero = |at: usize| at > 0 && written[at - 1] == 0;
        (0..written.len()).filter(|&at| !follows_zero(at)).map(|at| written[at]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPACE: Space = Space(b'o', BucketId(0x00ff));

    /// Every string of up to three bytes that are special to the encoding, in byte order.
    fn keys() -> Vec<Vec<u8>> {
        let mut keys = vec![vec![]];
        for at in 0..21 {
            keys.extend([0, 1, 2, 0xff].map(|byte| [&keys[at][..], &[byte]].concat()));
        }
        keys.sort();
        keys
    }

    #[test]
    fn entries_sort_by_key_then_newest_version_then_upload() {
        let (upload, part) = (UploadId([0xff; 16]), PartNumber::new(256).unwrap());
        let mut entries = Vec::new();
        for key in keys() {
            let family = SPACE.family(&key);
            let ranks = [(u64::MAX, 0), (1, 256), (1, 0), (0, 0)];
            let ranks = ranks.map(|(generation, count)| Rank { generation, count });
            let others = [family.upload(upload), family.part(upload, part), family.null_rank()];
            let versions = ranks.map(|rank| (family.version(rank), Some(rank)));
            for (entry, rank) in versions.into_iter().chain(others.map(|entry| (entry, None))) {
                let place = Place::new(entry.clone()).unwrap();
                assert_eq!((&place.key()[..], place.family()), (&key[..], family.prefix()));
                assert_eq!((place.is_version(), place.rank()), (rank.is_some(), rank));
                assert_eq!(place.is_upload(), entry == family.upload(upload));
                entries.push(entry);
            }
        }
        assert!(entries.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_prefix_spans_exactly_the_keys_that_start_with_it() {
        for prefix in keys() {
            let from = Bytes::from(SPACE.prefix(&prefix));
            let span = from.clone()..end_of(&from);
            for key in keys() {
                let entry = SPACE.family(&key).version(Rank::UNVERSIONED);
                assert_eq!(span.contains(&entry), key.starts_with(&prefix), "{prefix:?} {key:?}");
            }
        }
    }
}
