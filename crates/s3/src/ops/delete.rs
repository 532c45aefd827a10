//! Deleting one object, or up to a thousand.

use bytes::Bytes;
use futures::future::join_all;
use http::StatusCode;
use onefold_objects::{Bucket, Conditions};
use s3s::dto::{Delete, ObjectIdentifier};

use crate::call::Call;
use crate::checksum::Declared;
use crate::error::{Result, error};
use crate::head::key_too_long;
use crate::response::{Response, empty};
use crate::xml::{self, Xml};
use crate::{conditions, unbuilt};

const MAX_KEYS: usize = 1000;

pub async fn object(call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket().await?;
    let conditions = conditions::on_write(&call.head)?;
    call.objects.delete(&bucket, call.head.key, conditions).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}

pub async fn objects(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket().await?;
    let declared = Declared::new(&call.head)?;
    if declared.md5.is_none() && declared.algorithm.is_none() {
        return Err(error!(
            InvalidRequest,
            "DeleteObjects needs a Content-MD5 or an x-amz-checksum-* header."
        ));
    }
    let Delete { objects, quiet } = xml::parse(&call.document(&declared).await?)?;
    if !(1..=MAX_KEYS).contains(&objects.len()) {
        return Err(error!(MalformedXML, "DeleteObjects takes from 1 to 1,000 keys."));
    }

    // All at once, so that they share syncs of the log.
    let outcomes = join_all(objects.iter().map(|object| delete_named(&call, &bucket, object))).await;
    if let Some(cause) = outcomes.iter().find_map(|outcome| outcome.as_ref().err()?.cause()) {
        // Deleting is safe to repeat, and clients retry a failed request but not a failed key.
        return Err(cause.clone().into());
    }
    Ok(Xml::document("DeleteResult", |xml| {
        for (object, outcome) in objects.iter().zip(outcomes) {
            let name = |xml: &mut Xml| {
                xml.text("Key", &object.key);
                if let Some(id) = &object.version_id {
                    xml.text("VersionId", id);
                }
            };
            match outcome {
                Ok(()) if quiet == Some(true) => {}
                Ok(()) => xml.element("Deleted", name),
                Err(error) => xml.element("Error", |xml| {
                    name(xml);
                    xml.text("Code", error.code());
                    xml.text("Message", error.message());
                }),
            }
        }
    }))
}

async fn delete_named(call: &Call<'_>, bucket: &Bucket, object: &ObjectIdentifier) -> Result<()> {
    if !s3s::path::check_key(&object.key) {
        return Err(key_too_long());
    }
    if object.size.is_some() || object.last_modified_time.is_some() {
        return Err(error!(NotImplemented, "Conditions on size and time are not implemented."));
    }
    unbuilt::check_version_id(object.version_id.as_deref().filter(|id| !id.is_empty()))?;
    let if_match = object.e_tag.as_ref().map(|etag| conditions::parse_tags(etag.value()));
    let key = Bytes::copy_from_slice(object.key.as_bytes());
    Ok(call.objects.delete(bucket, key, Conditions { if_match, if_none_match: None }).await?)
}
