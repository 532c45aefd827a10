//! AWS Signature Version 4, by header and presigned.

use std::sync::Mutex;
use std::time::SystemTime;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::Method;
use sha2::Sha256;

use super::digest::hex;
use super::request::escape;
use super::{Auth, Payload, Request, payload, sha256_hex, sign_v2};

pub(super) const ALGORITHM: &str = "AWS4-HMAC-SHA256";

#[derive(Clone)]
pub struct Keys {
    pub access: String,
    pub secret: String,
}

impl Keys {
    /// The root key of every server that the harness starts.
    pub fn root() -> Self {
        Self {
            access: "HARNESSROOTACCESSKEY".into(),
            secret: "harness0root0secret0key0for0loopback0use".into(),
        }
    }
}

/// A request exactly as it goes on the wire. Changing it now breaks the signature.
#[derive(Clone)]
pub struct Signed {
    pub method: Method,
    /// The escaped path and query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<Bytes>,
    /// Empty for an anonymous request.
    pub signature: String,
}

#[expect(clippy::disallowed_methods, reason = "real servers check signatures against the real clock")]
pub fn now() -> SystemTime {
    SystemTime::now()
}

pub(super) struct Signer {
    pub(super) keys: Keys,
    pub(super) region: String,
    /// The latest day's signing key, which takes four HMACs to derive.
    cached: Mutex<Option<(String, Hmac<Sha256>)>>,
}

/// The time, region and key under which one request and its chunks are signed.
pub(super) struct Scope {
    pub(super) time: String,
    pub(super) name: String,
    key: Hmac<Sha256>,
}

impl Scope {
    pub(super) fn sign(&self, algorithm: &str, subject: &str) -> String {
        self.sign_text(&[algorithm, &self.time, &self.name, subject].join("\n"))
    }

    pub(super) fn sign_text(&self, text: &str) -> String {
        hex(&self.key.clone().chain_update(text).finalize().into_bytes())
    }
}

impl Signer {
    pub(super) fn new(keys: Keys, region: &str) -> Self {
        Self { keys, region: region.into(), cached: Mutex::default() }
    }

    pub(super) fn sign(&self, mut request: Request, host: &str) -> Signed {
        let at = request.signed_at.unwrap_or_else(now);
        let scope = self.scope(at);
        let credential = format!("{}/{}", self.keys.access, scope.name);
        add_headers(&mut request, host, &scope, at);
        request.headers.sort();
        let names = request.headers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";");
        if let Auth::Presigned { expires_in_seconds } = request.auth {
            request = request
                .query("X-Amz-Algorithm", ALGORITHM)
                .query("X-Amz-Credential", &credential)
                .query("X-Amz-Date", &scope.time)
                .query("X-Amz-Expires", expires_in_seconds)
                .query("X-Amz-SignedHeaders", &names);
        }

        let (path, mut query) = (escape(&request.path, b"/"), canonical_query(&request));
        let content = request.given("x-amz-content-sha256").unwrap_or("UNSIGNED-PAYLOAD");
        let canonical =
            [request.method.as_str(), &path, &query, &canonical_headers(&request), &names, content];
        let mut signature = scope.sign(ALGORITHM, &sha256_hex(canonical.join("\n").as_bytes()));
        match request.auth {
            Auth::Header | Auth::HeaderWithDate => {
                let value = format!(
                    "{ALGORITHM} Credential={credential}, SignedHeaders={names}, Signature={signature}"
                );
                request = request.unsigned_header("authorization", value);
            }
            Auth::Presigned { .. } => query = format!("{query}&X-Amz-Signature={signature}"),
            Auth::HeaderV2 | Auth::PresignedV2 { .. } => {
                (request, signature) = sign_v2::sign(request, &self.keys, at);
                query = canonical_query(&request);
            }
            Auth::Anonymous => signature.clear(),
        }

        if request.payload.is_chunked() {
            request.body = vec![payload::chunked(&request, &scope, signature.clone())];
        }
        let framed = request.given("content-length").or(request.given("transfer-encoding")).is_some();
        if !framed && matches!(request.method, Method::PUT | Method::POST) {
            let length = request.body_len();
            request = request.unsigned_header("content-length", length);
        }
        let Request { method, mut headers, unsigned_headers, body, .. } = request;
        headers.extend(unsigned_headers);
        let target = if query.is_empty() { path } else { format!("{path}?{query}") };
        Signed { method, target, headers, body, signature }
    }

    pub(super) fn scope(&self, at: SystemTime) -> Scope {
        let time = humantime::format_rfc3339_seconds(at).to_string().replace(['-', ':'], "");
        let name = format!("{}/{}/s3/aws4_request", &time[..8], self.region);
        let mut cached = self.cached.lock().expect("no panic while signing");
        cached.take_if(|(cached_name, _)| *cached_name != name);
        let (_, key) = cached.get_or_insert_with(|| {
            let keyed = |key: &[u8]| Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key length");
            let secret = keyed(format!("AWS4{}", self.keys.secret).as_bytes());
            let key = name
                .split('/')
                .fold(secret, |key, part| keyed(&key.chain_update(part).finalize().into_bytes()));
            (name.clone(), key)
        });
        Scope { time, name, key: key.clone() }
    }
}

fn add_headers(request: &mut Request, host: &str, scope: &Scope, at: SystemTime) {
    request.default_header("host", host);
    if matches!(request.auth, Auth::Header | Auth::HeaderWithDate) {
        match request.auth {
            Auth::Header => request.default_header("x-amz-date", &scope.time),
            _ => request.default_header("date", httpdate::fmt_http_date(at)),
        }
        request.default_header("x-amz-content-sha256", request.payload.content_sha256(&request.body));
    }
    if request.payload.is_chunked() {
        request.default_header("x-amz-decoded-content-length", request.body_len());
    }
    // Clients that sign their chunks often leave this out; those that do not always send it.
    if matches!(request.payload, Payload::UnsignedChunksWithTrailer(_)) {
        request.default_header("content-encoding", "aws-chunked");
    }
    if let Some(checksum) = request.payload.trailer() {
        request.default_header("x-amz-trailer", checksum.header());
    }
}

fn canonical_query(request: &Request) -> String {
    let mut pairs: Vec<_> =
        request.query.iter().map(|(name, value)| [escape(name, b""), escape(value, b"")]).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

fn canonical_headers(request: &Request) -> String {
    let mut text = String::with_capacity(256);
    for (name, value) in &request.headers {
        text.extend([name, ":"]);
        for (index, word) in value.split_ascii_whitespace().enumerate() {
            text.extend([if index == 0 { "" } else { " " }, word]);
        }
        text.push('\n');
    }
    text
}
