//! Deleting one object, or up to a thousand.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use onefold_objects::{Conditions, Error, Governance, Objects, Refusal, Removal};
use s3s::dto::{Delete, ObjectIdentifier};

use super::lock::governance;
use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::{Level, key_too_long};
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty, header_value};
use crate::xml::{self, Xml};
use crate::{conditions, lock, version};

const MAX_KEYS: usize = 1000;
/// Keys that are deleted together share syncs, but are judged without a pause. This bounds that work.
const SCANS_AT_ONCE: usize = 2000;

pub const OPERATIONS: &[Operation] = &[
    operation("DeleteObject", "DELETE", Level::Object, &[], Action::DeleteObject, |call| {
        Box::pin(object(call))
    })
    .parameters(&["versionId"])
    .headers(&[&["if-match", lock::BYPASS]]),
    operation("DeleteObjects", "POST", Level::Bucket, &["delete"], Action::DeleteObject, |call| {
        Box::pin(objects(call))
    })
    .headers(&[&checksum::HEADERS, checksum::OF_BODY, &[lock::BYPASS]]),
];

pub async fn object(call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let conditions = conditions::on_write(&call.head)?;
    let version = version::requested(&call.head)?;
    let removal = Removal { version, conditions, governance: governance(&call)? };
    let met = call.objects.delete(&bucket, call.head.key, removal).await?;
    let mut response = empty(StatusCode::NO_CONTENT);
    let id = met.map(|it| it.id).or(version);
    response.headers_mut().extend(id.map(|id| (version::ID, header_value(id))));
    response.headers_mut().extend(met.filter(|it| it.delete_marker).map(|_| version::delete_marker()));
    Ok(response)
}

pub async fn objects(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let declared = Declared::new(&call.head)?;
    let document = call.document(&declared).await?;
    if declared.md5.is_none() && declared.algorithm.is_none() {
        return Err(error!(
            InvalidRequest,
            "DeleteObjects needs a Content-MD5 or an x-amz-checksum-* header."
        ));
    }
    let Delete { objects, quiet } = xml::parse(&document)?;
    if !(1..=MAX_KEYS).contains(&objects.len()) {
        return Err(error!(MalformedXML, "DeleteObjects takes from 1 to 1,000 keys."));
    }

    let governance = governance(&call)?;
    let targets: Vec<_> = objects.iter().map(|object| target(object, governance)).collect();
    let permitted = |(object, target): (&ObjectIdentifier, &Result<(Bytes, Removal)>)| {
        let (key, removal) = target.as_ref().ok()?.clone();
        let version = object.version_id.as_deref().filter(|_| removal.version.is_some());
        let petition = call.petition.for_key(key.clone(), version, object.e_tag.is_some());
        Some((call.objects.clone().permitted(Arc::new(petition)), key, removal))
    };
    let mut keys: Vec<_> = objects.iter().zip(&targets).filter_map(permitted).collect();
    let mut deleted = Vec::with_capacity(keys.len());
    while !keys.is_empty() {
        let scans = call.petition.scans(&call.objects.settings(bucket.clone()));
        let rest = keys.split_off((SCANS_AT_ONCE / scans.max(1)).clamp(1, keys.len()));
        let outcomes = Objects::delete_all(&bucket, std::mem::replace(&mut keys, rest)).await;
        if let Some(failure) =
            outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).find(|it| fails_all(it))
        {
            // Deleting is safe to repeat, and clients retry a failed request but not a failed key.
            return Err(failure.clone().into());
        }
        deleted.extend(outcomes);
        tokio::task::yield_now().await;
    }
    let mut deleted = deleted.into_iter();
    let outcomes = targets
        .into_iter()
        .map(|target| target.and_then(|_| Ok(deleted.next().expect("each valid target has an outcome")?)));
    Ok(Xml::document("DeleteResult", |xml| {
        for (object, outcome) in objects.iter().zip(outcomes) {
            let name = |xml: &mut Xml| {
                xml.text("Key", &object.key);
                if let Some(id) = &object.version_id {
                    xml.text("VersionId", id);
                }
            };
            match outcome {
                Ok(_) if quiet == Some(true) => {}
                Ok(met) => xml.element("Deleted", |xml| {
                    name(xml);
                    if let Some(marker) = met.filter(|it| it.delete_marker) {
                        xml.value("DeleteMarker", true);
                        xml.value("DeleteMarkerVersionId", marker.id);
                    }
                }),
                Err(error) => xml.element("Error", |xml| {
                    name(xml);
                    xml.text("Code", error.code());
                    xml.text("Message", error.message());
                }),
            }
        }
    }))
}

fn fails_all(error: &Error) -> bool {
    use Refusal::{KeyRevoked, NoSuchBucket, NotOwner};
    matches!(error, Error::Store(_) | Error::Refused(KeyRevoked | NoSuchBucket | NotOwner))
}

fn target(object: &ObjectIdentifier, governance: Governance) -> Result<(Bytes, Removal)> {
    if !s3s::path::check_key(&object.key) {
        return Err(key_too_long());
    }
    if object.size.is_some() || object.last_modified_time.is_some() {
        return Err(error!(NotImplemented, "Conditions on size and time are not implemented."));
    }
    let version = version::parse(object.version_id.as_deref().filter(|id| !id.is_empty()))?;
    let if_match = object.e_tag.as_ref().map(|etag| conditions::parse_tags(etag.value()));
    let key = Bytes::copy_from_slice(object.key.as_bytes());
    Ok((key, Removal { version, conditions: Conditions { if_match, if_none_match: None }, governance }))
}
