//! Object Lock: a bucket's configuration, and a version's retention and legal hold.

use http::StatusCode;
use onefold_objects::{Amendment, DefaultRetention, Governance, Refusal, Retention};
use s3s::dto::{ObjectLockConfiguration, ObjectLockLegalHold, ObjectLockRetention, ObjectLockRule};

use super::object::{amend, describe};
use crate::call::Call;
use crate::checksum::{self, Declared};
use crate::error::{Error, Result, error};
use crate::head::Level::{Bucket, Object};
use crate::lock::{self, hold_name, mode_name};
use crate::operation::{Action, Operation, operation};
use crate::response::{Response, empty, stored_time};
use crate::xml::{self, Xml};

const MAX_YEARS: u32 = 100;

pub const OPERATIONS: &[Operation] = &[
    operation(
        "GetObjectLockConfiguration",
        "GET",
        Bucket,
        &["object-lock"],
        Action::GetBucketObjectLockConfiguration,
        |call| Box::pin(configuration(call)),
    ),
    operation(
        "PutObjectLockConfiguration",
        "PUT",
        Bucket,
        &["object-lock"],
        Action::PutBucketObjectLockConfiguration,
        |call| Box::pin(configure(call)),
    )
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
    operation("GetObjectRetention", "GET", Object, &["retention"], Action::GetObjectRetention, |call| {
        Box::pin(describe(call, retention))
    })
    .parameters(&["versionId"]),
    operation("PutObjectRetention", "PUT", Object, &["retention"], Action::PutObjectRetention, |call| {
        Box::pin(put_retention(call))
    })
    .parameters(&["versionId"])
    .headers(&[&checksum::HEADERS, checksum::OF_BODY, &[lock::BYPASS]]),
    operation("GetObjectLegalHold", "GET", Object, &["legal-hold"], Action::GetObjectLegalHold, |call| {
        Box::pin(describe(call, legal_hold))
    })
    .parameters(&["versionId"]),
    operation("PutObjectLegalHold", "PUT", Object, &["legal-hold"], Action::PutObjectLegalHold, |call| {
        Box::pin(put_legal_hold(call))
    })
    .parameters(&["versionId"])
    .headers(&[&checksum::HEADERS, checksum::OF_BODY]),
];

pub fn governance(call: &Call<'_>) -> Result<Governance> {
    Ok(if lock::is_set(&call.head, lock::BYPASS)? { Governance::Bypass } else { Governance::Obey })
}

async fn configuration(call: Call<'_>) -> Result<Response> {
    let bucket = call.current_bucket().await?;
    if !bucket.object_lock {
        return Err(error!(ObjectLockConfigurationNotFoundError, "The bucket does not have Object Lock."));
    }
    Ok(Xml::document("ObjectLockConfiguration", |xml| {
        xml.text("ObjectLockEnabled", "Enabled");
        let (mode, unit, count) = match bucket.default_retention {
            None => return,
            Some(DefaultRetention::Days(mode, days)) => (mode, "Days", days),
            Some(DefaultRetention::Years(mode, years)) => (mode, "Years", years),
        };
        xml.element("Rule", |xml| {
            xml.element("DefaultRetention", |xml| {
                xml.text("Mode", mode_name(mode));
                xml.value(unit, count);
            });
        });
    }))
}

async fn configure(mut call: Call<'_>) -> Result<Response> {
    let bucket = call.bucket()?;
    let document = call.document(&Declared::new(&call.head)?).await?;
    let ObjectLockConfiguration { object_lock_enabled, rule } = xml::parse(&document)?;
    if object_lock_enabled.is_none_or(|enabled| enabled.as_str() != "Enabled") {
        return Err(error!(MalformedXML, "ObjectLockEnabled must be Enabled."));
    }
    let default = rule.map(default_retention).transpose()?;
    call.objects.configure_bucket(&bucket, |bucket| bucket.enable_lock(default)).await?;
    Ok(empty(StatusCode::OK))
}

fn default_retention(rule: ObjectLockRule) -> Result<DefaultRetention> {
    let malformed = || error!(MalformedXML, "A DefaultRetention has a Mode, and either Days or Years.");
    let given = rule.default_retention.ok_or_else(malformed)?;
    let mode = given.mode.and_then(|mode| lock::parse_mode(mode.as_str())).ok_or_else(malformed)?;
    let within = |count: i32, most| {
        let message = "A default retention is from 1 day to 100 years.";
        let count = u32::try_from(count).ok().filter(|count| (1..=most).contains(count));
        count.ok_or_else(|| Error::custom("InvalidRetentionPeriod", StatusCode::BAD_REQUEST, message))
    };
    match (given.days, given.years) {
        (Some(days), None) => Ok(DefaultRetention::Days(mode, within(days, 365 * MAX_YEARS)?)),
        (None, Some(years)) => Ok(DefaultRetention::Years(mode, within(years, MAX_YEARS)?)),
        _ => Err(malformed()),
    }
}

/// For a version that lacks what was asked for.
fn none_in(bucket: &onefold_objects::Bucket) -> Error {
    match bucket.object_lock {
        true => error!(NoSuchObjectLockConfiguration, "The object has no such lock."),
        false => Refusal::NoObjectLock.into(),
    }
}

fn retention(bucket: &onefold_objects::Bucket, object: &onefold_objects::Object) -> Result<Response> {
    let retention = object.details.description.retention.ok_or_else(|| none_in(bucket))?;
    Ok(Xml::document("Retention", |xml| {
        xml.text("Mode", mode_name(retention.mode));
        xml.time("RetainUntilDate", retention.until);
    }))
}

fn legal_hold(bucket: &onefold_objects::Bucket, object: &onefold_objects::Object) -> Result<Response> {
    let on = object.details.description.legal_hold.ok_or_else(|| none_in(bucket))?;
    Ok(Xml::document("LegalHold", |xml| xml.text("Status", hold_name(on))))
}

/// An empty retention removes the version's.
async fn put_retention(mut call: Call<'_>) -> Result<Response> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    let ObjectLockRetention { mode, retain_until_date } = xml::parse(&document)?;
    let retention = match (mode.map(|mode| lock::parse_mode(mode.as_str())), retain_until_date) {
        (None, None) => None,
        (Some(Some(mode)), Some(until)) => Some(Retention { mode, until: stored_time(until) }),
        _ => return Err(error!(MalformedXML, "A Retention has a known Mode and a RetainUntilDate.")),
    };
    let amendment = Amendment::Retention(retention, governance(&call)?);
    amend(call, amendment, StatusCode::OK).await
}

async fn put_legal_hold(mut call: Call<'_>) -> Result<Response> {
    let document = call.document(&Declared::new(&call.head)?).await?;
    let status = xml::parse::<ObjectLockLegalHold>(&document)?.status;
    let on = status.and_then(|status| lock::parse_hold(status.as_str()));
    let on = on.ok_or_else(|| error!(MalformedXML, "A LegalHold's Status is ON or OFF."))?;
    amend(call, Amendment::LegalHold(on), StatusCode::OK).await
}
