//! How a node reaches the others: a network, and the keys that secure it.

use std::io;
use std::sync::Arc;

use crate::tls::Tls;
use crate::{Network, PROTOCOL, SecretError, Stream};

#[derive(Clone)]
pub struct Transport {
    pub(crate) network: Arc<dyn Network>,
    pub(crate) tls: Option<Tls>,
    pub(crate) protocol: u32,
}

impl Transport {
    /// Mutual TLS. Deriving the keys keeps a core busy for about a tenth of a second.
    pub fn secure(network: Arc<dyn Network>, secret: &str) -> Result<Self, SecretError> {
        Ok(Self { tls: Some(Tls::new(secret)?), ..Self::insecure(network) })
    }

    /// Trusts everyone. It is for simulated networks, where TLS would bring in unseeded randomness.
    pub fn insecure(network: Arc<dyn Network>) -> Self {
        Self { network, tls: None, protocol: PROTOCOL }
    }

    /// Claims another version of the protocol, as an older or newer build would.
    pub fn with_protocol(self, protocol: u32) -> Self {
        Self { protocol, ..self }
    }

    pub(crate) async fn secure_outgoing(&self, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        match &self.tls {
            Some(tls) => tls.connect(stream).await,
            None => Ok(stream),
        }
    }

    pub(crate) async fn secure_incoming(&self, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        match &self.tls {
            Some(tls) => tls.accept(stream).await,
            None => Ok(stream),
        }
    }
}
