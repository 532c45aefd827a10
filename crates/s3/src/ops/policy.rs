//! A bucket's policy.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use onefold_objects::{AccountId, Bucket, Grant, Refusal};
use onefold_policy::{Holder, Policy};

use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Error, Result, error};
use crate::head::Level;
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty};
use crate::xml::Xml;

pub const OPERATIONS: &[Operation] = &[
    operation("GetBucketPolicy", "GET", Level::Bucket, &["policy"], Action::GetBucketPolicy, |call| {
        Box::pin(get(call))
    }),
    operation("PutBucketPolicy", "PUT", Level::Bucket, &["policy"], Action::PutBucketPolicy, |call| {
        Box::pin(put(call))
    })
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
    operation(
        "DeleteBucketPolicy",
        "DELETE",
        Level::Bucket,
        &["policy"],
        Action::DeleteBucketPolicy,
        |call| Box::pin(set(call, None)),
    ),
    operation(
        "GetBucketPolicyStatus",
        "GET",
        Level::Bucket,
        &["policyStatus"],
        Action::GetBucketPolicyStatus,
        |call| Box::pin(status(call)),
    ),
];

async fn get(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    let policy = bucket.access.policy.as_ref();
    let text = policy.ok_or_else(|| error!(NoSuchBucketPolicy, "The bucket has no policy."))?.text();
    let mut response = Response::new(text.as_bytes().to_vec().into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

async fn put(mut call: Call<'_>) -> Result<Response> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    let text = str::from_utf8(&document).map_err(|_| malformed("it is not UTF-8"))?;
    let policy = Policy::parse(text, Holder::Bucket(&call.head.bucket)).map_err(malformed)?;
    // Ids are given out in order, so one that no account has yet would come to mean a stranger.
    if let Some(id) = call.objects.first_unknown(policy.accounts().map(AccountId).collect()).await? {
        return Err(malformed(format_args!("no account has the id {id}")));
    }
    set(call, Some(policy)).await
}

async fn set(call: Call<'_>, policy: Option<Policy>) -> Result<Response> {
    let change = |bucket: &mut Bucket| {
        if bucket.access.blocks().block_policy && policy.as_ref().is_some_and(Policy::is_public) {
            return Err(Refusal::PublicAccessBlocked);
        }
        bucket.access.policy.clone_from(&policy);
        Ok(())
    };
    call.objects.configure_bucket(&*call.bucket()?, change).await?;
    Ok(empty(StatusCode::NO_CONTENT))
}

async fn status(call: Call<'_>) -> Result<Response> {
    let access = &call.current_bucket().await?.access;
    let by_acl = !access.blocks().ignore_acls && access.grants.iter().flatten().any(Grant::is_public);
    let is_public = by_acl || access.policy.as_ref().is_some_and(Policy::is_public);
    Ok(Xml::document("PolicyStatus", |xml| xml.value("IsPublic", is_public)))
}

fn malformed(why: impl std::fmt::Display) -> Error {
    error!(MalformedPolicy, "The policy is refused: {why}.")
}
