//! The headers that are stored with an object: its content headers and its user metadata, byte for byte.

use http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_TYPE, EXPIRES,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use onefold_objects::Attributes;

use crate::error::{Result, error};
use crate::head::Head;

pub const METADATA_PREFIX: &str = "x-amz-meta-";

const CONTENT_HEADERS: [HeaderName; 6] =
    [CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_TYPE, EXPIRES];

const MAX_METADATA: usize = 2 << 10;
const MAX_ATTRIBUTES: usize = 8 << 10;

pub fn from_request(head: &Head) -> Result<Attributes> {
    let (mut attributes, mut metadata_len, mut len) = (Attributes::new(), 0, 0);
    for name in head.headers.keys() {
        let metadata = name.as_str().strip_prefix(METADATA_PREFIX);
        if metadata.is_none() && !CONTENT_HEADERS.contains(name) {
            continue;
        }
        let mut value = head.joined_header(name)?.unwrap_or_default();
        if name == CONTENT_ENCODING {
            value = without_aws_chunked(value);
        }
        metadata_len += metadata.map_or(0, |name| name.len() + value.len());
        len += name.as_str().len() + value.len();
        if metadata.is_some() || !value.is_empty() {
            attributes.push((name.as_str().into(), value));
        }
    }
    if metadata_len > MAX_METADATA {
        return Err(error!(MetadataTooLarge, "User metadata is at most 2 KiB."));
    }
    if len > MAX_ATTRIBUTES {
        return Err(error!(RequestHeaderSectionTooLarge, "An object's headers are at most 8 KiB."));
    }
    Ok(attributes)
}

/// That coding describes the request, not the object.
fn without_aws_chunked(codings: String) -> String {
    let kept: Vec<_> = codings.split(',').filter(|coding| coding.trim() != "aws-chunked").collect();
    kept.join(",").trim().into()
}

/// Adds the stored headers, then the request's `response-*` overrides.
pub fn add_to_response(headers: &mut HeaderMap, attributes: Attributes, head: &Head) -> Result<()> {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("binary/octet-stream"));
    let overrides = head
        .parameters
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix("response-")?.to_owned(), value.clone())));
    for (name, value) in attributes.into_iter().chain(overrides) {
        let (Ok(header), Ok(value)) =
            (HeaderName::try_from(&name), HeaderValue::try_from(value.into_bytes()))
        else {
            return Err(error!(InvalidArgument, "The value for {name:?} cannot be sent as a header."));
        };
        headers.insert(header, value);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code_of;

    #[test]
    fn headers_are_kept_as_given_less_the_transfer_coding() {
        let given = [
            ("content-encoding", "aws-chunked, gzip"),
            ("expires", "0"),
            ("x-amz-meta-a", "é"),
            ("x-amz-meta-a", "2"),
            ("x-amz-meta-empty", ""),
            ("user-agent", "x"),
        ];
        let kept = from_request(&Head::of("PUT /bucket/key", &given).unwrap()).unwrap();
        let expected = [
            ("content-encoding", "gzip"),
            ("expires", "0"),
            ("x-amz-meta-a", "é,2"),
            ("x-amz-meta-empty", ""),
        ];
        assert_eq!(kept, expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }

    #[test]
    fn an_override_cannot_smuggle_in_a_header() {
        let head = Head::of("GET /bucket/key?response-content-type=a%0D%0ASet-Cookie:b", &[]).unwrap();
        assert_eq!(code_of(add_to_response(&mut HeaderMap::new(), Vec::new(), &head)), "InvalidArgument");
    }
}
