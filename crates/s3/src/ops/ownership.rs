//! A bucket's ownership controls and its public access block.

use http::StatusCode;
use onefold_objects::{Bucket, Ownership, PublicAccessBlock};
use s3s::dto::{OwnershipControls, PublicAccessBlockConfiguration};

use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Error, Result, error};
use crate::head::Level;
use crate::operation::{Action, Names, Operation, operation};
use crate::response::{Response, empty};
use crate::xml::{self, Xml};

pub const HEADER: &str = "x-amz-object-ownership";

/// In the order of the enum.
const OWNERSHIPS: [(&str, Ownership); 3] = [
    ("ObjectWriter", Ownership::ObjectWriter),
    ("BucketOwnerPreferred", Ownership::BucketOwnerPreferred),
    ("BucketOwnerEnforced", Ownership::BucketOwnerEnforced),
];

const CONTROLS: Names = &["ownershipControls"];
const BLOCK: Names = &["publicAccessBlock"];
const DOCUMENT: &[Names] = &[&checksum::HEADERS, checksum::OF_BODY];

pub const OPERATIONS: &[Operation] = &[
    operation(
        "GetBucketOwnershipControls",
        "GET",
        Level::Bucket,
        CONTROLS,
        Action::GetBucketOwnershipControls,
        |call| Box::pin(controls(call)),
    ),
    operation(
        "PutBucketOwnershipControls",
        "PUT",
        Level::Bucket,
        CONTROLS,
        Action::PutBucketOwnershipControls,
        |call| Box::pin(put_controls(call)),
    )
    .headers(DOCUMENT),
    operation(
        "DeleteBucketOwnershipControls",
        "DELETE",
        Level::Bucket,
        CONTROLS,
        Action::PutBucketOwnershipControls,
        |call| Box::pin(set_controls(call, None)),
    ),
    operation(
        "GetPublicAccessBlock",
        "GET",
        Level::Bucket,
        BLOCK,
        Action::GetBucketPublicAccessBlock,
        |call| Box::pin(block(call)),
    ),
    operation(
        "PutPublicAccessBlock",
        "PUT",
        Level::Bucket,
        BLOCK,
        Action::PutBucketPublicAccessBlock,
        |call| Box::pin(put_block(call)),
    )
    .headers(DOCUMENT),
    operation(
        "DeletePublicAccessBlock",
        "DELETE",
        Level::Bucket,
        BLOCK,
        Action::PutBucketPublicAccessBlock,
        |call| Box::pin(set_block(call, None)),
    ),
];

pub fn parse(name: &str) -> Option<Ownership> {
    OWNERSHIPS.iter().find(|(known, _)| *known == name).map(|&(_, ownership)| ownership)
}

async fn controls(call: Call<'_>) -> Result<Response> {
    let ownership = call.current_bucket().await?.access.ownership;
    let ownership = ownership
        .ok_or_else(|| error!(OwnershipControlsNotFoundError, "The bucket has no ownership controls."))?;
    Ok(Xml::document("OwnershipControls", |xml| {
        xml.element("Rule", |xml| xml.text("ObjectOwnership", OWNERSHIPS[ownership as usize].0));
    }))
}

async fn put_controls(mut call: Call<'_>) -> Result<Response> {
    let OwnershipControls { rules } = xml::parse(&call.document(&Declared::new(&call.head)?).await?)?;
    match &rules[..] {
        [rule] if let Some(ownership) = parse(rule.object_ownership.as_str()) => {
            set_controls(call, Some(ownership)).await
        }
        _ => Err(error!(MalformedXML, "Ownership controls are one rule with a known ObjectOwnership.")),
    }
}

async fn set_controls(call: Call<'_>, ownership: Option<Ownership>) -> Result<Response> {
    let change = |bucket: &mut Bucket| bucket.access.set_ownership(bucket.owner, ownership);
    call.objects.configure_bucket(&*call.bucket()?, change).await?;
    Ok(changed(ownership))
}

async fn block(call: Call<'_>) -> Result<Response> {
    let Some(block) = call.current_bucket().await?.access.block else {
        let message = "The bucket has no public access block.";
        return Err(Error::custom("NoSuchPublicAccessBlockConfiguration", StatusCode::NOT_FOUND, message));
    };
    Ok(Xml::document("PublicAccessBlockConfiguration", |xml| {
        xml.value("BlockPublicAcls", block.block_acls);
        xml.value("IgnorePublicAcls", block.ignore_acls);
        xml.value("BlockPublicPolicy", block.block_policy);
        xml.value("RestrictPublicBuckets", block.restrict_buckets);
    }))
}

async fn put_block(mut call: Call<'_>) -> Result<Response> {
    let given: PublicAccessBlockConfiguration =
        xml::parse(&call.document(&Declared::new(&call.head)?).await?)?;
    let block = PublicAccessBlock {
        block_acls: given.block_public_acls == Some(true),
        ignore_acls: given.ignore_public_acls == Some(true),
        block_policy: given.block_public_policy == Some(true),
        restrict_buckets: given.restrict_public_buckets == Some(true),
    };
    set_block(call, Some(block)).await
}

async fn set_block(call: Call<'_>, block: Option<PublicAccessBlock>) -> Result<Response> {
    let change = |bucket: &mut Bucket| {
        bucket.access.block = block;
        Ok(())
    };
    call.objects.configure_bucket(&*call.bucket()?, change).await?;
    Ok(changed(block))
}

fn changed<T>(setting: Option<T>) -> Response {
    empty(if setting.is_some() { StatusCode::OK } else { StatusCode::NO_CONTENT })
}
