//! What to ask of S3, before it is signed.

use std::time::SystemTime;

use bytes::Bytes;
use http::Method;

use super::{Flaw, Payload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auth {
    Header,
    /// With the time in `Date`, and not in `x-amz-date`.
    HeaderWithDate,
    Presigned {
        expires_in_seconds: u64,
    },
    HeaderV2,
    PresignedV2 {
        expires_in_seconds: u64,
    },
    Anonymous,
}

#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) query: Vec<(String, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) unsigned_headers: Vec<(String, String)>,
    pub(super) body: Vec<Bytes>,
    pub(super) payload: Payload,
    pub(super) chunk_size: usize,
    pub(super) flaw: Option<Flaw>,
    pub(super) auth: Auth,
    pub(super) signed_at: Option<SystemTime>,
}

impl Request {
    /// `path` is as in `/bucket/key`, not yet escaped.
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            query: vec![],
            headers: vec![],
            unsigned_headers: vec![],
            body: vec![],
            payload: Payload::Unsigned,
            chunk_size: 64 << 10,
            flaw: None,
            auth: Auth::Header,
            signed_at: None,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn head(path: impl Into<String>) -> Self {
        Self::new(Method::HEAD, path)
    }

    pub fn put(path: impl Into<String>) -> Self {
        Self::new(Method::PUT, path)
    }

    pub fn post(path: impl Into<String>) -> Self {
        Self::new(Method::POST, path)
    }

    pub fn delete(path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, path)
    }

    /// Takes the path as a key in this bucket, and an empty one as the bucket itself.
    pub fn in_bucket(self, bucket: &str) -> Self {
        let slash = if self.path.is_empty() { "" } else { "/" };
        Self { path: ["/", bucket, slash, &self.path].concat(), ..self }
    }

    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.query.push((name.into(), value.to_string()));
        self
    }

    /// A signed header, named in lower case. It replaces one that the client would set, such as `host`,
    /// `content-length` or `x-amz-decoded-content-length`.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// A header that the signature leaves out. `transfer-encoding` replaces the content length.
    pub fn unsigned_header(mut self, name: &str, value: impl ToString) -> Self {
        self.unsigned_headers.push((name.into(), value.to_string()));
        self
    }

    /// Makes this a copy of the object at `path`, which is not yet escaped.
    pub fn copy_of(self, path: &str) -> Self {
        self.header("x-amz-copy-source", escape(path, b"/"))
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        self.pieces(vec![body.into()])
    }

    /// A body in pieces, which an unsigned payload sends without joining them.
    pub fn pieces(self, body: Vec<Bytes>) -> Self {
        Self { body, ..self }
    }

    pub fn payload(self, payload: Payload) -> Self {
        Self { payload, ..self }
    }

    /// The size of aws-chunks; 64 KiB unless set.
    pub fn chunk_size(self, chunk_size: usize) -> Self {
        Self { chunk_size, ..self }
    }

    pub fn flaw(self, flaw: Flaw) -> Self {
        Self { flaw: Some(flaw), ..self }
    }

    pub fn auth(self, auth: Auth) -> Self {
        Self { auth, ..self }
    }

    pub fn presigned(self, expires_in_seconds: u64) -> Self {
        self.auth(Auth::Presigned { expires_in_seconds })
    }

    pub fn signed_at(self, time: SystemTime) -> Self {
        Self { signed_at: Some(time), ..self }
    }

    pub(super) fn body_len(&self) -> usize {
        self.body.iter().map(Bytes::len).sum()
    }

    pub(super) fn given(&self, name: &str) -> Option<&str> {
        let mut all = self.headers.iter().chain(&self.unsigned_headers);
        all.find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// Adds a signed header unless the caller gave one of that name.
    pub(super) fn default_header(&mut self, name: &str, value: impl ToString) {
        if self.given(name).is_none() {
            self.headers.push((name.into(), value.to_string()));
        }
    }
}

/// Percent-encodes all but the unreserved characters and those in `keep`.
pub(super) fn escape(text: &str, keep: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || keep.contains(&byte) {
            escaped.push(byte.into());
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}
