//! The checksums that clients may attach to an object, and how those of parts make that of the whole.

use crc_fast::CrcAlgorithm;
use serde::{Deserialize, Serialize};
use sha2::Digest as _;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algorithm {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Sha1,
    Sha256,
}

/// CRCs are big-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Digest {
    Crc32([u8; 4]),
    Crc32c([u8; 4]),
    Crc64Nvme([u8; 8]),
    Sha1([u8; 20]),
    Sha256([u8; 32]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// A digest of the object's bytes.
    FullObject,
    /// A digest of its parts' digests.
    Composite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub digest: Digest,
    pub scope: Scope,
}

/// How an upload's checksum will be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheme {
    pub algorithm: Algorithm,
    pub scope: Scope,
}

impl Algorithm {
    fn crc(self) -> Option<CrcAlgorithm> {
        match self {
            Self::Crc32 => Some(CrcAlgorithm::Crc32IsoHdlc),
            Self::Crc32c => Some(CrcAlgorithm::Crc32Iscsi),
            Self::Crc64Nvme => Some(CrcAlgorithm::Crc64Nvme),
            Self::Sha1 | Self::Sha256 => None,
        }
    }
}

impl Digest {
    /// `None` if `bytes` has the wrong length.
    pub fn new(algorithm: Algorithm, bytes: &[u8]) -> Option<Self> {
        match algorithm {
            Algorithm::Crc32 => bytes.try_into().map(Self::Crc32),
            Algorithm::Crc32c => bytes.try_into().map(Self::Crc32c),
            Algorithm::Crc64Nvme => bytes.try_into().map(Self::Crc64Nvme),
            Algorithm::Sha1 => bytes.try_into().map(Self::Sha1),
            Algorithm::Sha256 => bytes.try_into().map(Self::Sha256),
        }
        .ok()
    }

    pub fn algorithm(&self) -> Algorithm {
        match self {
            Self::Crc32(_) => Algorithm::Crc32,
            Self::Crc32c(_) => Algorithm::Crc32c,
            Self::Crc64Nvme(_) => Algorithm::Crc64Nvme,
            Self::Sha1(_) => Algorithm::Sha1,
            Self::Sha256(_) => Algorithm::Sha256,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Crc32(bytes) | Self::Crc32c(bytes) => bytes,
            Self::Crc64Nvme(bytes) => bytes,
            Self::Sha1(bytes) => bytes,
            Self::Sha256(bytes) => bytes,
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Crc32(bytes) | Self::Crc32c(bytes) => bytes,
            Self::Crc64Nvme(bytes) => bytes,
            Self::Sha1(bytes) => bytes,
            Self::Sha256(bytes) => bytes,
        }
    }

    fn from_crc(algorithm: Algorithm, crc: u64) -> Self {
        match algorithm {
            Algorithm::Crc32 => Self::Crc32((crc as u32).to_be_bytes()),
            Algorithm::Crc32c => Self::Crc32c((crc as u32).to_be_bytes()),
            _ => Self::Crc64Nvme(crc.to_be_bytes()),
        }
    }

    fn to_crc(self) -> u64 {
        self.bytes().iter().fold(0, |crc, &byte| crc << 8 | u64::from(byte))
    }
}

impl Checksum {
    pub(crate) fn full(digest: Digest) -> Self {
        Self { digest, scope: Scope::FullObject }
    }
}

impl Scheme {
    /// `None` for a pair that S3 does not have. With no scope given, the algorithm's usual one.
    pub fn new(algorithm: Algorithm, scope: Option<Scope>) -> Option<Self> {
        let scope = match (algorithm, scope) {
            (Algorithm::Crc64Nvme, Some(Scope::Composite)) => return None,
            (Algorithm::Sha1 | Algorithm::Sha256, Some(Scope::FullObject)) => return None,
            (_, Some(scope)) => scope,
            (Algorithm::Crc64Nvme, None) => Scope::FullObject,
            (_, None) => Scope::Composite,
        };
        Some(Self { algorithm, scope })
    }

    /// The checksum of parts with these digests and sizes. `None` if one has no digest of this algorithm.
    pub(crate) fn combine(self, parts: impl Iterator<Item = (Option<Digest>, u64)>) -> Option<Checksum> {
        let Self { algorithm, scope } = self;
        let mut parts = parts.map(|(digest, size)| {
            digest.filter(|digest| digest.algorithm() == algorithm).map(|digest| (digest, size))
        });
        let digest = match scope {
            Scope::Composite => {
                let mut hasher = Hasher::new(algorithm);
                parts.try_for_each(|part| part.map(|(digest, _)| hasher.update(digest.bytes())))?;
                hasher.finish()
            }
            Scope::FullObject => {
                let kind = algorithm.crc()?;
                let crc = parts.try_fold(crc_fast::checksum(kind, &[]), |crc, part| {
                    part.map(|(digest, size)| crc_fast::checksum_combine(kind, crc, digest.to_crc(), size))
                })?;
                Digest::from_crc(algorithm, crc)
            }
        };
        Some(Checksum { digest, scope })
    }
}

pub struct Hasher(State);

enum State {
    Crc(Algorithm, Box<crc_fast::Digest>),
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn new(algorithm: Algorithm) -> Self {
        Self(match algorithm.crc() {
            Some(kind) => State::Crc(algorithm, Box::new(crc_fast::Digest::new(kind))),
            None if algorithm == Algorithm::Sha1 => State::Sha1(sha1::Sha1::new()),
            None => State::Sha256(sha2::Sha256::new()),
        })
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.0 {
            State::Crc(_, crc) => crc.update(bytes),
            State::Sha1(hash) => hash.update(bytes),
            State::Sha256(hash) => hash.update(bytes),
        }
    }

    pub fn finish(self) -> Digest {
        match self.0 {
            State::Crc(algorithm, crc) => Digest::from_crc(algorithm, crc.finalize()),
            State::Sha1(hash) => Digest::Sha1(hash.finalize().into()),
            State::Sha256(hash) => Digest::Sha256(hash.finalize().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(algorithm: Algorithm, bytes: &[u8]) -> Digest {
        let mut hasher = Hasher::new(algorithm);
        hasher.update(bytes);
        hasher.finish()
    }

    #[test]
    fn each_algorithm_gives_its_published_check_value() {
        for (algorithm, start) in [
            (Algorithm::Crc32, 0xcbf4_3926_u32),
            (Algorithm::Crc32c, 0xe306_9283),
            (Algorithm::Crc64Nvme, 0xae8b_1486),
            (Algorithm::Sha1, 0xf7c3_bc1d),
            (Algorithm::Sha256, 0x15e2_b0d3),
        ] {
            assert_eq!(digest(algorithm, b"123456789").bytes()[..4], start.to_be_bytes(), "{algorithm:?}");
        }
    }

    #[test]
    fn the_crcs_of_parts_combine_into_that_of_the_whole() {
        for algorithm in [Algorithm::Crc32, Algorithm::Crc32c, Algorithm::Crc64Nvme] {
            let parts = [&b"1234"[..], b"56789", b""];
            let parts = parts.iter().map(|part| (Some(digest(algorithm, part)), part.len() as u64));
            let whole = Scheme { algorithm, scope: Scope::FullObject }.combine(parts);
            assert_eq!(whole, Some(Checksum::full(digest(algorithm, b"123456789"))));
        }
    }

    #[test]
    fn a_composite_is_the_digest_of_digests_of_one_algorithm() {
        let scheme = Scheme::new(Algorithm::Sha1, None).unwrap();
        let (a, b) = (digest(Algorithm::Sha1, b"a"), digest(Algorithm::Sha1, b"b"));
        let whole = scheme.combine([(Some(a), 1), (Some(b), 1)].into_iter()).unwrap();
        assert_eq!(whole.digest, digest(Algorithm::Sha1, &[a.bytes(), b.bytes()].concat()));
        let other = digest(Algorithm::Crc32, b"b");
        assert_eq!(scheme.combine([(Some(a), 1), (Some(other), 1)].into_iter()), None);
    }
}
