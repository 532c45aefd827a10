//! Reading and replacing the ACL of a bucket or a version.

use std::sync::Arc;

use http::StatusCode;
use onefold_objects::{AccountId, Amendment, Bucket, Grant, Grants, Object};

use crate::access::acl::{self, Wish};
use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::Level;
use crate::operation::{Action, Names, Operation, operation};
use crate::response::{Response, empty};
use crate::version;

const PUT_HEADERS: &[Names] = &[acl::HEADERS, &checksum::HEADERS, checksum::OF_BODY];

pub const OPERATIONS: &[Operation] = &[
    operation("GetBucketAcl", "GET", Level::Bucket, &["acl"], Action::GetBucketAcl, |call| {
        Box::pin(of_bucket(call))
    }),
    operation("PutBucketAcl", "PUT", Level::Bucket, &["acl"], Action::PutBucketAcl, |call| {
        Box::pin(put_on_bucket(call))
    })
    .headers(PUT_HEADERS),
    operation("GetObjectAcl", "GET", Level::Object, &["acl"], Action::GetObjectAcl, |call| {
        Box::pin(of_object(call))
    })
    .parameters(&["versionId"]),
    operation("PutObjectAcl", "PUT", Level::Object, &["acl"], Action::PutObjectAcl, |call| {
        Box::pin(put_on_object(call))
    })
    .parameters(&["versionId"])
    .headers(PUT_HEADERS),
];

async fn of_bucket(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    Ok(acl::document(call.objects, bucket.owner, &bucket.access.grants))
}

async fn put_on_bucket(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let grants = requested(&mut call, bucket.owner, &bucket).await?;
    let change = |bucket: &mut Bucket| {
        bucket.access.take_acl(grants.iter().flatten().any(Grant::is_public))?;
        bucket.access.grants.clone_from(&grants);
        Ok(())
    };
    call.objects.configure_bucket(&bucket, change).await?;
    Ok(empty(StatusCode::OK))
}

async fn of_object(call: Call<'_>) -> Result<Response> {
    let (bucket, object) = read(&call).await?;
    let own = object.details.description.acl;
    let acl = if bucket.access.has_acls() { own } else { Default::default() };
    let mut response = acl::document(call.objects, acl.owner.unwrap_or(bucket.owner), &acl.grants);
    version::add_found(response.headers_mut(), version::ID, object.summary.id, &bucket);
    Ok(response)
}

async fn put_on_object(mut call: Call<'_>) -> Result<Response> {
    let (bucket, object) = read(&call).await?;
    let owner = object.details.description.acl.owner.unwrap_or(bucket.owner);
    let amendment = Amendment::Grants(requested(&mut call, owner, &bucket).await?);
    // The grants name this version's owner, so they must not go to a newer version.
    let version = Some(object.summary.id);
    call.objects.amend(&bucket, call.head.key.clone(), version, amendment).await?;
    let mut response = empty(StatusCode::OK);
    version::add_found(response.headers_mut(), version::ID, object.summary.id, &bucket);
    Ok(response)
}

async fn read(call: &Call<'_>) -> Result<(Arc<Bucket>, Object)> {
    let (bucket, version) = (call.bucket()?, version::requested(&call.head)?);
    let object = call.objects.get_version(&bucket, call.head.key.clone(), version).await?;
    Ok((call.objects.settings(bucket), object))
}

async fn requested(call: &mut Call<'_>, owner: AccountId, bucket: &Bucket) -> Result<Grants> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    match (&call.petition.wish, document.is_empty()) {
        (Some(wish), true) => wish.grants(call.objects, owner, bucket.owner).await,
        (None, false) => {
            let (wish, named_owner) = Wish::from_document(&document)?;
            if named_owner.is_some_and(|named| AccountId::parse(&named) != Some(owner)) {
                return Err(error!(AccessDenied, "An ACL cannot change the owner."));
            }
            wish.grants(call.objects, owner, bucket.owner).await
        }
        (None, true) => Err(error!(MissingSecurityHeader, "Give an ACL, in headers or as a document.")),
        (Some(_), false) => {
            Err(error!(UnexpectedContent, "Give an ACL in headers or as a document, not both."))
        }
    }
}
