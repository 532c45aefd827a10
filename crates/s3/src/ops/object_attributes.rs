//! GetObjectAttributes: what a HEAD tells, and the object's parts.

use http::HeaderName;
use http::header::LAST_MODIFIED;
use onefold_objects::{Object, Segment};

use super::list::MAX_PAGE;
use super::object::describe_opened;
use crate::call::Call;
use crate::checksum;
use crate::error::{Result, error};
use crate::head::Level;
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, date_header};
use crate::xml::Xml;

const WANTED: &str = "x-amz-object-attributes";
const MAX_PARTS: &str = "x-amz-max-parts";
const MARKER: &str = "x-amz-part-number-marker";
const NAMES: [&str; 5] = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"];

pub const OPERATIONS: &[Operation] =
    &[operation("GetObjectAttributes", "GET", Level::Object, &["attributes"], Action::GetObject, |call| {
        Box::pin(get(call))
    })
    .parameters(&["versionId"])
    .headers(&[&[WANTED, MAX_PARTS, MARKER], crate::encryption::HEADERS])];

async fn get(call: Call<'_>) -> Result<Response> {
    let list = call.head.joined_header(&HeaderName::from_static(WANTED))?.unwrap_or_default();
    if !list.split(',').all(|name| NAMES.contains(&name.trim())) {
        return Err(error!(InvalidArgument, "{WANTED} must list some of {}.", NAMES.join(", ")));
    }
    let [etag, sum, parts, class, size] = NAMES.map(|name| list.split(',').any(|given| given.trim() == name));
    let limit = call.head.parsed_header(MAX_PARTS)?.unwrap_or(MAX_PAGE).min(MAX_PAGE);
    let after = call.head.parsed_header(MARKER)?.unwrap_or(0);
    let answer = move |Object { summary, details, .. }: &Object| {
        let mut response = Xml::document("GetObjectAttributesResponse", |xml| {
            if etag {
                xml.value("ETag", summary.etag);
            }
            if sum && summary.checksum.is_some() {
                xml.element("Checksum", |xml| checksum::add_object_elements(xml, summary));
            }
            if parts && !details.segments.is_empty() {
                xml.element("ObjectParts", |xml| add_parts(xml, &details.segments, after, limit));
            }
            if class {
                xml.text("StorageClass", "STANDARD");
            }
            if size {
                xml.value("ObjectSize", summary.size);
            }
        });
        response.headers_mut().insert(LAST_MODIFIED, date_header(summary.modified));
        response
    };
    describe_opened(call, move |_, object| Ok(answer(object))).await
}

/// A finished object numbers its parts from 1, as `partNumber` does.
fn add_parts(xml: &mut Xml, parts: &[Segment], after: usize, limit: usize) {
    let start = after.min(parts.len());
    let end = parts.len().min(start + limit);
    xml.value("PartsCount", parts.len());
    xml.value("PartNumberMarker", after);
    xml.value("NextPartNumberMarker", end);
    xml.value("MaxParts", limit);
    xml.value("IsTruncated", end < parts.len());
    for (number, part) in (start + 1..).zip(&parts[start..end]) {
        xml.element("Part", |xml| {
            xml.value("PartNumber", number);
            xml.value("Size", part.size);
            checksum::add_digest_element(xml, part.digest);
        });
    }
}
