//! Mutual TLS 1.3 from the cluster secret alone.
//!
//! The secret is stretched into the key of a certificate authority, so every node derives the same one. Each
//! process signs a fresh key with it, and trusts nothing else. Anyone who reaches the port sees a signature
//! of the authority and can test guesses against it, which is why stretching is slow. Certificates are
//! checked against a fixed date, so a wrong clock cannot part a cluster.

use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use ring::pbkdf2;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring as provider};
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::time_provider::TimeProvider;
use rustls::version::TLS13;
use rustls::{AlertDescription, ClientConfig, Error, RootCertStore, ServerConfig};
use tokio::io::BufReader;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::Stream;

/// In characters.
pub const SHORTEST_SECRET: usize = 16;

const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).expect("it is not zero");
const SALT: &[u8] = b"onefold cluster authority 1";
/// Every node goes by this name. Calls say which node they mean.
const NAME: &str = "node.onefold";
/// rustls moves one record of 16 KiB at a time. This many bytes share a system call.
const SOCKET_BUFFER: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the cluster secret must have at least {SHORTEST_SECRET} characters")]
    TooShort,
    #[error("no certificate can be made from the cluster secret: {0}")]
    Certificate(String),
}

#[derive(Clone)]
pub(crate) struct Tls {
    pub client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

#[derive(Debug)]
struct FixedDate;

impl TimeProvider for FixedDate {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(1_800_000_000)))
    }
}

fn authority(secret: &str) -> Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error> {
    /// What precedes an Ed25519 seed in PKCS #8 (RFC 8410).
    const PKCS8: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];
    let mut seed = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, secret.as_bytes(), &mut seed);
    let key = PrivatePkcs8KeyDer::from([&PKCS8[..], &seed].concat());
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Onefold cluster");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    CertifiedIssuer::self_signed(params, KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?)
}

impl Tls {
    pub fn new(secret: &str) -> Result<Self, SecretError> {
        if secret.chars().count() < SHORTEST_SECRET {
            return Err(SecretError::TooShort);
        }
        Self::derive(secret).map_err(|error| SecretError::Certificate(error.to_string()))
    }

    fn derive(secret: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let authority = authority(secret)?;
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let mut params = CertificateParams::new([NAME.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, NAME);
        let chain = vec![params.signed_by(&key, &authority)?.der().clone()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        let roots = Arc::new(roots);

        let cipher_suites = vec![provider::cipher_suite::TLS13_AES_128_GCM_SHA256];
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
        )]
        let crypto = Arc::new(CryptoProvider { cipher_suites, ..provider::default_provider() });
        let mut client = ClientConfig::builder_with_details(crypto.clone(), Arc::new(FixedDate))
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(chain.clone(), key.clone_key())?;
        client.resumption = Resumption::disabled();
        client.alpn_protocols = vec![b"h2".into()];
        let mut server = ServerConfig::builder_with_details(crypto.clone(), Arc::new(FixedDate))
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, crypto).build()?)
            .with_single_cert(chain, key)?;
        server.send_tls13_tickets = 0;
        server.alpn_protocols = client.alpn_protocols.clone();
        Ok(Self { client: Arc::new(client), server: Arc::new(server) })
    }

    pub async fn connect(&self, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        let name = ServerName::try_from(NAME).map_err(io::Error::other)?;
        let stream = BufReader::with_capacity(SOCKET_BUFFER, stream);
        let mut stream = TlsConnector::from(self.client.clone()).connect(name, stream).await?;
        stream.get_mut().1.set_buffer_limit(Some(SOCKET_BUFFER));
        Ok(Box::new(stream))
    }

    pub async fn accept(&self, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        let stream = BufReader::with_capacity(SOCKET_BUFFER, stream);
        let mut stream = TlsAcceptor::from(self.server.clone()).accept(stream).await?;
        stream.get_mut().1.set_buffer_limit(Some(SOCKET_BUFFER));
        Ok(Box::new(stream))
    }
}

/// What a failed handshake shows about the other end. None if the connection merely broke.
pub(crate) fn objection(error: &io::Error) -> Option<&'static str> {
    use AlertDescription::{BadCertificate, CertificateUnknown, DecryptError, UnknownCA};
    Some(match error.get_ref()?.downcast_ref::<Error>()? {
        Error::InvalidCertificate(_) => "it has another cluster secret",
        Error::AlertReceived(BadCertificate | CertificateUnknown | DecryptError | UnknownCA) => {
            "it has another cluster secret, or none"
        }
        Error::NoCertificatesPresented => "it showed no certificate made from the cluster secret",
        Error::InvalidMessage(_) => "it does not speak TLS, so it cannot prove the cluster secret",
        _ => "its TLS is not that of a node with the cluster secret",
    })
}
