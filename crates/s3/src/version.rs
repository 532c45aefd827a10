//! Version ids in requests and responses.

use http::{HeaderMap, HeaderName, HeaderValue};
use onefold_objects::{Bucket, VersionId, Versioning};

use crate::error::{Result, error};
use crate::head::Head;
use crate::response::header_value;

pub const ID: HeaderName = HeaderName::from_static("x-amz-version-id");
pub const SOURCE_ID: HeaderName = HeaderName::from_static("x-amz-copy-source-version-id");

pub fn parse(id: Option<&str>) -> Result<Option<VersionId>> {
    let parse =
        |id| VersionId::parse(id).ok_or_else(|| error!(InvalidArgument, "The version id is not valid."));
    id.map(parse).transpose()
}

/// The version that the request's `versionId` names.
pub fn requested(head: &Head) -> Result<Option<VersionId>> {
    parse(head.parameter("versionId"))
}

pub fn delete_marker() -> (HeaderName, HeaderValue) {
    (HeaderName::from_static("x-amz-delete-marker"), HeaderValue::from_static("true"))
}

/// For a version that was read or amended. A bucket that never had versioning names none.
pub fn add_found(headers: &mut HeaderMap, name: HeaderName, id: VersionId, bucket: &Bucket) {
    if id != VersionId::Null || bucket.versioning != Versioning::Off {
        headers.insert(name, header_value(id));
    }
}

/// For a version that was just made.
pub fn add_made(headers: &mut HeaderMap, id: VersionId) {
    if id != VersionId::Null {
        headers.insert(ID, header_value(id));
    }
}
