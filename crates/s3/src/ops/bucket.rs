//! Creating, deleting, listing and describing buckets.

use http::StatusCode;
use http::header::LOCATION;
use onefold_objects::{Bucket, Error, Refusal, Versioning};
use s3s::dto::CreateBucketConfiguration;

use super::ownership;
use crate::access::{acl, denied};
use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::Level;
use crate::lock;
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty, header_value};
use crate::xml::{self, Xml};

/// Where AWS has a bucket that was created without a location.
pub const DEFAULT_REGION: &str = "us-east-1";

const MAX_PAGE: usize = 10_000;

pub const OPERATIONS: &[Operation] = &[
    operation("CreateBucket", "PUT", Level::Bucket, &[], Action::CreateBucket, |call| Box::pin(create(call)))
        .headers(&[&checksum::HEADERS, checksum::OF_BODY, acl::HEADERS, &[lock::ENABLED, ownership::HEADER]]),
    operation("DeleteBucket", "DELETE", Level::Bucket, &[], Action::DeleteBucket, |call| {
        Box::pin(delete(call))
    }),
    operation("HeadBucket", "HEAD", Level::Bucket, &[], Action::ListBucket, |call| Box::pin(head(call))),
    operation("GetBucketLocation", "GET", Level::Bucket, &["location"], Action::GetBucketLocation, |call| {
        Box::pin(location(call))
    }),
    operation("ListBuckets", "GET", Level::Service, &[], Action::ListAllMyBuckets, |call| {
        Box::pin(list(call))
    })
    .parameters(&["prefix", "max-buckets", "continuation-token", "bucket-region"]),
];

fn region(bucket: &Bucket) -> &str {
    if bucket.region.is_empty() { DEFAULT_REGION } else { &bucket.region }
}

pub async fn create(mut call: Call<'_>) -> Result<Response> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    let configuration: CreateBucketConfiguration =
        if document.is_empty() { Default::default() } else { xml::parse(&document)? };
    if configuration.bucket.is_some() || configuration.location.is_some() {
        return Err(error!(NotImplemented, "Directory buckets are not implemented."));
    }
    let location = configuration.location_constraint.as_ref().map(|location| location.as_str());
    let location = location.filter(|&location| location != DEFAULT_REGION).unwrap_or_default();
    if location.len() > 64 || location.contains(|character: char| character.is_control()) {
        return Err(error!(InvalidLocationConstraint, "A location is at most 64 bytes of printable text."));
    }
    let locks = lock::is_set(&call.head, lock::ENABLED)?;
    let signer = call.petition.signer.as_ref().ok_or_else(denied)?;
    let owner = signer.account.id;
    let unknown = || error!(InvalidArgument, "{} names no kind of ownership.", ownership::HEADER);
    let named = call.head.header(ownership::HEADER)?.filter(|name| !name.is_empty());
    let ownership = named.map(|name| ownership::parse(name).ok_or_else(unknown)).transpose()?;
    let grants = match &call.petition.wish {
        Some(wish) => wish.grants(call.objects, owner, owner).await?,
        None => None,
    };
    let set_up = |bucket: &mut Bucket| {
        bucket.access.grants.clone_from(&grants);
        bucket.access.set_ownership(owner, ownership)?;
        match locks {
            true => bucket.set_versioning(Versioning::Enabled).and_then(|()| bucket.enable_lock(None)),
            false => Ok(()),
        }
    };
    match call.objects.create_bucket_with(owner, &call.head.bucket, location, set_up).await {
        // In that region alone, AWS lets an owner create a bucket again. It then resets the ACL, which a client
        // that only makes sure of its bucket does not mean. So here that succeeds if it would change nothing.
        Err(Error::Refused(Refusal::BucketExists))
            if signer.in_default_region && location.is_empty() && !locks =>
        {
            let access = &call.current_bucket().await?.access;
            if access.grants != grants || ownership.is_some_and(|asked| access.ownership != Some(asked)) {
                return Err(Refusal::BucketExists.into());
            }
        }
        created => drop(created?),
    }
    let mut response = empty(StatusCode::OK);
    response.headers_mut().insert(LOCATION, header_value(format_args!("/{}", call.head.bucket)));
    Ok(response)
}

pub async fn delete(call: Call<'_>) -> Result<Response> {
    call.objects.delete_bucket(&*call.bucket()?).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}

pub async fn head(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    let mut response = empty(StatusCode::OK);
    response.headers_mut().insert("x-amz-bucket-region", header_value(region(&bucket)));
    Ok(response)
}

pub async fn location(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    Ok(Xml::document("LocationConstraint", |xml| xml.escape(bucket.region.as_bytes())))
}

pub async fn list(call: Call<'_>) -> Result<Response> {
    let limit = call.head.parsed_parameter("max-buckets")?.unwrap_or(MAX_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(error!(InvalidArgument, "max-buckets is from 1 to 10,000."));
    }
    let [prefix, after, in_region] =
        ["prefix", "continuation-token", "bucket-region"].map(|name| call.head.parameter(name));
    let account = call.petition.account().ok_or_else(denied)?;
    let mut buckets = call.objects.buckets(account.id).await?;
    buckets.retain(|bucket| {
        prefix.is_none_or(|prefix| bucket.name.starts_with(prefix))
            && after.is_none_or(|after| *bucket.name > *after)
            && in_region.is_none_or(|wanted| region(bucket) == wanted)
    });
    Ok(Xml::document("ListAllMyBucketsResult", |xml| {
        xml.element("Owner", |xml| xml.identity(account.id, Some(account)));
        xml.element("Buckets", |xml| {
            for bucket in buckets.iter().take(limit) {
                xml.element("Bucket", |xml| {
                    xml.text("Name", &bucket.name);
                    xml.time("CreationDate", bucket.created);
                    xml.text("BucketRegion", region(bucket));
                });
            }
        });
        if buckets.len() > limit {
            xml.text("ContinuationToken", &buckets[limit - 1].name);
        }
        if let Some(prefix) = prefix {
            xml.text("Prefix", prefix);
        }
    }))
}
