//! What must hold of a request before its signature is checked.
//!
//! s3s, which checks version 4, would honour `x-amz-*` headers that the signature leaves out, accept a presigned
//! URL of any lifetime, and buffer a POST form before authorizing it. None of those gets past here.

use std::borrow::Cow;

use http::header::{AUTHORIZATION, DATE};
use time::OffsetDateTime;

use crate::error::{Error, Result, error};
use crate::head::{Head, header_text};
use crate::{form, sigv2};

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_LIFETIME_SECONDS: u64 = 7 * 24 * 60 * 60;

pub const AMZ_DATE: &str = "x-amz-date";
pub const CONTENT_SHA256: &str = "x-amz-content-sha256";

const SIGNATURE_PARAMETERS: [&str; 6] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-SignedHeaders",
    "X-Amz-Signature",
];

pub fn is_signature_parameter(name: &str) -> bool {
    SIGNATURE_PARAMETERS.contains(&name)
}

/// What a request says about its signature, none of it proven yet.
pub enum Claim<'a> {
    V4(V4<'a>),
    V2(sigv2::Claim<'a>),
    Form(form::Claim<'a>),
}

impl<'a> Claim<'a> {
    pub fn access_key(&self) -> &'a str {
        match self {
            Self::V4(claim) => claim.access_key,
            Self::V2(claim) => claim.access_key,
            Self::Form(claim) => claim.access_key,
        }
    }

    /// The values of the condition keys `s3:authType` and `s3:signatureversion`.
    pub fn manner(&self, head: &Head) -> (&'static str, &'static str) {
        let by_header = head.headers.get(AUTHORIZATION).is_some_and(|value| !value.is_empty());
        let place = match self {
            Self::Form(_) => "POST",
            _ if by_header => "REST-HEADER",
            _ => "REST-QUERY-STRING",
        };
        (place, if self.region().is_some() { ALGORITHM } else { "AWS" })
    }

    /// Version 2 names none.
    pub fn region(&self) -> Option<&'a str> {
        match self {
            Self::V4(claim) => Some(claim.region),
            Self::V2(_) => None,
            Self::Form(claim) => claim.scope.map(|(_, region)| region),
        }
    }
}

pub struct V4<'a> {
    pub access_key: &'a str,
    /// `date/region/s3/aws4_request`
    pub scope: &'a str,
    region: &'a str,
    pub time: Cow<'a, str>,
    pub signature: &'a str,
    signed_headers: &'a str,
}

/// For any request but an upload from a form. None if it is anonymous.
pub fn admit(head: &Head) -> Result<Option<Claim<'_>>> {
    if form::has_form_type(head) {
        return Err(error!(MethodNotAllowed, "A form is posted to a bucket, with no key and no query."));
    }
    let authorization = head.header(AUTHORIZATION)?.filter(|value| !value.is_empty());
    let has = |names: &[&str]| head.parameters.iter().any(|(name, _)| names.contains(&name.as_str()));
    let claim = match (authorization, has(&SIGNATURE_PARAMETERS), has(&sigv2::PARAMETERS)) {
        (None, false, false) => return Ok(None),
        (Some(authorization), false, false) => match authorization.strip_prefix(sigv2::SCHEME) {
            Some(credentials) => Claim::V2(sigv2::Claim::from_header(head, credentials)?),
            None => Claim::V4(V4::from_header(head, authorization)?),
        },
        (None, true, false) => Claim::V4(V4::from_query(head)?),
        (None, false, true) => Claim::V2(sigv2::Claim::from_query(head)?),
        _ => return Err(error!(InvalidArgument, "Sign once: by header or by query, in one version.")),
    };
    if let Claim::V4(claim) = &claim {
        claim.require_coverage(head)?;
    }
    Ok(Some(claim))
}

/// The access key, the scope, and the region in the scope.
pub fn split_credential(credential: &str) -> Option<(&str, &str, &str)> {
    let (access_key, scope) = credential.split_once('/')?;
    let (_date, region) = scope.strip_suffix("/s3/aws4_request")?.split_once('/')?;
    (!region.contains('/')).then_some((access_key, scope, region))
}

impl<'a> V4<'a> {
    fn from_header(head: &'a Head, authorization: &'a str) -> Result<Self> {
        let fields = authorization.strip_prefix(ALGORITHM).filter(|fields| fields.starts_with(' '));
        let fields = fields
            .ok_or_else(|| error!(InvalidArgument, "The authorization type must be {ALGORITHM} or AWS."))?;
        let time = match (head.header(AMZ_DATE)?, head.header(DATE)?) {
            (Some(time), _) => Some(time.into()),
            (None, date) => {
                date.map(|date| sigv2::parse_date(date).map_or(date.into(), |date| spell_time(date).into()))
            }
        };
        let time = time.filter(|time: &Cow<'_, str>| is_time(time)).ok_or_else(undated)?;
        // Ends are not trimmed, because s3s does not: it would take `x-amz-acl ` for a header that is absent.
        let mut fields = fields.split(',').map(str::trim_start);
        let mut field = |name: &str| fields.next()?.strip_prefix(name);
        let parse = || Self::new(field("Credential=")?, field("SignedHeaders=")?, field("Signature=")?, time);
        parse().ok_or_else(|| error!(AuthorizationHeaderMalformed, "The authorization header is malformed."))
    }

    fn from_query(head: &'a Head) -> Result<Self> {
        let malformed = || {
            let names = SIGNATURE_PARAMETERS.join(", ");
            error!(AuthorizationQueryParametersError, "A presigned URL needs valid {names}.")
        };
        let [Some(ALGORITHM), Some(credential), Some(time), Some(lifetime), Some(signed), Some(signature)] =
            SIGNATURE_PARAMETERS.map(|name| head.parameter(name))
        else {
            return Err(malformed());
        };
        if lifetime.parse::<u64>().map_err(|_| malformed())? > MAX_LIFETIME_SECONDS {
            return Err(error!(AuthorizationQueryParametersError, "X-Amz-Expires must be at most a week."));
        }
        Self::new(credential, signed, signature, time.into()).filter(|_| is_time(time)).ok_or_else(malformed)
    }

    fn new(
        credential: &'a str,
        signed_headers: &'a str,
        signature: &'a str,
        time: Cow<'a, str>,
    ) -> Option<Self> {
        let (access_key, scope, region) = split_credential(credential)?;
        Some(Self { access_key, scope, region, time, signature, signed_headers })
    }

    fn require_coverage(&self, head: &Head) -> Result<()> {
        let signed = |name: &str| self.signed_headers.split(';').any(|signed| signed == name);
        let unsigned = |name: &str| -> Error { error!(AccessDenied, "The header {name} is not signed.") };
        if !signed("host") {
            return Err(unsigned("host"));
        }
        for (name, value) in &head.headers {
            let name = name.as_str();
            // The payload's hash is in the signature whether or not it is listed, and can only add a check.
            if name.starts_with("x-amz-") && name != CONTENT_SHA256 {
                if !signed(name) {
                    return Err(unsigned(name));
                }
                // s3s leaves a value that is not UTF-8 out of the signature, even if its name is listed.
                header_text(name, value)?;
            }
        }
        Ok(())
    }
}

pub fn undated() -> Error {
    error!(AccessDenied, "A signed request needs a valid Date or x-amz-date header.")
}

fn spell_time(time: OffsetDateTime) -> String {
    let ((year, month, day), (hour, minute, second)) = (time.to_calendar_date(), time.to_hms());
    format!("{year:04}{:02}{day:02}T{hour:02}{minute:02}{second:02}Z", u8::from(month))
}

/// Whether `text` has the shape of `20130524T000000Z`.
fn is_time(text: &str) -> bool {
    text.len() == 16 && text.as_bytes()[8] == b'T' && text.ends_with('Z')
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;
    use crate::error::code_of;

    fn presigned(lifetime: &str, signed: &str, headers: &[(&str, &str)]) -> Head {
        let line = format!(
            "PUT /bucket/key?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=KEY/20270101/r/s3/aws4_request\
             &X-Amz-Date=20270101T000000Z&X-Amz-Expires={lifetime}&X-Amz-SignedHeaders={signed}&X-Amz-Signature=0"
        );
        Head::of(&line, headers).unwrap()
    }

    #[test]
    fn a_presigned_put_cannot_be_turned_into_a_copy() {
        let copy = [("x-amz-copy-source", "private/key")];
        assert_eq!(code_of(admit(&presigned("60", "host", &copy))), "AccessDenied");
        assert_eq!(code_of(admit(&presigned("60", "host;x-amz-copy-source", &copy))), "ok");
        assert_eq!(code_of(admit(&presigned("60", "x-amz-copy-source", &copy))), "AccessDenied");
    }

    #[test]
    fn a_header_that_s3s_would_leave_out_of_the_signature_is_refused() {
        let mut head = presigned("60", "host;x-amz-meta-a", &[]);
        head.headers.insert("x-amz-meta-a", HeaderValue::from_bytes(b"\xff").unwrap());
        assert_eq!(code_of(admit(&head)), "InvalidArgument");
    }

    #[test]
    fn a_padded_name_does_not_count_as_signed() {
        for (signed, verdict) in [("host;x-amz-date", "ok"), ("host;x-amz-date ", "AccessDenied")] {
            let credential = "Credential=KEY/20270101/r/s3/aws4_request";
            let authorization = format!("{ALGORITHM} {credential}, SignedHeaders={signed}, Signature=0");
            let headers = [("authorization", &authorization[..]), ("x-amz-date", "20270101T000000Z")];
            assert_eq!(code_of(admit(&Head::of("GET /", &headers).unwrap())), verdict);
        }
    }

    #[test]
    fn a_presigned_url_lasts_at_most_a_week() {
        assert_eq!(code_of(admit(&presigned("604800", "host", &[]))), "ok");
        for lifetime in ["604801", "-1", ""] {
            assert_eq!(
                code_of(admit(&presigned(lifetime, "host", &[]))),
                "AuthorizationQueryParametersError"
            );
        }
    }

    #[test]
    fn only_one_signature_is_admitted_and_no_form() {
        let verdict = |line, headers: &[_]| code_of(admit(&Head::of(line, headers).unwrap()));
        assert_eq!(verdict("GET /?Signature=x", &[]), "AccessDenied");
        assert_eq!(verdict("GET /?Signature=x", &[("authorization", "AWS key:x")]), "InvalidArgument");
        assert_eq!(
            verdict("POST /bucket?delete", &[("content-type", "Multipart/Form-Data; boundary=x")]),
            "MethodNotAllowed"
        );
        let both = presigned("60", "host", &[("authorization", "AWS4-HMAC-SHA256 x")]);
        assert_eq!(code_of(admit(&both)), "InvalidArgument");
    }
}
