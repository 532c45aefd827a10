//! The one encoding of stored records: a version byte, then bincode with variable-length integers.
//!
//! bincode is positional. Changing a record's fields or the order of an enum's variants needs a new
//! version, and a way to read the old one.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Keeps a damaged length from becoming a huge allocation.
const LIMIT: usize = 256 << 20;
const CONFIG: Configuration<LittleEndian, Varint, Limit<LIMIT>> = bincode::config::standard().with_limit();

pub trait Record: Serialize + DeserializeOwned {
    /// What error messages call it.
    const NAME: &'static str;
    const VERSION: u8;

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        self.encode_into(&mut bytes);
        bytes
    }

    fn encode_into(&self, bytes: &mut Vec<u8>) {
        bytes.push(Self::VERSION);
        bincode::serde::encode_into_std_write(self, bytes, CONFIG).expect("records encode into memory");
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        match Self::decode_prefix(bytes)? {
            (record, used) if used == bytes.len() => Ok(record),
            _ => Err(Error::Damaged(format!("{} is followed by stray bytes", Self::NAME))),
        }
    }

    /// Decodes the record at the start of `bytes`, and tells how long it was.
    fn decode_prefix(bytes: &[u8]) -> Result<(Self, usize)> {
        let name = Self::NAME;
        match bytes.split_first() {
            Some((&version, rest)) if version == Self::VERSION => {
                bincode::serde::decode_from_slice(rest, CONFIG)
                    .map(|(record, used)| (record, used + 1))
                    .map_err(|error| Error::Damaged(format!("{name} does not decode: {error}")))
            }
            Some((version, _)) => Err(Error::Damaged(format!(
                "{name} has format version {version}, and this build reads version {}",
                Self::VERSION
            ))),
            None => Err(Error::Damaged(format!("{name} is empty"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Sample(u64, String);

    impl Record for Sample {
        const NAME: &'static str = "a sample";
        const VERSION: u8 = 3;
    }

    #[test]
    fn only_whole_records_of_the_known_version_decode() {
        let bytes = Sample(300, "ab".into()).encode();
        assert_eq!(bytes, [3, 251, 44, 1, 2, b'a', b'b']);
        assert_eq!(Sample::decode(&bytes), Ok(Sample(300, "ab".into())));
        assert!(Sample::decode(&bytes[..6]).is_err());
        assert!(Sample::decode(&[&bytes[..], &[0]].concat()).is_err());
        let newer = Sample::decode(&[&[4], &bytes[1..]].concat()).unwrap_err();
        assert!(newer.to_string().contains("format version 4"), "{newer}");
    }
}
