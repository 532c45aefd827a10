//! A certificate authority for one test, and connections that trust it alone.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    date_time_ymd,
};
use rustls::client::Resumption;
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const NAMES: [&str; 2] = ["localhost", "127.0.0.1"];

/// A server's certificate and key, in PEM.
pub struct Pair {
    pub chain: String,
    pub key: String,
}

impl Pair {
    /// Marked as an authority's, as by `openssl req -x509`.
    pub fn self_signed() -> Self {
        let key = new_key();
        let certificate = authority_params().self_signed(&key).expect("a certificate");
        Self::of(certificate.der(), &key)
    }

    fn of(certificate: &[u8], key: &KeyPair) -> Self {
        Self { chain: pem("CERTIFICATE", certificate), key: pem("PRIVATE KEY", key.serialized_der()) }
    }
}

/// It keeps its own certificate and a server's pair in a folder, which goes with its last clone.
#[derive(Clone)]
pub struct Authority(Arc<(CertifiedIssuer<'static, KeyPair>, TempDir)>);

impl Default for Authority {
    fn default() -> Self {
        let issuer = CertifiedIssuer::self_signed(authority_params(), new_key()).expect("an authority");
        let authority = Self(Arc::new((issuer, TempDir::new().expect("a folder for certificates"))));
        fs::write(authority.file(), pem("CERTIFICATE", authority.0.0.der())).expect("a certificate's file");
        authority.install(&authority.issue(2100));
        authority
    }
}

impl Authority {
    /// What clients are to trust.
    pub fn file(&self) -> PathBuf {
        self.0.1.path().join("ca.pem")
    }

    /// The server's chain and key.
    pub fn server_files(&self) -> [PathBuf; 2] {
        ["chain.pem", "key.pem"].map(|name| self.0.1.path().join(name))
    }

    pub(crate) fn flags(&self) -> [PathBuf; 4] {
        let [chain, key] = self.server_files();
        ["--tls-cert".into(), chain, "--tls-key".into(), key]
    }

    /// A pair for loopback.
    pub fn issue(&self, until_year: i32) -> Pair {
        let (mut params, key) = (params("A test's server"), new_key());
        params.not_after = date_time_ymd(until_year, 1, 1);
        params.use_authority_key_identifier_extension = true;
        Pair::of(params.signed_by(&key, &self.0.0).expect("a certificate").der(), &key)
    }

    /// Overwrites the server's files in place.
    pub fn install(&self, pair: &Pair) {
        for (file, text) in self.server_files().into_iter().zip([&pair.chain, &pair.key]) {
            fs::write(file, text).expect("a certificate's file");
        }
    }

    /// The certificate that a server shows to a client of this version of TLS, in PEM.
    pub async fn shown_at(&self, address: SocketAddr, version: &'static SupportedProtocolVersion) -> String {
        let stream = TcpStream::connect(address).await.expect("a connection to the server");
        let stream = self.secure(stream, &[version]).await.expect("a handshake");
        pem("CERTIFICATE", &stream.get_ref().1.peer_certificates().expect("a certificate")[0])
    }

    async fn secure(
        &self,
        stream: TcpStream,
        versions: &[&'static SupportedProtocolVersion],
    ) -> io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.0.der().clone()).expect("a sound certificate");
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into()).with_protocol_versions(versions);
        let mut config = config.expect("known versions").with_root_certificates(roots).with_no_client_auth();
        config.resumption = Resumption::disabled();
        TlsConnector::from(Arc::new(config)).connect(stream.peer_addr()?.ip().into(), stream).await
    }
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for S {}

/// With TLS if there is an authority.
pub(crate) async fn connect(address: SocketAddr, tls: Option<&Authority>) -> io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(match tls {
        Some(authority) => Box::new(authority.secure(stream, rustls::DEFAULT_VERSIONS).await?),
        None => Box::new(stream),
    })
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}

fn params(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::new(NAMES.map(String::from)).expect("valid names");
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn authority_params() -> CertificateParams {
    let mut params = params("A test's authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String =
        der.chunks(48).map(|line| base64_simd::STANDARD.encode_to_string(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
