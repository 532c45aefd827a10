//! Bytes with a checksum for each page, made where the bytes were made and kept with them on disk.

use bytes::Bytes;

pub const PAGE: usize = 64 << 10;

/// CRC-32C.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

#[derive(Clone, Debug, Default)]
pub struct Payload {
    pub bytes: Bytes,
    pub checksums: Vec<u32>,
}

impl Payload {
    pub fn new(bytes: Bytes) -> Self {
        Self { checksums: bytes.chunks(PAGE).map(checksum).collect(), bytes }
    }

    /// One checksum over those of the pages.
    pub fn digest(&self) -> u32 {
        checksum(&self.checksums.iter().flat_map(|sum| sum.to_le_bytes()).collect::<Vec<_>>())
    }
}

/// Whether `bytes`, which start at a page, match the first of `checksums`.
pub(crate) fn pages_match(bytes: &[u8], checksums: &[u32]) -> bool {
    let pages = bytes.chunks(PAGE);
    pages.len() <= checksums.len() && pages.zip(checksums).all(|(page, &sum)| checksum(page) == sum)
}
