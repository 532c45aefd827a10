//! Content-MD5 and the `x-amz-checksum-*` family as they are spelled on the wire, and their verification.

use base64_simd::STANDARD;
use http::{HeaderMap, HeaderValue};
use onefold_objects::{Algorithm, Digest, Scope, Summary};

use crate::error::{Error, Result, error};
use crate::head::Head;
use crate::payload::TRAILER;
use crate::response::header_value;
use crate::xml::Xml;

pub const ALGORITHM: &str = "x-amz-checksum-algorithm";
pub const SDK_ALGORITHM: &str = "x-amz-sdk-checksum-algorithm";
pub const TYPE: &str = "x-amz-checksum-type";

/// With [`HEADERS`], what may declare a checksum of a request's body.
pub const OF_BODY: &[&str] = &[TRAILER, SDK_ALGORITHM, ALGORITHM];

/// These three tables are in the order of [`ALGORITHMS`], which is that of the enum.
pub const HEADERS: [&str; 5] = [
    "x-amz-checksum-crc32",
    "x-amz-checksum-crc32c",
    "x-amz-checksum-crc64nvme",
    "x-amz-checksum-sha1",
    "x-amz-checksum-sha256",
];
const NAMES: [&str; 5] = ["CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"];
const ELEMENTS: [&str; 5] =
    ["ChecksumCRC32", "ChecksumCRC32C", "ChecksumCRC64NVME", "ChecksumSHA1", "ChecksumSHA256"];
const ALGORITHMS: [Algorithm; 5] =
    [Algorithm::Crc32, Algorithm::Crc32c, Algorithm::Crc64Nvme, Algorithm::Sha1, Algorithm::Sha256];

pub fn algorithm_name(algorithm: Algorithm) -> &'static str {
    NAMES[algorithm as usize]
}

pub fn scope_name(scope: Scope) -> &'static str {
    match scope {
        Scope::FullObject => "FULL_OBJECT",
        Scope::Composite => "COMPOSITE",
    }
}

fn find(table: [&str; 5], name: &str) -> Result<Algorithm> {
    let at = table.iter().position(|known| known.eq_ignore_ascii_case(name));
    at.map(|at| ALGORITHMS[at])
        .ok_or_else(|| error!(NotImplemented, "The checksum {name:?} is not implemented."))
}

pub fn requested_algorithm(head: &Head) -> Result<Option<Algorithm>> {
    head.header(ALGORITHM)?.map(|name| find(NAMES, name)).transpose()
}

pub fn requested_scope(head: &Head) -> Result<Option<Scope>> {
    let Some(name) = head.header(TYPE)? else { return Ok(None) };
    let scope = [Scope::FullObject, Scope::Composite].into_iter().find(|&scope| scope_name(scope) == name);
    scope.map(Some).ok_or_else(|| error!(InvalidRequest, "{name:?} is not a checksum type."))
}

/// The one value among those of the five algorithms, in their order, that is given.
pub fn only_one(values: [Option<&str>; 5]) -> Result<Option<(Algorithm, &str)>> {
    let mut given =
        ALGORITHMS.into_iter().zip(values).filter_map(|(algorithm, value)| Some((algorithm, value?)));
    let first = given.next();
    if given.next().is_some() { Err(several()) } else { Ok(first) }
}

pub fn given_in_headers(head: &Head) -> Result<Option<(Algorithm, &str)>> {
    let mut values = [None; 5];
    for (value, name) in values.iter_mut().zip(HEADERS) {
        *value = head.header(name)?;
    }
    only_one(values)
}

pub fn parse(algorithm: Algorithm, base64: &str) -> Result<Digest> {
    let digest = STANDARD.decode_to_vec(base64).ok().and_then(|bytes| Digest::new(algorithm, &bytes));
    digest.ok_or_else(|| error!(InvalidRequest, "The value of {} is not valid.", HEADERS[algorithm as usize]))
}

fn several() -> Error {
    error!(InvalidRequest, "A request may carry only one x-amz-checksum-* value.")
}

/// What a request says that its own body hashes to.
#[derive(Default)]
pub struct Declared {
    pub md5: Option<[u8; 16]>,
    /// That of the header, of the trailer to come, or that which the server is asked to use.
    pub algorithm: Option<Algorithm>,
    digest: Option<Digest>,
}

impl Declared {
    pub fn md5_only(head: &Head) -> Result<Self> {
        let parse = |base64| STANDARD.decode_to_vec(base64).ok()?.try_into().ok();
        let invalid = || error!(InvalidDigest, "The Content-MD5 is not valid.");
        let md5 = head.header("content-md5")?.map(|base64| parse(base64).ok_or_else(invalid)).transpose()?;
        Ok(Self { md5, ..Self::default() })
    }

    pub fn new(head: &Head) -> Result<Self> {
        let digest = given_in_headers(head)?.map(|(algorithm, value)| parse(algorithm, value)).transpose()?;
        let algorithm = match (digest, head.header(TRAILER)?) {
            (Some(_), Some(_)) => return Err(several()),
            (Some(digest), None) => Some(digest.algorithm()),
            (None, Some(trailer)) => Some(find(HEADERS, trailer)?),
            (None, None) if head.headers.contains_key(SDK_ALGORITHM) => {
                return Err(error!(
                    InvalidRequest,
                    "{SDK_ALGORITHM} is given without a checksum or a trailer."
                ));
            }
            (None, None) => requested_algorithm(head)?,
        };
        Ok(Self { algorithm, digest, ..Self::md5_only(head)? })
    }

    /// Compares with what the body did hash to. Each hash that was declared must be given.
    pub fn verify(&self, md5: Option<[u8; 16]>, digest: Option<Digest>, trailer: Option<&str>) -> Result<()> {
        if self.md5.is_some() && self.md5 != md5 {
            return Err(error!(BadDigest, "The Content-MD5 is not that of the body."));
        }
        let trailing = self.algorithm.zip(trailer).map(|(algorithm, value)| parse(algorithm, value));
        match trailing.transpose()?.or(self.digest) {
            Some(declared) if Some(declared) != digest => Err(error!(
                BadDigest,
                "The {} is not that of the body.",
                algorithm_name(declared.algorithm())
            )),
            _ => Ok(()),
        }
    }
}

pub fn add_digest_header(headers: &mut HeaderMap, digest: Option<Digest>) {
    if let Some(digest) = digest {
        headers.insert(
            HEADERS[digest.algorithm() as usize],
            header_value(STANDARD.encode_to_string(digest.bytes())),
        );
    }
}

pub fn add_type_header(headers: &mut HeaderMap, scope: Scope) {
    headers.insert(TYPE, HeaderValue::from_static(scope_name(scope)));
}

pub fn add_object_headers(headers: &mut HeaderMap, object: &Summary) {
    if let Some((at, value, scope)) = spell(object) {
        headers.insert(HEADERS[at], header_value(value));
        add_type_header(headers, scope);
    }
}

pub fn add_digest_element(xml: &mut Xml, digest: Option<Digest>) {
    if let Some(digest) = digest {
        xml.value(ELEMENTS[digest.algorithm() as usize], STANDARD.encode_to_string(digest.bytes()));
    }
}

pub fn add_object_elements(xml: &mut Xml, object: &Summary) {
    if let Some((at, value, scope)) = spell(object) {
        xml.value(ELEMENTS[at], value);
        xml.text("ChecksumType", scope_name(scope));
    }
}

pub fn add_scheme_elements(xml: &mut Xml, algorithm: Algorithm, scope: Scope) {
    xml.text("ChecksumAlgorithm", algorithm_name(algorithm));
    xml.text("ChecksumType", scope_name(scope));
}

/// An object's checksum: its place in the tables, its value and its type.
fn spell(object: &Summary) -> Option<(usize, String, Scope)> {
    let checksum = object.checksum?;
    let mut value = STANDARD.encode_to_string(checksum.digest.bytes());
    if checksum.scope == Scope::Composite {
        value = format!("{value}-{}", object.etag.parts);
    }
    Some((checksum.digest.algorithm() as usize, value, checksum.scope))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code_of;

    fn verdict(headers: &[(&str, &str)], trailer: Option<&str>) -> String {
        let declared = Declared::new(&Head::of("PUT /bucket/key", headers).unwrap());
        code_of(
            declared
                .and_then(|declared| declared.verify(Some([0; 16]), Some(Digest::Crc32([0; 4])), trailer)),
        )
    }

    #[test]
    fn the_tables_are_in_the_order_of_the_enum() {
        for (at, algorithm) in ALGORITHMS.into_iter().enumerate() {
            assert_eq!(algorithm as usize, at);
            let name = format!("{algorithm:?}").to_uppercase();
            assert!([HEADERS, NAMES, ELEMENTS].iter().all(|table| table[at].to_uppercase().ends_with(&name)));
        }
    }

    #[test]
    fn a_declared_hash_must_be_well_formed_and_right() {
        assert_eq!(verdict(&[("content-md5", "AAAAAAAAAAAAAAAAAAAAAA==")], None), "ok");
        assert_eq!(verdict(&[("content-md5", "BAAAAAAAAAAAAAAAAAAAAA==")], None), "BadDigest");
        assert_eq!(verdict(&[("content-md5", "AAAA")], None), "InvalidDigest");
        for (value, code) in [("AAAAAA==", "ok"), ("BAAAAA==", "BadDigest"), ("AAAA", "InvalidRequest")] {
            assert_eq!(verdict(&[(HEADERS[0], value)], None), code);
            assert_eq!(verdict(&[(TRAILER, HEADERS[0])], Some(value)), code);
        }
        assert_eq!(verdict(&[(HEADERS[0], "AAAAAA=="), (HEADERS[1], "AAAAAA==")], None), "InvalidRequest");
        assert_eq!(verdict(&[(SDK_ALGORITHM, "CRC32")], None), "InvalidRequest");
    }
}
