//! Signature Version 2, by header and presigned.
//!
//! It covers the method, the path, Content-MD5, Content-Type and every `x-amz-*` header. AWS lists the
//! parameters that it covers too. Here those that it leaves out are listed instead, so that no parameter can
//! turn a signed request into another operation.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64_simd::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::header::DATE;
use sha1::Sha1;
use subtle::ConstantTimeEq;
use time::format_description::well_known::Rfc2822;
use time::{OffsetDateTime, UtcOffset};

use crate::error::{Result, error};
use crate::guard::{AMZ_DATE, undated};
use crate::head::{Head, Level, header_text, is_amz, is_remark};
use crate::operation::Operation;
use crate::signature::mismatch;

pub const SCHEME: &str = "AWS ";
pub const PARAMETERS: [&str; 3] = ["AWSAccessKeyId", "Expires", "Signature"];
/// Signed as headers, though a presigner may put them in the query.
pub const CONTENT_HEADERS: [&str; 2] = ["content-md5", "content-type"];

const MOST_SKEW: Duration = Duration::from_secs(15 * 60);
const UNSIGNED_PARAMETERS: [&str; 17] = [
    "bucket-region",
    "continuation-token",
    "delimiter",
    "encoding-type",
    "fetch-owner",
    "key-marker",
    "list-type",
    "marker",
    "max-buckets",
    "max-keys",
    "max-parts",
    "max-uploads",
    "part-number-marker",
    "prefix",
    "start-after",
    "upload-id-marker",
    "version-id-marker",
];

/// What a request says about its signature, none of it proven yet.
pub struct Claim<'a> {
    pub access_key: &'a str,
    signature: &'a str,
    /// The line of the signed text that holds the date.
    date: &'a str,
    time: Time,
}

#[derive(Clone, Copy)]
enum Time {
    Sent(SystemTime),
    Expires(SystemTime),
}

impl<'a> Claim<'a> {
    /// `credentials` is what follows [`SCHEME`].
    pub fn from_header(head: &'a Head, credentials: &'a str) -> Result<Self> {
        let (access_key, signature) = (credentials.rsplit_once(':'))
            .ok_or_else(|| error!(InvalidArgument, "The authorization header must be AWS KEY:SIGNATURE."))?;
        // It would stand for its header in the signed text, so the header could say anything, such as a later time.
        if let Some((name, _)) = head.parameters.iter().find(|(name, _)| is_amz(name)) {
            return Err(error!(InvalidArgument, "{name:?} must be a header if the signature is one."));
        }
        let (date, sent) = match head.header(AMZ_DATE)? {
            Some(sent) => ("", sent),
            None => head.header(DATE)?.map(|date| (date, date)).unwrap_or_default(),
        };
        let sent = parse_date(sent).ok_or_else(undated)?;
        Ok(Self { access_key, signature, date, time: Time::Sent(sent.into()) })
    }

    pub fn from_query(head: &'a Head) -> Result<Self> {
        let parse = || {
            let [access_key, date, signature] = PARAMETERS.map(|name| head.parameter(name));
            let expires = UNIX_EPOCH.checked_add(Duration::from_secs(date?.parse().ok()?))?;
            Some(Self {
                access_key: access_key?,
                signature: signature?,
                date: date?,
                time: Time::Expires(expires),
            })
        };
        parse().ok_or_else(|| error!(AccessDenied, "A presigned URL needs valid {}.", PARAMETERS.join(", ")))
    }

    pub fn verify(&self, head: &Head, secret_key: &str, now: SystemTime) -> Result<()> {
        match self.time {
            Time::Sent(sent) if !(now - MOST_SKEW..=now + MOST_SKEW).contains(&sent) => {
                return Err(error!(
                    RequestTimeTooSkewed,
                    "The request's time is over 15 minutes from the server's."
                ));
            }
            Time::Expires(expires) if expires < now => {
                return Err(error!(AccessDenied, "Request has expired."));
            }
            _ => {}
        }
        let (headers, query) = (self.canonical_headers(head)?, canonical_query(head)?);
        let fits =
            |path: &[&str]| is_signature_of(&[&headers, &*path.concat(), &query], secret_key, self.signature);
        let is_right = match head.level() {
            // Clients differ over this slash, whatever they send.
            Level::Bucket => fits(&["/", &head.bucket]) || fits(&["/", &head.bucket, "/"]),
            _ if head.hosted => fits(&["/", &head.bucket, head.uri.path()]),
            _ => fits(&[head.uri.path()]),
        };
        is_right.then_some(()).ok_or_else(mismatch)
    }

    /// The headers as they will be once those in the query are restored.
    fn canonical_headers(&self, head: &Head) -> Result<String> {
        let mut text = format!("{}\n", head.method);
        for name in CONTENT_HEADERS {
            text.extend([head.header(name)?.or(head.parameter(name)).unwrap_or_default(), "\n"]);
        }
        text.extend([self.date, "\n"]);

        let mut amz = BTreeMap::<String, Vec<&str>>::new();
        for (name, value) in head.headers.iter().filter(|(name, _)| is_amz(name.as_str())) {
            amz.entry(name.as_str().into()).or_default().push(header_text(name.as_str(), value)?);
        }
        for (name, value) in head.parameters.iter().filter(|(name, _)| is_amz(name)) {
            amz.insert(name.to_ascii_lowercase(), vec![value.trim_ascii()]);
        }
        for (name, values) in amz {
            text.extend([&name, ":", &values.join(","), "\n"]);
        }
        Ok(text)
    }
}

/// Takes HTTP's own form, and one with an offset such as `+0000`.
pub fn parse_date(text: &str) -> Option<OffsetDateTime> {
    let date = OffsetDateTime::parse(text, &Rfc2822).ok()?.checked_to_offset(UtcOffset::UTC);
    date.filter(|date| date.unix_timestamp() >= 0)
}

fn is_signed_parameter(name: &str) -> bool {
    let unsigned = [&UNSIGNED_PARAMETERS[..], &PARAMETERS, &CONTENT_HEADERS];
    !is_amz(name) && !is_remark(name) && !unsigned.iter().any(|names| names.contains(&name))
}

/// Values are signed unescaped, so one with an `&` may sign like two parameters.
fn canonical_query(head: &Head) -> Result<String> {
    let mut text = String::new();
    for (name, value) in head.parameters.iter().filter(|(name, _)| is_signed_parameter(name)) {
        let mut inner = value.split('&').skip(1).map(|pair| pair.split_once('=').map_or(pair, |it| it.0));
        if let Some(inner) = inner.find(|it| Operation::any_takes(it) && is_signed_parameter(it)) {
            return Err(error!(
                InvalidArgument,
                "In version 2, {name:?} cannot hold &{inner}. Use version 4."
            ));
        }
        let (before, between) =
            (if text.is_empty() { "?" } else { "&" }, if value.is_empty() { "" } else { "=" });
        text.extend([before, name, between, value]);
    }
    Ok(text)
}

pub fn is_signature_of(text: &[&str], secret_key: &str, signature: &str) -> bool {
    let mac = Hmac::<Sha1>::new_from_slice(secret_key.as_bytes()).expect("HMAC takes a key of any length");
    let right = text.iter().fold(mac, |mac, piece| mac.chain_update(piece)).finalize().into_bytes();
    STANDARD.encode_to_string(right).as_bytes().ct_eq(signature.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code_of;

    /// The examples in AWS's guide, "Signing and authenticating REST requests".
    #[test]
    fn the_documented_examples_verify() {
        let host = ("host", "awsexamplebucket1.example.com");
        for (line, date, signature) in [
            ("GET /photos/puppy.jpg", "19:36:42", "qgk2+6Sv9/oM7G3qLEjTH1a1l1g="),
            ("GET /?prefix=photos&max-keys=50&marker=puppy", "19:42:41", "m0WP8eCtspQl5Ahe6L1SozdX9YA="),
            ("GET /?acl", "19:44:46", "82ZHiFIjc+WbcwFKGUVEQspPn+0="),
        ] {
            let head = Head::of(line, &[host, ("date", &format!("Tue, 27 Mar 2007 {date} +0000"))]).unwrap();
            let credentials = format!("KEY:{signature}");
            let claim = Claim::from_header(&head, &credentials).unwrap();
            let now = UNIX_EPOCH + Duration::from_secs(1_175_024_400);
            assert_eq!(code_of(claim.verify(&head, "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", now)), "ok");
            assert_eq!(code_of(claim.verify(&head, "guess", now)), "SignatureDoesNotMatch");
        }
    }
}
