//! Multipart uploads, from creation to completion.

use http::header::{ETAG, HOST};
use http::{HeaderValue, StatusCode};
use onefold_objects::{ChosenPart, Completion, PartNumber, Refusal, Scheme, Upload, UploadId};
use s3s::dto::{CompletedMultipartUpload, CompletedPart};

use super::list::page_limit;
use super::object::add_made;
use crate::access::Owners;
use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Error, Result, error};
use crate::head::{Head, Level};
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty, etag_header};
use crate::xml::{self, Xml};
use crate::{conditions, description, encryption, expiry, percent};

pub const OBJECT_SIZE: &str = "x-amz-mp-object-size";

pub const OPERATIONS: &[Operation] = &[
    operation("CreateMultipartUpload", "POST", Level::Object, &["uploads"], Action::PutObject, |call| {
        Box::pin(create(call))
    })
    .headers(&[description::HEADERS, &[checksum::ALGORITHM, checksum::TYPE], encryption::HEADERS]),
    operation("UploadPart", "PUT", Level::Object, &["uploadId"], Action::PutObject, |call| {
        Box::pin(upload_part(call))
    })
    .parameters(&["partNumber"])
    .headers(&[&checksum::HEADERS, checksum::OF_BODY, &[checksum::TYPE], encryption::HEADERS]),
    operation("CompleteMultipartUpload", "POST", Level::Object, &["uploadId"], Action::PutObject, |call| {
        Box::pin(complete(call))
    })
    .headers(&[
        &checksum::HEADERS,
        &conditions::ON_WRITE,
        &[checksum::TYPE, OBJECT_SIZE],
        encryption::HEADERS,
    ]),
    operation(
        "AbortMultipartUpload",
        "DELETE",
        Level::Object,
        &["uploadId"],
        Action::AbortMultipartUpload,
        |call| Box::pin(abort(call)),
    ),
    operation("ListParts", "GET", Level::Object, &["uploadId"], Action::ListMultipartUploadParts, |call| {
        Box::pin(list_parts(call))
    })
    .parameters(&["max-parts", "part-number-marker"])
    .headers(&[encryption::HEADERS]),
];

pub fn upload_id(head: &Head) -> Result<UploadId> {
    Ok(head.parameter("uploadId").and_then(UploadId::parse).ok_or(Refusal::NoSuchUpload)?)
}

pub fn part_number(head: &Head) -> Result<Option<PartNumber>> {
    let parse = |text: &str| text.parse().ok().and_then(PartNumber::new).ok_or_else(bad_part_number);
    head.parameter("partNumber").map(parse).transpose()
}

pub fn required_part_number(head: &Head) -> Result<PartNumber> {
    part_number(head)?.ok_or_else(bad_part_number)
}

fn bad_part_number() -> Error {
    error!(InvalidArgument, "A part number is from 1 to 10,000.")
}

pub async fn create(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let bucket = call.bucket()?;
    let scheme = match (checksum::requested_algorithm(head)?, checksum::requested_scope(head)?) {
        (None, None) => None,
        (algorithm, scope) => match algorithm.and_then(|algorithm| Scheme::new(algorithm, scope)) {
            None => return Err(error!(InvalidRequest, "The checksum type needs an algorithm that has it.")),
            scheme => scheme,
        },
    };
    let description = description::from_request(&call, &bucket).await?;
    let told = encryption::headers(description.encryption.as_deref(), head);
    let id = call.objects.create_upload(&bucket, head.key.clone(), description, scheme).await?;
    let mut response = Xml::document("InitiateMultipartUploadResult", |xml| {
        add_names(xml, head);
        xml.value("UploadId", id);
    });
    response.headers_mut().extend(told);
    expiry::add_to_upload(response.headers_mut(), &call.objects.settings(bucket), &head.key, id);
    if let Some(Scheme { algorithm, scope }) = scheme {
        let headers = response.headers_mut();
        headers.insert(checksum::ALGORITHM, HeaderValue::from_static(checksum::algorithm_name(algorithm)));
        checksum::add_type_header(headers, scope);
    }
    Ok(response)
}

pub async fn upload_part(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let (number, id) = (required_part_number(&call.head)?, upload_id(&call.head)?);
    let upload = call.objects.upload(&bucket, call.head.key.clone(), id).await?;
    let (scheme, given) = (upload.scheme, encryption::of_upload(&call.head)?);
    let encryption = call.objects.unlock_upload(upload, given.as_ref()).await?;
    let told = encryption::headers(encryption.as_deref(), &call.head);
    if checksum::requested_scope(&call.head)?
        .is_some_and(|scope| scheme.is_some_and(|own| own.scope != scope))
    {
        return Err(Refusal::WrongScheme.into());
    }
    let data = call.receive(&bucket, Some(id), scheme.map(|scheme| scheme.algorithm), encryption).await?;
    let part = call.objects.put_part(&bucket, call.head.key, id, number, data).await?;
    let mut response = empty(StatusCode::OK);
    response.headers_mut().insert(ETAG, etag_header(part.etag));
    response.headers_mut().extend(told);
    checksum::add_digest_header(response.headers_mut(), part.digest);
    Ok(response)
}

pub async fn complete(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    // Here the `x-amz-checksum-*` headers describe the object, not the request's body.
    let document = call.document(&Declared::md5_only(&call.head)?).await?;
    let head = &call.head;
    let id = upload_id(head)?;
    let listed = xml::parse::<CompletedMultipartUpload>(&document)?.parts.unwrap_or_default();
    if !(1..=PartNumber::MAX.into()).contains(&listed.len()) {
        return Err(error!(MalformedXML, "An upload is completed with 1 to 10,000 parts."));
    }
    let count = format!("-{}", listed.len());
    let digest = checksum::given_in_headers(head)?
        .map(|(algorithm, value)| checksum::parse(algorithm, value.strip_suffix(&count).unwrap_or(value)));
    let completion = Completion {
        parts: listed.iter().map(chosen_part).collect::<Result<_>>()?,
        size: head.parsed_header(OBJECT_SIZE)?,
        digest: digest.transpose()?,
        scope: checksum::requested_scope(head)?,
        conditions: conditions::on_write(head)?,
        key: encryption::of_upload(head)?,
    };
    let (object, encryption) =
        call.objects.complete_upload(&bucket, head.key.clone(), id, completion).await?;

    let mut location = format!("http://{}", head.header(HOST)?.unwrap_or_default()).into_bytes();
    percent::encode(percent::decode(head.uri.path()).unwrap_or_default().as_bytes(), &mut location);
    let mut response = Xml::document("CompleteMultipartUploadResult", |xml| {
        xml.text("Location", location);
        add_names(xml, head);
        xml.etag(object.etag);
        checksum::add_object_elements(xml, &object);
    });
    response.headers_mut().extend(encryption::headers(encryption.as_deref(), head));
    let (bucket, mut tags) = (call.objects.settings(bucket), Vec::new());
    // Only the header that tells of expiry needs them, and it is no reason to fail.
    if bucket.lifecycle.0.iter().any(|rule| !rule.filter.tags.is_empty())
        && let Ok(made) = call.objects.get_version(&bucket, head.key.clone(), Some(object.id)).await
    {
        tags = made.details.description.tags;
    }
    add_made(response.headers_mut(), &call, bucket, &object, &tags);
    Ok(response)
}

fn chosen_part(part: &CompletedPart) -> Result<ChosenPart> {
    let (Some(number), Some(etag)) = (part.part_number, &part.e_tag) else {
        return Err(error!(MalformedXML, "Each part needs a PartNumber and an ETag."));
    };
    let number = PartNumber::new(number.into()).ok_or_else(bad_part_number)?;
    let etag = conditions::parse_etag(etag.value()).ok_or(Refusal::WrongPart(number))?;
    let values = [
        &part.checksum_crc32,
        &part.checksum_crc32c,
        &part.checksum_crc64nvme,
        &part.checksum_sha1,
        &part.checksum_sha256,
    ];
    let given = checksum::only_one(values.map(|value| value.as_deref().filter(|value| !value.is_empty())))?;
    let digest = given.map(|(algorithm, value)| checksum::parse(algorithm, value)).transpose();
    Ok(ChosenPart { number, etag, digest: digest.map_err(|_| Refusal::WrongPart(number))? })
}

pub async fn abort(call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    call.objects.abort_upload(&bucket, call.head.key.clone(), upload_id(&call.head)?).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}

pub async fn list_parts(call: Call<'_>) -> Result<Response> {
    let head = &call.head;
    let bucket = call.bucket()?;
    let limit = page_limit(head, "max-parts")?;
    let marker: u32 = head.parsed_parameter("part-number-marker")?.unwrap_or(0);
    let after = PartNumber::new(marker.min(PartNumber::MAX.into()).into());
    let mut page = call.objects.list_parts(&bucket, head.key.clone(), upload_id(head)?, after, limit).await?;
    call.objects.open_parts(&mut page, encryption::of_upload(head)?.as_ref()).await?;
    let mut response = Xml::document("ListPartsResult", |xml| {
        add_names(xml, head);
        xml.value("UploadId", page.upload.id);
        add_upload_elements(xml, &Owners::new(call.objects, bucket.clone()), &page.upload);
        xml.value("PartNumberMarker", marker);
        xml.value("NextPartNumberMarker", page.parts.last().map_or(0, |part| part.number.get()));
        xml.value("MaxParts", limit);
        xml.value("IsTruncated", page.truncated);
        for part in &page.parts {
            xml.element("Part", |xml| {
                xml.value("PartNumber", part.number);
                xml.time("LastModified", part.modified);
                xml.etag(part.etag);
                xml.value("Size", part.size);
                checksum::add_digest_element(xml, part.digest);
            });
        }
    });
    expiry::add_to_upload(response.headers_mut(), &call.objects.settings(bucket), &head.key, page.upload.id);
    Ok(response)
}

/// What ListParts and ListMultipartUploads both say of an upload.
pub fn add_upload_elements(xml: &mut Xml, owners: &Owners<'_>, upload: &Upload) {
    owners.add_of_upload(xml, upload);
    xml.text("StorageClass", "STANDARD");
    if let Some(Scheme { algorithm, scope }) = upload.scheme {
        checksum::add_scheme_elements(xml, algorithm, scope);
    }
}

fn add_names(xml: &mut Xml, head: &Head) {
    xml.text("Bucket", &head.bucket);
    xml.text("Key", &head.key);
}
