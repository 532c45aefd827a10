//! Entity tags: the MD5 of an object's bytes, or of its parts' MD5s.

use std::fmt;

use hex_simd::{AsciiCase, Out};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::AccountKey;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ETag {
    pub md5: [u8; 16],
    /// Zero for bytes that came in one piece.
    pub parts: u16,
    /// The key that `md5` is encrypted with. Only a tag as the map holds it has one.
    pub hidden_by: Option<AccountKey>,
}

impl ETag {
    pub fn whole(md5: [u8; 16]) -> Self {
        Self { md5, ..Self::default() }
    }

    pub(crate) fn of_parts(parts: impl ExactSizeIterator<Item = Self>) -> Self {
        let count = parts.len() as u16;
        let md5 = parts.fold(Md5::new(), |md5, part| md5.chain_update(part.md5));
        Self { md5: md5.finalize().into(), parts: count, hidden_by: None }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (hex, parts) = match text.split_once('-') {
            Some((hex, parts)) => (hex, parts.parse().ok().filter(|&parts| parts > 0)?),
            None => (text, 0),
        };
        Some(Self { md5: from_hex(hex)?, parts, hidden_by: None })
    }
}

impl fmt::Display for ETag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(&self.md5, f)?;
        if self.parts > 0 { write!(f, "-{}", self.parts) } else { Ok(()) }
    }
}

pub(crate) fn write_hex(bytes: &[u8; 16], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(hex_simd::encode_as_str(bytes, Out::from_slice(&mut [0; 32]), AsciiCase::Lower))
}

pub(crate) fn from_hex(text: &str) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    let valid = text.len() == 32 && hex_simd::decode(text.as_bytes(), Out::from_slice(&mut bytes)).is_ok();
    valid.then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_read_back_and_other_text_is_no_tag() {
        for text in ["d41d8cd98f00b204e9800998ecf8427e", "d41d8cd98f00b204e9800998ecf8427e-10000"] {
            assert_eq!(ETag::parse(text).unwrap().to_string(), text);
        }
        for text in ["", "d41d", "d41d8cd98f00b204e9800998ecf8427e-0", "x41d8cd98f00b204e9800998ecf8427e"] {
            assert_eq!(ETag::parse(text), None, "{text}");
        }
    }
}
