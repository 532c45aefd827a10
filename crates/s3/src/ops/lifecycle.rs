//! A bucket's lifecycle rules: storing them, and giving them back as they were spelt.

use http::StatusCode;
use onefold_objects::{Bucket, Expiration, Filter, FilterForm, Lifecycle, Rule};

use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Result, error};
use crate::head::Level;
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty};
use crate::xml::{self, Xml};
use crate::{rules, tags};

/// It concerns only transitions, and there are none. Terraform sends it, and waits until it reads it back.
const SMALLEST_MOVED: &str = "x-amz-transition-default-minimum-object-size";
const DEFAULT_SMALLEST: &str = "all_storage_classes_128K";

pub const OPERATIONS: &[Operation] = &[
    operation(
        "GetBucketLifecycleConfiguration",
        "GET",
        Level::Bucket,
        &["lifecycle"],
        Action::GetLifecycleConfiguration,
        |call| Box::pin(get(call)),
    ),
    operation(
        "PutBucketLifecycleConfiguration",
        "PUT",
        Level::Bucket,
        &["lifecycle"],
        Action::PutLifecycleConfiguration,
        |call| Box::pin(put(call)),
    )
    .headers(&[&checksum::HEADERS, checksum::OF_BODY, &[SMALLEST_MOVED]]),
    operation(
        "DeleteBucketLifecycle",
        "DELETE",
        Level::Bucket,
        &["lifecycle"],
        Action::PutLifecycleConfiguration,
        |call| Box::pin(set(call, Lifecycle::default(), empty(StatusCode::NO_CONTENT))),
    ),
];

async fn put(mut call: Call<'_>) -> Result<Response> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    let rules = rules::checked(xml::parse(&document)?)?;
    if call.head.header(SMALLEST_MOVED)?.is_some_and(|size| size != DEFAULT_SMALLEST) {
        return Err(rules::no_transitions());
    }
    set(call, rules, with_default(empty(StatusCode::OK))).await
}

async fn set(call: Call<'_>, rules: Lifecycle, response: Response) -> Result<Response> {
    let set = |bucket: &mut Bucket| {
        bucket.lifecycle.clone_from(&rules);
        Ok(())
    };
    call.objects.configure_bucket(&*call.bucket()?, set).await?;
    Ok(response)
}

async fn get(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    if bucket.lifecycle.0.is_empty() {
        return Err(error!(NoSuchLifecycleConfiguration, "The bucket has no lifecycle rules."));
    }
    Ok(with_default(Xml::document("LifecycleConfiguration", |xml| {
        bucket.lifecycle.0.iter().for_each(|rule| xml.element("Rule", |xml| add_rule(xml, rule)));
    })))
}

fn with_default(mut response: Response) -> Response {
    response.headers_mut().insert(SMALLEST_MOVED, http::HeaderValue::from_static(DEFAULT_SMALLEST));
    response
}

fn add_rule(xml: &mut Xml, rule: &Rule) {
    xml.text("ID", &rule.id);
    let filter = |xml: &mut Xml| add_filter(xml, &rule.filter);
    match rule.filter.form {
        FilterForm::Bare => filter(xml),
        FilterForm::Single => xml.element("Filter", filter),
        FilterForm::And => xml.element("Filter", |xml| xml.element("And", filter)),
    }
    xml.text("Status", if rule.enabled { "Enabled" } else { "Disabled" });
    if let Some(expiration) = rule.expiration {
        xml.element("Expiration", |xml| match expiration {
            Expiration::Days(days) => xml.value("Days", days),
            Expiration::Date(date) => xml.time("Date", date),
            Expiration::Markers(go) => xml.value("ExpiredObjectDeleteMarker", go),
        });
    }
    if let Some(noncurrent) = rule.noncurrent {
        xml.element("NoncurrentVersionExpiration", |xml| {
            xml.value("NoncurrentDays", noncurrent.days);
            noncurrent.keep.into_iter().for_each(|keep| xml.value("NewerNoncurrentVersions", keep));
        });
    }
    if let Some(days) = rule.abort_after {
        xml.element("AbortIncompleteMultipartUpload", |xml| xml.value("DaysAfterInitiation", days));
    }
}

fn add_filter(xml: &mut Xml, filter: &Filter) {
    filter.prefix.iter().for_each(|prefix| xml.text("Prefix", prefix));
    tags::add_elements(xml, &filter.tags);
    filter.larger_than.iter().for_each(|size| xml.value("ObjectSizeGreaterThan", size));
    filter.smaller_than.iter().for_each(|size| xml.value("ObjectSizeLessThan", size));
}
