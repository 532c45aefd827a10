//! The four listings of a bucket. They differ in their markers, and share the rest.

use base64_simd::URL_SAFE_NO_PAD;
use bytes::Bytes;
use onefold_objects::{Listed, Listing, Page, Summary, UploadId};

use super::multipart::add_upload_elements;
use crate::access::Owners;
use crate::call::Call;
use crate::error::{Result, error};
use crate::head::{Head, Level};
use crate::operation::{Action, Operation, operation};
use crate::response::Response;
use crate::xml::{Encoding, Xml};
use crate::{checksum, version};

pub const MAX_PAGE: usize = 1000;

/// About what one entry of a listing takes, less its key.
const ENTRY_BYTES: usize = 256;

pub const OPERATIONS: &[Operation] = &[
    operation("ListObjects", "GET", Level::Bucket, &[], Action::ListBucket, |call| {
        Box::pin(objects_v1(call))
    })
    .parameters(&["prefix", "delimiter", "encoding-type", "max-keys", "marker"]),
    operation("ListObjectsV2", "GET", Level::Bucket, &["list-type"], Action::ListBucket, |call| {
        Box::pin(objects_v2(call))
    })
    .parameters(&[
        "prefix",
        "delimiter",
        "encoding-type",
        "max-keys",
        "continuation-token",
        "start-after",
        "fetch-owner",
    ]),
    operation(
        "ListObjectVersions",
        "GET",
        Level::Bucket,
        &["versions"],
        Action::ListBucketVersions,
        |call| Box::pin(versions(call)),
    )
    .parameters(&["prefix", "delimiter", "encoding-type", "max-keys", "key-marker", "version-id-marker"]),
    operation(
        "ListMultipartUploads",
        "GET",
        Level::Bucket,
        &["uploads"],
        Action::ListBucketMultipartUploads,
        |call| Box::pin(uploads(call)),
    )
    .parameters(&[
        "prefix",
        "delimiter",
        "encoding-type",
        "max-uploads",
        "key-marker",
        "upload-id-marker",
    ]),
];

pub fn page_limit(head: &Head, name: &str) -> Result<usize> {
    match head.parsed_parameter::<i32>(name)?.map(usize::try_from) {
        None => Ok(MAX_PAGE),
        Some(Ok(limit)) => Ok(limit.min(MAX_PAGE)),
        Some(Err(_)) => Err(error!(InvalidArgument, "{name} cannot be negative.")),
    }
}

pub async fn objects_v1(call: Call<'_>) -> Result<Response> {
    let request = Request::new(&call.head, "max-keys", "marker")?;
    let bucket = call.bucket()?;
    let page = call.objects.list(&bucket, request.listing.clone()).await?;
    let owners = Owners::new(call.objects, bucket);
    Ok(Xml::document("ListBucketResult", |xml| {
        xml.text("Name", &call.head.bucket);
        xml.key("Marker", &request.listing.after, request.encoding);
        if let Some(next) = page.next.as_ref().filter(|_| !request.listing.delimiter.is_empty()) {
            xml.key("NextMarker", next, request.encoding);
        }
        request.add_page(
            xml,
            "MaxKeys",
            |_| "Contents",
            &page,
            |xml, object| {
                add_object(xml, object, Some(&owners));
            },
        );
    }))
}

pub async fn objects_v2(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    if head.parameter("list-type") != Some("2") {
        return Err(error!(InvalidArgument, "list-type can only be 2."));
    }
    let mut request = Request::new(head, "max-keys", "start-after")?;
    let token = head.parameter("continuation-token");
    if let Some(token) = token.filter(|token| !token.is_empty()) {
        let after = URL_SAFE_NO_PAD.decode_to_vec(token).ok().and_then(|after| String::from_utf8(after).ok());
        request.listing.after =
            after.ok_or_else(|| error!(InvalidArgument, "The continuation token is not valid."))?.into();
    }
    let fetch_owner = head.parameter("fetch-owner").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let bucket = call.bucket()?;
    let page = call.objects.list(&bucket, request.listing.clone()).await?;
    let owners = Owners::new(call.objects, bucket);
    Ok(Xml::document("ListBucketResult", |xml| {
        xml.text("Name", &head.bucket);
        if let Some(after) = head.parameter("start-after") {
            xml.key("StartAfter", after, request.encoding);
        }
        if let Some(token) = token {
            xml.text("ContinuationToken", token);
        }
        if let Some(next) = &page.next {
            xml.value("NextContinuationToken", URL_SAFE_NO_PAD.encode_to_string(next));
        }
        xml.value("KeyCount", page.items.len() + page.prefixes.len());
        request.add_page(
            xml,
            "MaxKeys",
            |_| "Contents",
            &page,
            |xml, object| {
                add_object(xml, object, fetch_owner.then_some(&owners));
            },
        );
    }))
}

pub async fn versions(call: Call<'_>) -> Result<Response> {
    let request = Request::new(&call.head, "max-keys", "key-marker")?;
    let version_marker = call.head.parameter("version-id-marker").filter(|marker| !marker.is_empty());
    let after = version::parse(version_marker)?;
    if version_marker.is_some() && request.listing.after.is_empty() {
        return Err(error!(InvalidArgument, "A version-id-marker needs a key-marker."));
    }
    let bucket = call.bucket()?;
    let page = call.objects.list_versions(&bucket, request.listing.clone(), after).await?;
    let owners = Owners::new(call.objects, bucket);
    Ok(Xml::document("ListVersionsResult", |xml| {
        xml.text("Name", &call.head.bucket);
        xml.key("KeyMarker", &request.listing.after, request.encoding);
        xml.text("VersionIdMarker", version_marker.unwrap_or_default());
        if let Some(next) = &page.next {
            xml.key("NextKeyMarker", next, request.encoding);
            if let Some((_, last)) = page.items.last().filter(|(key, _)| key == next) {
                xml.value("NextVersionIdMarker", last.marker());
            }
        }
        let kind = |listed: &Listed| if listed.summary.delete_marker { "DeleteMarker" } else { "Version" };
        request.add_page(xml, "MaxKeys", kind, &page, |xml, Listed { summary, is_latest, .. }| {
            xml.value("VersionId", summary.id);
            xml.value("IsLatest", is_latest);
            add_object(xml, summary, Some(&owners));
        });
    }))
}

pub async fn uploads(call: Call<'_>) -> Result<Response> {
    let request = Request::new(&call.head, "max-uploads", "key-marker")?;
    let upload_marker = call.head.parameter("upload-id-marker").unwrap_or_default();
    let after_upload = UploadId::parse(upload_marker);
    if after_upload.is_none() && !upload_marker.is_empty() && !request.listing.after.is_empty() {
        return Err(error!(InvalidArgument, "The upload-id-marker is not valid."));
    }
    let bucket = call.bucket()?;
    let page = call.objects.list_uploads(&bucket, request.listing.clone(), after_upload).await?;
    let owners = Owners::new(call.objects, bucket);
    Ok(Xml::document("ListMultipartUploadsResult", |xml| {
        xml.text("Bucket", &call.head.bucket);
        xml.key("KeyMarker", &request.listing.after, request.encoding);
        xml.text("UploadIdMarker", upload_marker);
        if let Some(next) = &page.next {
            xml.key("NextKeyMarker", next, request.encoding);
            match page.items.last() {
                Some((key, upload)) if key == next => xml.value("NextUploadIdMarker", upload.id),
                _ => xml.text("NextUploadIdMarker", ""),
            }
        }
        request.add_page(
            xml,
            "MaxUploads",
            |_| "Upload",
            &page,
            |xml, upload| {
                xml.value("UploadId", upload.id);
                xml.time("Initiated", upload.created);
                add_upload_elements(xml, &owners, upload);
            },
        );
    }))
}

struct Request {
    listing: Listing,
    encoding: Encoding,
}

impl Request {
    /// `limit` and `marker` are the names of those parameters.
    fn new(head: &Head, limit: &str, marker: &str) -> Result<Self> {
        let [prefix, delimiter, after] = ["prefix", "delimiter", marker]
            .map(|name| Bytes::copy_from_slice(head.parameter(name).unwrap_or_default().as_bytes()));
        let encoding = match head.parameter("encoding-type") {
            None | Some("") => Encoding::Text,
            Some("url") => Encoding::Url,
            Some(_) => return Err(error!(InvalidArgument, "encoding-type can only be url.")),
        };
        Ok(Self { listing: Listing { prefix, delimiter, after, limit: page_limit(head, limit)? }, encoding })
    }

    /// `limit` and `item` give the names of those elements. `describe` adds what follows an item's key.
    fn add_page<T>(
        &self,
        xml: &mut Xml,
        limit: &str,
        item: impl Fn(&T) -> &'static str,
        page: &Page<T>,
        describe: impl Fn(&mut Xml, &T),
    ) {
        xml.reserve(page.items.iter().map(|(key, _)| key.len() + ENTRY_BYTES).sum());
        xml.key("Prefix", &self.listing.prefix, self.encoding);
        if !self.listing.delimiter.is_empty() {
            xml.key("Delimiter", &self.listing.delimiter, self.encoding);
        }
        xml.value(limit, self.listing.limit);
        if self.encoding == Encoding::Url {
            xml.text("EncodingType", "url");
        }
        xml.value("IsTruncated", page.next.is_some());
        for (key, value) in &page.items {
            xml.element(item(value), |xml| {
                xml.key("Key", key, self.encoding);
                describe(xml, value);
            });
        }
        for prefix in &page.prefixes {
            xml.element("CommonPrefixes", |xml| xml.key("Prefix", prefix, self.encoding));
        }
    }
}

fn add_object(xml: &mut Xml, object: &Summary, owners: Option<&Owners<'_>>) {
    xml.time("LastModified", object.modified);
    if !object.delete_marker {
        xml.etag(object.etag);
        if let Some(checksum) = object.checksum {
            checksum::add_scheme_elements(xml, checksum.digest.algorithm(), checksum.scope);
        }
        xml.value("Size", object.size);
        xml.text("StorageClass", "STANDARD");
    }
    if let Some(owners) = owners {
        owners.add_owner(xml, object.owner);
    }
}
