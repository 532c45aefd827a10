//! Writing and reading whole objects, and ranges and parts of them.

use std::ops::Range;
use std::sync::Arc;

use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, ETAG, EXPIRES, LAST_MODIFIED, RANGE,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use onefold_objects::{Amendment, Bucket, Digest, Object, Summary, TagSet};

use super::multipart::part_number;
use crate::call::Call;
use crate::error::{Error, Result, error};
use crate::head::{Head, Level};
use crate::operation::{Action, Names, Operation, operation};
use crate::response::{Body, Response, date_header, empty, etag_header, header_value};
use crate::{attributes, checksum, conditions, description, encryption, expiry, lock, sosapi, tags, version};

pub const CHECKSUM_MODE: &str = "x-amz-checksum-mode";

const READ_HEADERS: &[Names] = &[&conditions::ON_READ, &["if-range", CHECKSUM_MODE], encryption::HEADERS];
const READ_PARAMETERS: Names = &[
    "partNumber",
    "versionId",
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
];

pub const OPERATIONS: &[Operation] = &[
    operation("GetObject", "GET", Level::Object, &[], Action::GetObject, |call| Box::pin(get(call)))
        .parameters(READ_PARAMETERS)
        .headers(READ_HEADERS),
    operation("HeadObject", "HEAD", Level::Object, &[], Action::GetObject, |call| Box::pin(get(call)))
        .parameters(READ_PARAMETERS)
        .headers(READ_HEADERS),
    operation("PutObject", "PUT", Level::Object, &[], Action::PutObject, |call| Box::pin(put(call))).headers(
        &[
            description::HEADERS,
            &checksum::HEADERS,
            checksum::OF_BODY,
            &conditions::ON_WRITE,
            encryption::HEADERS,
        ],
    ),
];

pub async fn put(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let mut description = description::from_request(&call, &bucket).await?;
    let conditions = conditions::on_write(&call.head)?;
    let encryption = description.encryption.take();
    let told = encryption::headers(encryption.as_deref(), &call.head);
    let data = call.receive(&bucket, None, None, encryption).await?;
    let tags = description.tags.clone();
    let summary = call.objects.put(&bucket, call.head.key.clone(), data, description, conditions).await?;
    let mut response = empty(StatusCode::OK);
    response.headers_mut().insert(ETAG, etag_header(summary.etag));
    response.headers_mut().extend(told);
    checksum::add_object_headers(response.headers_mut(), &summary);
    add_made(response.headers_mut(), &call, bucket, &summary, &tags);
    Ok(response)
}

/// GetObject, or HeadObject.
pub async fn get(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let (bucket, version) = (call.bucket()?, version::requested(head)?);
    let (mut object, made) = match call.objects.get_version(&bucket, head.key.clone(), version).await {
        Err(error) if let Some(file) = sosapi::File::in_place_of(&error, &call, &bucket) => {
            Box::pin(file.make(&call, &bucket)).await.map(|(object, bytes)| (object, Some(bytes)))?
        }
        found => (found?, None),
    };
    encryption::open(&call, &mut object).await?;
    let bucket = call.objects.settings(bucket);
    let summary = object.summary;
    let mut response = empty(StatusCode::OK);
    let headers = response.headers_mut();
    headers.reserve(12);
    headers.insert(ETAG, etag_header(summary.etag));
    headers.insert(LAST_MODIFIED, date_header(summary.modified));
    version::add_found(headers, version::ID, summary.id, &bucket);

    let mut stored = std::mem::take(&mut object.details.description.attributes);
    if !conditions::is_modified(head, conditions::ON_READ, &summary)? {
        stored.retain(|(name, _)| *name == CACHE_CONTROL.as_str() || *name == EXPIRES.as_str());
        attributes::add_to_response(headers, stored, head)?;
        headers.remove(http::header::CONTENT_TYPE);
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        return Ok(response);
    }
    attributes::add_to_response(headers, stored, head)?;
    let description = &object.details.description;
    tags::add_count(headers, &description.tags);
    lock::add_headers(headers, description);
    headers.extend(encryption::headers(description.encryption.as_deref(), head));
    if version.is_none() {
        expiry::add_to_object(headers, &bucket, &head.key, &summary, &description.tags);
    }

    let selection = Selection::new(head, &object)?;
    selection.add_headers(headers, head, &object)?;
    let range = selection.range(summary.size);
    let len = range.end - range.start;
    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    headers.insert(CONTENT_LENGTH, len.into());
    if len > 0 && !matches!(selection, Selection::Whole) {
        let span = format_args!("bytes {}-{}/{}", range.start, range.end - 1, summary.size);
        headers.insert(CONTENT_RANGE, header_value(span));
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
    if len > 0 && head.method == Method::GET {
        *response.body_mut() = match made {
            Some(bytes) => bytes[range.start as usize..range.end as usize].to_vec().into(),
            None => Body::start(call.objects.read(&object, range), len).await?,
        };
    }
    Ok(response)
}

/// For an operation that tells of a version without reading its bytes, its ETag or its checksums.
pub async fn describe(
    call: Call<'_>,
    answer: impl FnOnce(&Bucket, &Object) -> Result<Response>,
) -> Result<Response> {
    tell_of(call, false, answer).await
}

/// As [`describe`], with the key that an encrypted version's ETag and checksums need.
pub async fn describe_opened(
    call: Call<'_>,
    answer: impl FnOnce(&Bucket, &Object) -> Result<Response>,
) -> Result<Response> {
    tell_of(call, true, answer).await
}

async fn tell_of(
    call: Call<'_>,
    opens: bool,
    answer: impl FnOnce(&Bucket, &Object) -> Result<Response>,
) -> Result<Response> {
    let (bucket, version) = (call.bucket()?, version::requested(&call.head)?);
    let mut object = call.objects.get_version(&bucket, call.head.key.clone(), version).await?;
    if opens {
        encryption::open(&call, &mut object).await?;
    }
    let bucket = call.objects.settings(bucket);
    let mut response = answer(&bucket, &object)?;
    version::add_found(response.headers_mut(), version::ID, object.summary.id, &bucket);
    Ok(response)
}

/// For an operation that changes a version in place.
pub async fn amend(call: Call<'_>, amendment: Amendment, status: StatusCode) -> Result<Response> {
    let (bucket, version) = (call.bucket()?, version::requested(&call.head)?);
    let amended = call.objects.amend(&bucket, call.head.key.clone(), version, amendment).await?;
    let mut response = empty(status);
    version::add_found(response.headers_mut(), version::ID, amended.id, &call.objects.settings(bucket));
    Ok(response)
}

/// What every operation that makes a version says of it.
pub fn add_made(
    headers: &mut HeaderMap,
    call: &Call<'_>,
    bucket: Arc<Bucket>,
    made: &Summary,
    tags: &TagSet,
) {
    version::add_made(headers, made.id);
    expiry::add_to_object(headers, &call.objects.settings(bucket), &call.head.key, made, tags);
}

enum Selection {
    Whole,
    Range(Range<u64>),
    Part(Range<u64>, Option<Digest>),
}

impl Selection {
    fn new(head: &Head, object: &Object) -> Result<Self> {
        let size = object.summary.size;
        // As on AWS, a range that does not parse, or several, get the whole object.
        let range = head.header(RANGE)?.and_then(|text| s3s::dto::Range::parse(text).ok());
        match (range, part_number(head)?) {
            (Some(_), Some(_)) => Err(error!(InvalidRequest, "Give a Range or a partNumber, not both.")),
            (None, Some(number)) => match object.part(usize::from(number.get()) - 1) {
                Some((range, digest)) => Ok(Self::Part(range, digest)),
                None => {
                    let message = "The object has no such part.";
                    Err(Error::custom("InvalidPartNumber", StatusCode::RANGE_NOT_SATISFIABLE, message))
                }
            },
            (Some(range), None) if conditions::range_applies(head, &object.summary)? => {
                range.check(size).map(Self::Range).map_err(|_| {
                    error!(InvalidRange, "The range lies outside the object's {size} bytes.")
                        .with_header(CONTENT_RANGE, header_value(format_args!("bytes */{size}")))
                })
            }
            (_, None) => Ok(Self::Whole),
        }
    }

    fn range(&self, size: u64) -> Range<u64> {
        match self {
            Self::Whole => 0..size,
            Self::Range(range) | Self::Part(range, _) => range.clone(),
        }
    }

    /// The count of parts, and a checksum where there is one of exactly the bytes selected.
    fn add_headers(&self, headers: &mut HeaderMap, head: &Head, object: &Object) -> Result<()> {
        let parts = object.details.segments.len();
        if matches!(self, Self::Part(..)) && parts > 0 {
            headers.insert("x-amz-mp-parts-count", parts.into());
        }
        match head.header(CHECKSUM_MODE)? {
            None => return Ok(()),
            Some(mode) if mode.eq_ignore_ascii_case("ENABLED") => {}
            Some(_) => return Err(error!(InvalidArgument, "{CHECKSUM_MODE} can only be ENABLED.")),
        }
        match (self, object.summary.checksum) {
            (Self::Whole, _) => checksum::add_object_headers(headers, &object.summary),
            (Self::Part(_, digest @ Some(_)), Some(whole)) => {
                checksum::add_digest_header(headers, *digest);
                checksum::add_type_header(headers, whole.scope);
            }
            _ => {}
        }
        Ok(())
    }
}
