//! The S3 protocol and its authorization.
//!
//! A request passes through `server` (connections and timeouts), `head` (what it names), `signature` and
//! `guard` (who sent it), `operation` (what it asks, and whether all of that is built), `access` (whether it
//! may) and one function of `ops`.
//! `service` is that pipeline. `form` turns a POST upload into a PutObject on the way.

mod access;
mod attributes;
mod call;
mod checksum;
mod conditions;
mod cors;
mod description;
mod encryption;
mod error;
mod expiry;
mod form;
mod guard;
mod head;
mod lock;
mod metrics;
mod operation;
mod ops;
mod payload;
mod percent;
mod response;
mod rules;
mod server;
mod service;
mod signature;
mod sigv2;
mod sosapi;
mod tags;
mod unbuilt;
mod version;
mod xml;

pub use metrics::Metrics;
pub use ops::operations;
pub use server::{BodyError, Limits, RequestBody, Tls, TlsError, TlsFiles, serve_http};
pub use service::{Config, serve};
pub use sosapi::Gauge;
