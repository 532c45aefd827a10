//! The digests of S3, each in the form that it takes in a header.

use crc_fast::CrcAlgorithm;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Sha1,
    Sha256,
}

impl Checksum {
    pub const ALL: [Self; 5] = [Self::Crc32, Self::Crc32c, Self::Crc64Nvme, Self::Sha1, Self::Sha256];

    /// As in `x-amz-checksum-algorithm`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Crc32 => "CRC32",
            Self::Crc32c => "CRC32C",
            Self::Crc64Nvme => "CRC64NVME",
            Self::Sha1 => "SHA1",
            Self::Sha256 => "SHA256",
        }
    }

    pub fn header(self) -> String {
        format!("x-amz-checksum-{}", self.name().to_lowercase())
    }

    /// The XML element that carries it.
    pub fn element(self) -> String {
        format!("Checksum{}", self.name())
    }

    pub fn of(self, data: &[u8]) -> String {
        base64(&self.raw(data))
    }

    /// The checksum of the parts' checksums, with their count.
    pub fn composite_of(self, parts: &[impl AsRef<[u8]>]) -> String {
        let joined: Vec<u8> = parts.iter().flat_map(|part| self.raw(part.as_ref())).collect();
        format!("{}-{}", self.of(&joined), parts.len())
    }

    fn raw(self, data: &[u8]) -> Vec<u8> {
        let crc =
            |algorithm, width: usize| crc_fast::checksum(algorithm, data).to_be_bytes()[8 - width..].to_vec();
        match self {
            Self::Crc32 => crc(CrcAlgorithm::Crc32IsoHdlc, 4),
            Self::Crc32c => crc(CrcAlgorithm::Crc32Iscsi, 4),
            Self::Crc64Nvme => crc(CrcAlgorithm::Crc64Nvme, 8),
            Self::Sha1 => Sha1::digest(data).to_vec(),
            Self::Sha256 => Sha256::digest(data).to_vec(),
        }
    }
}

pub fn content_md5(data: &[u8]) -> String {
    base64(&Md5::digest(data))
}

/// With its quotes.
pub fn etag_of(data: &[u8]) -> String {
    format!("\"{}\"", hex(&Md5::digest(data)))
}

pub fn multipart_etag_of(parts: &[impl AsRef<[u8]>]) -> String {
    let joined: Vec<u8> = parts.iter().flat_map(Md5::digest).collect();
    format!("\"{}-{}\"", hex(&Md5::digest(joined)), parts.len())
}

pub fn sha256_hex(data: &[u8]) -> String {
    hex(&Sha256::digest(data))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    hex_simd::encode_to_string(bytes, hex_simd::AsciiCase::Lower)
}

fn base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}
