//! The tags of objects and of buckets.

use http::StatusCode;
use onefold_objects::{Amendment, TagSet};
use s3s::dto::Tagging;

use super::object::{amend, describe};
use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::Level::{Bucket, Object};
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty};
use crate::tags;
use crate::xml::{self, Xml};

pub const OPERATIONS: &[Operation] = &[
    operation("GetObjectTagging", "GET", Object, &["tagging"], Action::GetObjectTagging, |call| {
        Box::pin(describe(call, |_, object| Ok(document(&object.details.description.tags))))
    })
    .parameters(&["versionId"]),
    operation("PutObjectTagging", "PUT", Object, &["tagging"], Action::PutObjectTagging, |call| {
        Box::pin(put_on_object(call))
    })
    .parameters(&["versionId"])
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
    operation("DeleteObjectTagging", "DELETE", Object, &["tagging"], Action::DeleteObjectTagging, |call| {
        Box::pin(amend(call, Amendment::Tags(TagSet::new()), StatusCode::NO_CONTENT))
    })
    .parameters(&["versionId"]),
    operation("GetBucketTagging", "GET", Bucket, &["tagging"], Action::GetBucketTagging, |call| {
        Box::pin(of_bucket(call))
    }),
    operation("PutBucketTagging", "PUT", Bucket, &["tagging"], Action::PutBucketTagging, |call| {
        Box::pin(put_on_bucket(call))
    })
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
    operation("DeleteBucketTagging", "DELETE", Bucket, &["tagging"], Action::PutBucketTagging, |call| {
        Box::pin(set_on_bucket(call, TagSet::new()))
    }),
];

fn document(tags: &TagSet) -> Response {
    Xml::document("Tagging", |xml| xml.element("TagSet", |xml| tags::add_elements(xml, tags)))
}

async fn receive(call: &mut Call<'_>, most: usize) -> Result<TagSet> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    tags::from_xml(xml::parse::<Tagging>(&document)?.tag_set, most)
}

async fn put_on_object(mut call: Call<'_>) -> Result<Response> {
    let tags = receive(&mut call, tags::ON_OBJECT).await?;
    amend(call, Amendment::Tags(tags), StatusCode::OK).await
}

async fn of_bucket(call: Call<'_>) -> Result<Response> {
    match &call.current_bucket().await?.tags {
        tags if tags.is_empty() => Err(error!(NoSuchTagSet, "The bucket has no tags.")),
        tags => Ok(document(tags)),
    }
}

async fn put_on_bucket(mut call: Call<'_>) -> Result<Response> {
    let tags = receive(&mut call, tags::ON_BUCKET).await?;
    set_on_bucket(call, tags).await
}

async fn set_on_bucket(call: Call<'_>, tags: TagSet) -> Result<Response> {
    let set = |bucket: &mut onefold_objects::Bucket| {
        bucket.tags.clone_from(&tags);
        Ok(())
    };
    call.objects.configure_bucket(&*call.bucket()?, set).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}
