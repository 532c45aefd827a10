//! Tags in headers and in XML, and their limits.

use http::HeaderMap;
use onefold_objects::TagSet;
use s3s::dto::Tag;

use crate::error::{Result, error};
use crate::head::Head;
use crate::percent;
use crate::xml::Xml;

pub const HEADER: &str = "x-amz-tagging";
pub const ON_OBJECT: usize = 10;
pub const ON_BUCKET: usize = 50;

/// In UTF-16 units, as AWS counts them.
const MAX_KEY: usize = 128;
const MAX_VALUE: usize = 256;

/// The header is spelt like a query.
pub fn from_request(head: &Head) -> Result<TagSet> {
    let decode = |text: &str| {
        let decoded = percent::decode(&text.replace('+', " ")).map(String::from);
        decoded.ok_or_else(|| error!(InvalidArgument, "{HEADER} does not decode to UTF-8."))
    };
    let Some(text) = head.header(HEADER)? else { return Ok(TagSet::new()) };
    let pairs = text.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    checked(pairs.map(|(key, value)| Ok((decode(key)?, decode(value)?))).collect::<Result<_>>()?, ON_OBJECT)
}

pub fn from_xml(tags: impl IntoIterator<Item = Tag>, most: usize) -> Result<TagSet> {
    let pair =
        |tag: Tag| tag.key.zip(tag.value).ok_or_else(|| error!(MalformedXML, "A tag has a Key and a Value."));
    checked(tags.into_iter().map(pair).collect::<Result<_>>()?, most)
}

fn checked(mut tags: TagSet, most: usize) -> Result<TagSet> {
    if tags.len() > most {
        return Err(error!(InvalidTag, "There can be at most {most} tags."));
    }
    for (key, value) in &tags {
        if !(1..=MAX_KEY).contains(&key.encode_utf16().count()) || value.encode_utf16().count() > MAX_VALUE {
            return Err(error!(InvalidTag, "A tag's key is 1 to 128 characters, and its value at most 256."));
        }
        if key.starts_with("aws:") || key.contains(char::is_control) || value.contains(char::is_control) {
            return Err(error!(InvalidTag, "The tag {key:?} starts with aws: or has a control character."));
        }
    }
    tags.sort_unstable();
    match tags.array_windows().find(|[a, b]| a.0 == b.0) {
        Some([(key, _), _]) => Err(error!(InvalidTag, "The tag {key:?} is given twice.")),
        None => Ok(tags),
    }
}

pub fn add_count(headers: &mut HeaderMap, tags: &TagSet) {
    if !tags.is_empty() {
        headers.insert("x-amz-tagging-count", tags.len().into());
    }
}

pub fn add_elements(xml: &mut Xml, tags: &TagSet) {
    for (key, value) in tags {
        xml.element("Tag", |xml| {
            xml.text("Key", key);
            xml.text("Value", value);
        });
    }
}
