//! An upload as a browser sends it from an HTML form.

use std::time::{Duration, SystemTime};

use base64_simd::STANDARD;
use serde_json::{Value, json};

use super::sign::{ALGORITHM, Signer};
use super::{Auth, Keys, Request, now, sign_v2};

const BOUNDARY: &str = "----FormBoundary7MA4YWxkTrZu0gW";

#[derive(Clone, Copy, Debug)]
pub enum Version {
    V2,
    V4,
}

#[derive(Clone, Default)]
pub struct Form {
    fields: Vec<(String, String)>,
    conditions: Vec<Value>,
    expiration: Option<SystemTime>,
}

impl Form {
    /// A field, and a condition that it has exactly this value.
    pub fn field(self, name: &str, value: &str) -> Self {
        self.condition(json!({ name: value })).bare_field(name, value)
    }

    /// A field with no condition. It replaces one of that name.
    pub fn bare_field(mut self, name: &str, value: &str) -> Self {
        self.fields.retain(|(given, _)| given != name);
        self.fields.push((name.into(), value.into()));
        self
    }

    pub fn condition(mut self, condition: Value) -> Self {
        self.conditions.push(condition);
        self
    }

    /// An hour from the signing, unless set.
    pub fn expiring(self, at: SystemTime) -> Self {
        Self { expiration: Some(at), ..self }
    }

    /// Adds the policy and its signature.
    pub fn signed(self, keys: &Keys, version: Version) -> Self {
        let scope = Signer::new(keys.clone(), "us-east-1").scope(now());
        let form = match version {
            Version::V2 => self.bare_field("AWSAccessKeyId", &keys.access),
            Version::V4 => self
                .field("x-amz-algorithm", ALGORITHM)
                .field("x-amz-credential", &format!("{}/{}", keys.access, scope.name))
                .field("x-amz-date", &scope.time),
        };
        let expiration = form.expiration.unwrap_or(now() + Duration::from_secs(3600));
        let expiration = humantime::format_rfc3339_millis(expiration).to_string();
        let policy = json!({ "expiration": expiration, "conditions": form.conditions });
        let policy = STANDARD.encode_to_string(policy.to_string());
        let form = form.bare_field("policy", &policy);
        match version {
            Version::V2 => form.bare_field("signature", &sign_v2::sign_text(keys, &policy)),
            Version::V4 => form.bare_field("x-amz-signature", &scope.sign_text(&policy)),
        }
    }

    /// A request with an empty path: the fields, the file, and then a submit button.
    pub fn post(&self, filename: &str, file: impl AsRef<[u8]>) -> Request {
        let part = |name: &str| format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"");
        let mut start: String =
            self.fields.iter().map(|(name, value)| format!("{}\r\n\r\n{value}\r\n", part(name))).collect();
        start += &format!("{}; filename=\"{filename}\"\r\nContent-Type: text/plain\r\n\r\n", part("file"));
        let end = format!("\r\n{}\r\n\r\nUpload\r\n--{BOUNDARY}--\r\n", part("submit"));
        Request::post("")
            .auth(Auth::Anonymous)
            .header("cache-control", "max-age=0")
            .header("content-type", format!("multipart/form-data; boundary={BOUNDARY}"))
            .body([start.as_bytes(), file.as_ref(), end.as_bytes()].concat())
    }
}
