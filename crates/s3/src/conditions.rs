//! The `If-*` headers of reads, writes and the sources of copies.

use onefold_objects::{Conditions, ETag, Refusal, Summary, Tags};
use s3s::dto::{Timestamp, TimestampFormat};

use crate::error::Result;
use crate::head::Head;
use crate::response::wire_time;

pub const ON_READ: [&str; 4] = ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since"];
pub const ON_WRITE: [&str; 2] = ["if-match", "if-none-match"];
pub const ON_SOURCE: [&str; 4] = [
    "x-amz-copy-source-if-match",
    "x-amz-copy-source-if-none-match",
    "x-amz-copy-source-if-modified-since",
    "x-amz-copy-source-if-unmodified-since",
];

/// A tag with or without its quotes.
pub fn parse_etag(text: &str) -> Option<ETag> {
    ETag::parse(text.trim().trim_matches('"'))
}

/// Text that is no tag of ours is left out, since it can match nothing.
pub fn parse_tags(list: &str) -> Tags {
    if list.trim().trim_matches('"') == "*" {
        Tags::Any
    } else {
        Tags::OneOf(list.split(',').filter_map(parse_etag).collect())
    }
}

/// HTTP has a date that does not parse ignored.
fn date(head: &Head, name: &str) -> Result<Option<Timestamp>> {
    Ok(head.header(name)?.and_then(|text| Timestamp::parse(TimestampFormat::HttpDate, text).ok()))
}

pub fn on_write(head: &Head) -> Result<Conditions> {
    let [if_match, if_none_match] = ON_WRITE.map(|name| head.header(name).map(|list| list.map(parse_tags)));
    Ok(Conditions { if_match: if_match?, if_none_match: if_none_match? })
}

/// Whether the client lacks this object, by the headers `names`. A failed precondition is an error.
pub fn is_modified(head: &Head, names: [&str; 4], object: &Summary) -> Result<bool> {
    let [if_match, if_none_match, if_modified_since, if_unmodified_since] = names;
    let modified_after = |since| wire_time(object.modified.whole_seconds()) > since;
    // A tag, where there is one, overrules the date beside it.
    let holds = match head.header(if_match)? {
        Some(list) => parse_tags(list).contains(object.etag),
        None => !date(head, if_unmodified_since)?.is_some_and(modified_after),
    };
    if !holds {
        return Err(Refusal::PreconditionFailed.into());
    }
    Ok(match head.header(if_none_match)? {
        Some(list) => !parse_tags(&list.replace("W/", "")).contains(object.etag),
        None => date(head, if_modified_since)?.is_none_or(modified_after),
    })
}

/// Whether `If-Range`, if there is one, names this object.
pub fn range_applies(head: &Head, object: &Summary) -> Result<bool> {
    let Some(validator) = head.header("if-range")? else { return Ok(true) };
    Ok(parse_etag(validator) == Some(object.etag)
        || date(head, "if-range")? == Some(wire_time(object.modified.whole_seconds())))
}

#[cfg(test)]
mod tests {
    use onefold_objects::{AccountId, VersionId};

    use super::*;

    #[test]
    fn tags_overrule_dates_and_dates_count_in_whole_seconds() {
        let object = Summary {
            id: VersionId::Null,
            delete_marker: false,
            owner: AccountId::ROOT,
            modified: onefold_objects::Timestamp(1_500),
            size: 0,
            etag: ETag::default(),
            checksum: None,
        };
        let (before, at) = ("Thu, 01 Jan 1970 00:00:00 GMT", "Thu, 01 Jan 1970 00:00:01 GMT");
        let (listed, weak) = (format!("\"other\", \"{}\"", object.etag), format!("W/\"{}\"", object.etag));
        for (headers, expected) in [
            (&[("if-match", &listed[..]), ("if-unmodified-since", before)][..], Some(true)),
            (&[("if-match", &weak)], None),
            (&[("if-unmodified-since", before)], None),
            (&[("if-unmodified-since", at)], Some(true)),
            (&[("if-none-match", &weak), ("if-modified-since", before)], Some(false)),
            (&[("if-modified-since", at)], Some(false)),
            (&[("if-modified-since", "yesterday")], Some(true)),
        ] {
            let head = Head::of("GET /bucket/key", headers).unwrap();
            assert_eq!(is_modified(&head, ON_READ, &object).ok(), expected, "{headers:?}");
        }
    }
}
