//! The certificate that a port shows, and its renewal from files while the server runs.
//!
//! The files are polled, which works however they are replaced: in place, by a rename or through a link.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use onefold_env::Env;
use parking_lot::RwLock;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, Error, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// A pair is taken once two looks have found it unchanged, so a chain is not caught between its certificates.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const MAX_FILE: u64 = 1 << 20;
/// rustls moves one record of 16 KiB at a time. This many bytes share a system call.
const SOCKET_BUFFER: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {why}", file.display())]
pub struct TlsError {
    file: PathBuf,
    why: String,
}

fn fault(file: &Path, why: impl ToString) -> TlsError {
    TlsError { file: file.into(), why: why.to_string() }
}

/// Two PEM files, which may be the same one.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The server's certificate, then its issuers'.
    pub chain: PathBuf,
    pub key: PathBuf,
}

type Pem = [Vec<u8>; 2];

impl TlsFiles {
    fn read(&self) -> Result<Pem, TlsError> {
        let read = |file: &Path| match std::fs::metadata(file) {
            Ok(found) if !found.is_file() || found.len() > MAX_FILE => {
                Err(fault(file, "it is not a file of at most 1 MiB"))
            }
            _ => std::fs::read(file).map_err(|error| fault(file, error)),
        };
        Ok([read(&self.chain)?, read(&self.key)?])
    }

    fn parse(&self, [chain, key]: &Pem) -> Result<CertifiedKey, TlsError> {
        // The parser's own errors may quote the file, and so the key.
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
        if chain.first().is_none_or(|own| ParsedCertificate::try_from(own).is_err()) {
            return Err(fault(&self.chain, "it is not a whole chain of X.509 v3 certificates in PEM"));
        }
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| fault(&self.key, "it holds no whole, unencrypted private key in PEM"))?;
        CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            Error::InconsistentKeys(_) => fault(&self.key, "it is not the key of the certificate"),
            _ => fault(&self.key, "the key is not RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519"),
        })
    }

    /// With no authority to lead to, verification always fails. It looks at the dates first.
    fn check_dates(&self, pair: &CertifiedKey, env: &Env) -> Result<(), TlsError> {
        let now = UnixTime::since_unix_epoch(env.clock.now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let verdict = pair.end_entity_cert().and_then(ParsedCertificate::try_from).and_then(|own| {
            verify_server_cert_signed_by_trust_anchor(&own, &RootCertStore::empty(), &[], now, &[])
        });
        match verdict {
            Err(Error::InvalidCertificate(CertificateError::ExpiredContext { .. })) => {
                Err(fault(&self.chain, "the certificate has expired"))
            }
            Err(Error::InvalidCertificate(CertificateError::NotValidYetContext { .. })) => {
                Err(fault(&self.chain, "the certificate is not valid yet"))
            }
            _ => Ok(()),
        }
    }
}

fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
    ring::default_provider()
}

#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

/// TLS 1.2 and 1.3 for any number of ports.
#[derive(Clone, Debug)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Also returns the endless work of taking up renewals.
    pub fn load(files: TlsFiles, env: Env) -> Result<(Self, impl Future<Output = ()>), TlsError> {
        let pem = files.read()?;
        let pair = files.parse(&pem)?;
        // There is no better one to show, and a wrong clock must not keep the store down.
        if let Err(error) = files.check_dates(&pair, &env) {
            tracing::warn!(%error, "clients will refuse the TLS certificate");
        }
        let current = Arc::new(Current(RwLock::new(pair.into())));
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring has ciphers for both versions")
            .with_no_client_auth()
            .with_cert_resolver(current.clone());
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok((Self(config.into()), renew(files, pem, current, env)))
    }

    pub(super) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> io::Result<TlsStream<BufReader<S>>> {
        let stream = BufReader::with_capacity(SOCKET_BUFFER, stream);
        let mut stream = TlsAcceptor::from(self.0.clone()).accept(stream).await?;
        stream.get_mut().1.set_buffer_limit(Some(SOCKET_BUFFER));
        Ok(stream)
    }
}

async fn renew(files: TlsFiles, mut serving: Pem, current: Arc<Current>, env: Env) {
    let (mut seen, mut logged) = (Ok(serving.clone()), None);
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let reader = files.clone();
        let Ok(found) = tokio::task::spawn_blocking(move || reader.read()).await else { return };
        if found != seen {
            (seen, logged) = (found, None);
            continue;
        }
        if found.as_ref() == Ok(&serving) {
            continue;
        }
        let renewal = found.and_then(|pem| {
            let pair = files.parse(&pem)?;
            files.check_dates(&pair, &env).map(|()| (pem, pair))
        });
        match renewal {
            Ok((pem, pair)) => {
                (serving, *current.0.write()) = (pem, pair.into());
                tracing::info!(file = %files.chain.display(), "serving the new TLS certificate");
            }
            Err(error) if logged.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::error!(%error, "keeping the old TLS certificate");
                logged = Some(error);
            }
        }
    }
}
