//! Copying an object, or a range of one into a part. The caller must be allowed to read the source.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use onefold_objects::{Bucket, Object, Refusal, Role};
use s3s::dto::{CopySource, ParseCopySourceError};

use super::multipart::{required_part_number, upload_id};
use super::object::add_made;
use crate::access::Petition;
use crate::call::{Call, EXPECTED_SOURCE_OWNER};
use crate::error::{Error, Result, error};
use crate::head::{Head, Level, key_too_long};
use crate::operation::{Action, Names, Operation, operation};
use crate::payload::MAX_DATA;
use crate::response::Response;
use crate::xml::Xml;
use crate::{checksum, conditions, description, encryption, version};

pub const SOURCE: &str = "x-amz-copy-source";
pub const RANGE: &str = "x-amz-copy-source-range";
pub const DIRECTIVE: &str = "x-amz-metadata-directive";
const TAG_DIRECTIVE: &str = "x-amz-tagging-directive";

/// An operation is a copy if these are the first of its headers.
pub const SOURCE_HEADERS: Names = &[SOURCE, EXPECTED_SOURCE_OWNER];

pub const OPERATIONS: &[Operation] = &[
    operation("CopyObject", "PUT", Level::Object, &[], Action::PutObject, |call| Box::pin(object(call)))
        .headers(&[
            SOURCE_HEADERS,
            description::HEADERS,
            &conditions::ON_SOURCE,
            &conditions::ON_WRITE,
            encryption::HEADERS,
            &encryption::OF_SOURCE,
            &[DIRECTIVE, TAG_DIRECTIVE, checksum::ALGORITHM],
        ]),
    operation("UploadPartCopy", "PUT", Level::Object, &["uploadId"], Action::PutObject, |call| {
        Box::pin(part(call))
    })
    .parameters(&["partNumber"])
    .headers(&[
        SOURCE_HEADERS,
        &conditions::ON_SOURCE,
        &[RANGE],
        encryption::HEADERS,
        &encryption::OF_SOURCE,
    ]),
];

pub async fn object(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let bucket = call.bucket()?;
    let [replaces, replaces_tags] = [is_replace(head, DIRECTIVE)?, is_replace(head, TAG_DIRECTIVE)?];
    let algorithm = checksum::requested_algorithm(head)?;
    let conditions = conditions::on_write(head)?;
    let Source { mut object, bucket: source_bucket, petition, is_target } = Source::open(&call).await?;
    if object.summary.size > MAX_DATA {
        return Err(too_large());
    }
    if !replaces_tags && !object.details.description.tags.is_empty() {
        petition.require_on(&source_bucket, Action::GetObjectTagging, &object.details.description)?;
    }
    call.petition.copy_tags(&object.details.description.tags);
    // Describing the copy may make a named key, which only an allowed request can.
    call.objects.admit(&head.bucket).await?;
    let mut description = description::from_request(&call, &bucket).await?;
    let told = encryption::headers(description.encryption.as_deref(), head);
    if is_target
        && !encryption::is_mentioned(head)
        && description.encryption == object.details.description.encryption
        && !replaces
        && !replaces_tags
        && algorithm.is_none()
        && !head.headers.contains_key("x-amz-storage-class")
    {
        return Err(error!(InvalidRequest, "A copy of an object onto itself must change something."));
    }
    if !replaces {
        description.attributes = std::mem::take(&mut object.details.description.attributes);
    }
    if !replaces_tags {
        description.tags = std::mem::take(&mut object.details.description.tags);
    }
    let (tags, source_id) = (description.tags.clone(), object.summary.id);
    let copy =
        call.objects.copy(object, &bucket, head.key.clone(), description, algorithm, conditions).await?;
    let mut response = Xml::document("CopyObjectResult", |xml| {
        xml.time("LastModified", copy.modified);
        xml.etag(copy.etag);
        checksum::add_object_elements(xml, &copy);
    });
    version::add_found(response.headers_mut(), version::SOURCE_ID, source_id, &source_bucket);
    response.headers_mut().extend(told);
    add_made(response.headers_mut(), &call, bucket, &copy, &tags);
    Ok(response)
}

pub fn keeps_tags(head: &Head) -> bool {
    matches!(is_replace(head, TAG_DIRECTIVE), Ok(false))
}

/// The source's bucket, key and version id.
pub fn source(head: &Head) -> Result<(String, String, Option<String>)> {
    match CopySource::parse(head.header(SOURCE)?.unwrap_or_default()) {
        Ok(CopySource::Bucket { bucket, key, version_id }) if !key.is_empty() => {
            Ok((bucket.into(), key.into(), version_id.map(String::from)))
        }
        Ok(CopySource::AccessPoint { .. } | CopySource::Outpost { .. }) => {
            Err(error!(NotImplemented, "Access points are not implemented."))
        }
        Err(ParseCopySourceError::InvalidKey) => Err(key_too_long()),
        _ => Err(error!(InvalidArgument, "{SOURCE} must be a bucket, a slash and an encoded key.")),
    }
}

fn is_replace(head: &Head, directive: &str) -> Result<bool> {
    match head.header(directive)? {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(error!(InvalidArgument, "{directive} is COPY or REPLACE.")),
    }
}

/// The bytes are read, since the part needs their MD5. They deduplicate against the source.
pub async fn part(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let bucket = call.bucket()?;
    let (id, number) = (upload_id(head)?, required_part_number(head)?);
    let upload = call.objects.upload(&bucket, head.key.clone(), id).await?;
    let Source { object: source, bucket: source_bucket, .. } = Source::open(&call).await?;
    let range = source_range(head.header(RANGE)?, source.summary.size)?;

    let algorithm = upload.scheme.map(|scheme| scheme.algorithm);
    let encryption = call.objects.unlock_upload(upload, encryption::of_upload(head)?.as_ref()).await?;
    let told = encryption::headers(encryption.as_deref(), head);
    let mut writer =
        call.objects.writer_under(encryption, &bucket, range.end - range.start, algorithm).await?;
    writer.for_upload(id);
    writer.write_range_of(call.objects, &source, range).await?;
    let data = writer.finish(Role::Part).await?;
    let part = call.objects.put_part(&bucket, head.key.clone(), id, number, data).await?;
    let mut response = Xml::document("CopyPartResult", |xml| {
        xml.time("LastModified", part.modified);
        xml.etag(part.etag);
        checksum::add_digest_element(xml, part.digest);
    });
    version::add_found(response.headers_mut(), version::SOURCE_ID, source.summary.id, &source_bucket);
    response.headers_mut().extend(told);
    Ok(response)
}

struct Source {
    object: Object,
    bucket: Arc<Bucket>,
    petition: Arc<Petition>,
    /// It is the current version of the key that is written, and no id names it.
    is_target: bool,
}

impl Source {
    async fn open(call: &Call<'_>) -> Result<Self> {
        let (name, key, version_id) = source(&call.head)?;
        let version = version::parse(version_id.as_deref())?;
        let key = Bytes::from(key);
        let is_target = name == call.head.bucket && key == call.head.key && version.is_none();
        let petition = Arc::new(call.petition.for_source(&call.head, key.clone(), version_id.as_deref())?);
        let objects = call.objects.clone().permitted(petition.clone());
        let bucket = objects.admit(&name).await?;
        let mut object = match objects.get_version(&bucket, key, version).await {
            Err(onefold_objects::Error::Refused(Refusal::IsDeleteMarker(..))) => {
                return Err(error!(InvalidRequest, "The source of a copy cannot be a delete marker."));
            }
            // The marker's headers would pass for those of the key that is written.
            Err(onefold_objects::Error::Refused(Refusal::Deleted(_))) => {
                return Err(Refusal::NoSuchKey.into());
            }
            found => found?,
        };
        encryption::open_source(call, &mut object).await?;
        if !conditions::is_modified(&call.head, conditions::ON_SOURCE, &object.summary)? {
            return Err(Refusal::PreconditionFailed.into());
        }
        Ok(Self { object, bucket: call.objects.settings(bucket), petition, is_target })
    }
}

/// Unlike a GET's, this range has both ends and is never clamped.
fn source_range(header: Option<&str>, size: u64) -> Result<Range<u64>> {
    let range = match header.map(s3s::dto::Range::parse) {
        None => 0..size,
        Some(Ok(s3s::dto::Range::Int { first, last: Some(last) })) if last < size => first..last + 1,
        Some(Ok(s3s::dto::Range::Int { last: Some(_), .. })) => {
            return Err(error!(InvalidRange, "{RANGE} lies outside the source's {size} bytes."));
        }
        Some(_) => return Err(error!(InvalidArgument, "{RANGE} must have the form bytes=first-last.")),
    };
    if range.end - range.start > MAX_DATA { Err(too_large()) } else { Ok(range) }
}

fn too_large() -> Error {
    error!(InvalidRequest, "One copy is at most 5 GiB. Copy a larger object in parts.")
}
