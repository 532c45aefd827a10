//! An S3 client that can also get things wrong on purpose.
//!
//! A [`Request`] says what to send, signing turns it into the exact bytes ([`Signed`]), and either the pooled
//! [`Client`] or a hand-driven [`Wire`] sends them.

mod client;
mod digest;
mod form;
mod payload;
mod request;
mod response;
mod sign;
mod sign_v2;
mod wire;
mod xml;

pub use client::Client;
pub use digest::{Checksum, content_md5, etag_of, multipart_etag_of, sha256_hex};
pub use form::{Form, Version};
pub use payload::{Flaw, Payload};
pub use request::{Auth, Request};
pub use response::Response;
pub use sign::{Keys, Signed, now};
pub use wire::Wire;
pub use xml::Xml;
