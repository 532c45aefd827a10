//! AWS Signature Version 2, by header and presigned.

use std::time::{SystemTime, UNIX_EPOCH};

use base64_simd::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::request::escape;
use super::{Auth, Keys, Request};

/// The only parameters that are signed, besides the `response-*` overrides.
const SUBRESOURCES: [&str; 9] =
    ["acl", "cors", "delete", "location", "partNumber", "tagging", "uploadId", "uploads", "versionId"];

pub(super) fn sign_text(keys: &Keys, text: &str) -> String {
    let mac = Hmac::<Sha1>::new_from_slice(keys.secret.as_bytes()).expect("HMAC takes any key length");
    STANDARD.encode_to_string(mac.chain_update(text).finalize().into_bytes())
}

/// Adds the signature to a path-style request, and returns it too.
pub(super) fn sign(mut request: Request, keys: &Keys, at: SystemTime) -> (Request, String) {
    let expires = match request.auth {
        Auth::PresignedV2 { expires_in_seconds } => Some(
            (at.duration_since(UNIX_EPOCH).expect("a time since 1970").as_secs() + expires_in_seconds)
                .to_string(),
        ),
        _ => None,
    };
    if expires.is_none() && request.given("x-amz-date").is_none() {
        request.default_header("date", httpdate::fmt_http_date(at));
    }
    request.headers.sort();
    request.query.sort();
    let signed =
        |name| request.headers.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value);
    let date = expires.as_deref().unwrap_or(signed("date"));
    let mut lines = [request.method.as_str(), signed("content-md5"), signed("content-type"), date].join("\n");
    for (name, value) in request.headers.iter().filter(|(name, _)| name.starts_with("x-amz-")) {
        lines += &format!("\n{name}:{value}");
    }
    lines += &format!("\n{}", escape(&request.path, b"/"));
    let is_signed = |name: &str| SUBRESOURCES.contains(&name) || name.starts_with("response-");
    for (index, (name, value)) in request.query.iter().filter(|(name, _)| is_signed(name)).enumerate() {
        lines.extend([
            if index == 0 { "?" } else { "&" },
            name,
            if value.is_empty() { "" } else { "=" },
            value,
        ]);
    }
    let signature = sign_text(keys, &lines);
    let request = match expires {
        Some(expires) => request
            .query("AWSAccessKeyId", &keys.access)
            .query("Expires", expires)
            .query("Signature", &signature),
        None => request.unsigned_header("authorization", format!("AWS {}:{signature}", keys.access)),
    };
    (request, signature)
}
