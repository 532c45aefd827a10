//! Copying an object, or a range of one into a part. The caller must be allowed to read the source.

use std::ops::Range;

use bytes::Bytes;
use onefold_objects::{Object, Refusal, Role};
use s3s::dto::{CopySource, ParseCopySourceError};

use super::multipart::{required_part_number, upload_id};
use crate::call::{Call, EXPECTED_SOURCE_OWNER};
use crate::error::{Error, Result, error};
use crate::head::{Level, key_too_long};
use crate::operation::{Action, Names, Operation, operation};
use crate::payload::MAX_DATA;
use crate::response::Response;
use crate::xml::Xml;
use crate::{checksum, conditions, description, unbuilt};

pub const SOURCE: &str = "x-amz-copy-source";
pub const RANGE: &str = "x-amz-copy-source-range";
pub const DIRECTIVE: &str = "x-amz-metadata-directive";

/// An operation is a copy if these are the first of its headers.
pub const SOURCE_HEADERS: Names = &[SOURCE, EXPECTED_SOURCE_OWNER];

pub const OPERATIONS: &[Operation] = &[
    operation("CopyObject", "PUT", Level::Object, &[], Action::PutObject, |call| Box::pin(object(call)))
        .headers(&[
            SOURCE_HEADERS,
            description::HEADERS,
            &conditions::ON_SOURCE,
            &conditions::ON_WRITE,
            &[DIRECTIVE, checksum::ALGORITHM],
        ]),
    operation("UploadPartCopy", "PUT", Level::Object, &["uploadId"], Action::PutObject, |call| {
        Box::pin(part(call))
    })
    .parameters(&["partNumber"])
    .headers(&[SOURCE_HEADERS, &conditions::ON_SOURCE, &[RANGE]]),
];

pub async fn object(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let bucket = call.bucket().await?;
    let mut description = description::from_request(head, &bucket)?;
    let replaces = match head.header(DIRECTIVE)? {
        None | Some("COPY") => false,
        Some("REPLACE") => true,
        Some(_) => return Err(error!(InvalidArgument, "{DIRECTIVE} is COPY or REPLACE.")),
    };
    let algorithm = checksum::requested_algorithm(head)?;
    let conditions = conditions::on_write(head)?;
    let Source { mut object, is_target } = Source::open(&call).await?;
    if object.summary.size > MAX_DATA {
        return Err(too_large());
    }
    if is_target && !replaces && algorithm.is_none() && !head.headers.contains_key("x-amz-storage-class") {
        return Err(error!(InvalidRequest, "A copy of an object onto itself must change something."));
    }
    if !replaces {
        description.attributes = std::mem::take(&mut object.details.description.attributes);
    }
    let copy =
        call.objects.copy(object, &bucket, head.key.clone(), description, algorithm, conditions).await?;
    Ok(Xml::document("CopyObjectResult", |xml| {
        xml.time("LastModified", copy.modified);
        xml.etag(copy.etag);
        checksum::add_object_elements(xml, &copy);
    }))
}

/// The bytes are read, since the part needs their MD5. They deduplicate against the source.
pub async fn part(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let bucket = call.bucket().await?;
    let (id, number) = (upload_id(head)?, required_part_number(head)?);
    let upload = call.objects.upload(&bucket, head.key.clone(), id).await?;
    let source = Source::open(&call).await?.object;
    let range = source_range(head.header(RANGE)?, source.summary.size)?;

    let algorithm = upload.scheme.map(|scheme| scheme.algorithm);
    let mut writer = call.objects.writer(&bucket, range.end - range.start, algorithm).await?;
    writer.for_upload(id);
    writer.write_range_of(call.objects, &source, range).await?;
    let data = writer.finish(Role::Part).await?;
    let part = call.objects.put_part(&bucket, head.key.clone(), id, number, data).await?;
    Ok(Xml::document("CopyPartResult", |xml| {
        xml.time("LastModified", part.modified);
        xml.etag(part.etag);
        checksum::add_digest_element(xml, part.digest);
    }))
}

struct Source {
    object: Object,
    is_target: bool,
}

impl Source {
    async fn open(call: &Call<'_>) -> Result<Self> {
        let (name, key, version_id) = match CopySource::parse(call.head.header(SOURCE)?.unwrap_or_default()) {
            Ok(CopySource::Bucket { bucket, key, version_id }) if !key.is_empty() => {
                (bucket, key, version_id)
            }
            Ok(CopySource::AccessPoint { .. } | CopySource::Outpost { .. }) => {
                return Err(error!(NotImplemented, "Access points are not implemented."));
            }
            Err(ParseCopySourceError::InvalidKey) => return Err(key_too_long()),
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "{SOURCE} must be a bucket, a slash and an encoded key."
                ));
            }
        };
        unbuilt::check_version_id(version_id.as_deref())?;
        let key = Bytes::from(String::from(key));
        let is_target = *name == call.head.bucket && key == call.head.key;
        let object = call.objects.get(&*call.source_bucket(&name).await?, key).await?;
        if !conditions::is_modified(&call.head, conditions::ON_SOURCE, &object.summary)? {
            return Err(Refusal::PreconditionFailed.into());
        }
        Ok(Self { object, is_target })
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
