//! gRPC between nodes, under mutual TLS.
//!
//! A node has one [`Server`] and one [`Client`], both on one [`Transport`]. The services and their rules
//! are in `proto/`. tonic encodes and routes the calls; the connections under it are kept here, on `h2`,
//! so that a caller knows whether a message left, and megabytes pass without a copy.
//!
//! All timers are tokio's, so on a simulated [`Network`] a seed gives the same trace twice.

mod client;
mod convert;
mod framing;
mod greeting;
mod network;
mod server;
mod socket;
mod status;
#[cfg(test)]
mod tests;
mod tls;
mod transport;

mod proto {
    #![allow(clippy::all, clippy::unwrap_used, reason = "generated code")]
    tonic::include_proto!("onefold");
}

pub use client::Client;
pub use greeting::PROTOCOL;
pub use network::{Listener, Network, Stream, Tcp};
pub use server::Server;
pub use tls::{SHORTEST_SECRET, SecretError};
pub use transport::Transport;
