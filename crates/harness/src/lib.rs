//! Real store processes and a light S3 client, for tests and benchmarks.
//!
//! Nothing here shares code with the store: the client signs and parses by itself, so a mistake cannot cancel
//! out. Calls panic on what a test cannot go on from; those named `try_` return the error instead.

mod binaries;
mod cluster;
mod daemon;
mod data;
mod port;
mod process;
mod s3;
mod store;
mod tls;
mod wait;

pub use binaries::{Admin, Binaries};
pub use cluster::{Cluster, Node, Role, SECRET};
pub use data::{KIB, MIB, random_bytes};
pub use port::Port;
pub use process::{Exit, Process, Usage, holds_open};
pub use rustls::version::{TLS12, TLS13};
pub use s3::{
    Auth, Checksum, Client, Flaw, Form, Keys, Payload, Request, Response, Signed, Version, Wire, Xml,
    content_md5, etag_of, multipart_etag_of, now, sha256_hex,
};
pub use store::{Setup, Store, evict};
pub use tls::{Authority, Pair};
pub use wait::{PATIENCE, wait_for};
