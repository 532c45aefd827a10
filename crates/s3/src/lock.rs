//! Object Lock in headers, and the words that its headers and its XML share.

use http::{HeaderMap, HeaderValue};
use onefold_objects::{Description, LockMode, Retention};
use s3s::dto::TimestampFormat;

use crate::error::{Result, error};
use crate::head::Head;
use crate::response::{stored_time, time_header};

pub const MODE: &str = "x-amz-object-lock-mode";
pub const UNTIL: &str = "x-amz-object-lock-retain-until-date";
pub const LEGAL_HOLD: &str = "x-amz-object-lock-legal-hold";
pub const BYPASS: &str = "x-amz-bypass-governance-retention";
pub const ENABLED: &str = "x-amz-bucket-object-lock-enabled";

pub fn mode_name(mode: LockMode) -> &'static str {
    match mode {
        LockMode::Governance => "GOVERNANCE",
        LockMode::Compliance => "COMPLIANCE",
    }
}

pub fn parse_mode(name: &str) -> Option<LockMode> {
    [LockMode::Governance, LockMode::Compliance].into_iter().find(|&mode| mode_name(mode) == name)
}

pub fn hold_name(on: bool) -> &'static str {
    if on { "ON" } else { "OFF" }
}

pub fn parse_hold(name: &str) -> Option<bool> {
    [true, false].into_iter().find(|&on| hold_name(on) == name)
}

pub fn requested_retention(head: &Head) -> Result<Option<Retention>> {
    let (mode, until) = match (given(head, MODE)?, given(head, UNTIL)?) {
        (None, None) => return Ok(None),
        (Some(mode), Some(until)) => (mode, until),
        _ => return Err(error!(InvalidArgument, "{MODE} and {UNTIL} must both be given.")),
    };
    let mode =
        parse_mode(mode).ok_or_else(|| error!(InvalidArgument, "{MODE} is GOVERNANCE or COMPLIANCE."))?;
    let until = s3s::dto::Timestamp::parse(TimestampFormat::DateTime, until)
        .map_err(|_| error!(InvalidArgument, "{UNTIL} must be in ISO 8601 format."))?;
    Ok(Some(Retention { mode, until: stored_time(until) }))
}

pub fn requested_hold(head: &Head) -> Result<Option<bool>> {
    let parse = |name| parse_hold(name).ok_or_else(|| error!(InvalidArgument, "{LEGAL_HOLD} is ON or OFF."));
    given(head, LEGAL_HOLD)?.map(parse).transpose()
}

/// A header that is `true` or `false`, in any case.
pub fn is_set(head: &Head, name: &str) -> Result<bool> {
    let parse = |value: &str| value.to_ascii_lowercase().parse();
    given(head, name)?
        .map_or(Ok(false), parse)
        .map_err(|_| error!(InvalidArgument, "{name} is true or false."))
}

fn given<'a>(head: &'a Head, name: &str) -> Result<Option<&'a str>> {
    Ok(head.header(name)?.filter(|value| !value.is_empty()))
}

pub fn add_headers(headers: &mut HeaderMap, description: &Description) {
    if let Some(Retention { mode, until }) = description.retention {
        headers.insert(MODE, HeaderValue::from_static(mode_name(mode)));
        headers.insert(UNTIL, time_header(until, TimestampFormat::DateTime));
    }
    if let Some(on) = description.legal_hold {
        headers.insert(LEGAL_HOLD, HeaderValue::from_static(hold_name(on)));
    }
}
