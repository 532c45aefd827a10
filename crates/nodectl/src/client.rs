//! Calls to a node's admin port.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::api::{Failure, to_query};
use crate::auth::AdminKey;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Client {
    pub address: String,
    pub key: AdminKey,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub enum CallError {
    /// The node is not there or not ready, which may pass.
    Unreachable(anyhow::Error),
    Refused(anyhow::Error),
}

impl From<CallError> for anyhow::Error {
    fn from(error: CallError) -> Self {
        let (CallError::Unreachable(error) | CallError::Refused(error)) = error;
        error
    }
}

impl Client {
    pub fn new(admin: &str, ca: Option<&Path>, key: AdminKey) -> anyhow::Result<Self> {
        let (is_secure, address) = match admin.trim_end_matches('/').split_once("://") {
            None => (ca.is_some(), admin.trim_end_matches('/')),
            Some(("http", address)) => (false, address),
            Some(("https", address)) => (true, address),
            Some((scheme, _)) => anyhow::bail!("the admin port speaks http or https, not {scheme}"),
        };
        let tls = || {
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
            let name = ServerName::try_from(host).with_context(|| format!("{host} is not a host's name"))?;
            anyhow::Ok((crate::tls::connector(ca)?, name.to_owned()))
        };
        Ok(Self { address: address.into(), key, tls: is_secure.then(tls).transpose()? })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, CallError> {
        self.send(Method::GET, path).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str) -> Result<T, CallError> {
        self.send(Method::POST, path).await
    }

    pub async fn submit<T: DeserializeOwned>(
        &self,
        path: &str,
        document: &impl Serialize,
    ) -> Result<T, CallError> {
        self.post(&format!("{path}?{}", to_query(document))).await
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T, CallError> {
        let reply = tokio::time::timeout(TIMEOUT, self.call(method, path))
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer")));
        let (status, body) = reply.map_err(|error| self.explain(error))?;
        let foreign = |_| {
            CallError::Refused(match status {
                StatusCode::BAD_REQUEST if self.tls.is_none() && body.ends_with(b"https://\n") => {
                    anyhow!("{0} serves TLS: give --admin https://{0}", self.address)
                }
                _ => anyhow!("{} is not the admin port of a Onefold node", self.address),
            })
        };
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        let Failure { error } = serde_json::from_slice(&body).map_err(foreign)?;
        Err(if status == StatusCode::SERVICE_UNAVAILABLE {
            CallError::Unreachable
        } else {
            CallError::Refused
        }(anyhow!(error)))
    }

    /// Trying again does not mend a failure of TLS.
    fn explain(&self, error: anyhow::Error) -> CallError {
        let address = &self.address;
        match error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref()) {
            Some(why @ rustls::Error::InvalidCertificate(_)) => CallError::Refused(anyhow!(
                "cannot trust {address} ({why}): use a name in its certificate, and name its authority with --ca"
            )),
            Some(why) => CallError::Refused(anyhow!("{address} does not seem to serve TLS: {why}")),
            None => {
                CallError::Unreachable(error.context(format!("cannot reach the admin port at {address}")))
            }
        }
    }

    async fn connect(&self) -> std::io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(&self.address).await?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }

    async fn call(&self, method: Method, path: &str) -> anyhow::Result<(StatusCode, Bytes)> {
        let stream = self.connect().await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        #[expect(clippy::disallowed_methods, reason = "the command line is never simulated")]
        let authorization = self.key.authorization(method.as_str(), path, SystemTime::now());
        let request = Request::builder().method(method).uri(path);
        let request = request.header(HOST, &self.address).header(AUTHORIZATION, authorization);
        let reply = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        Ok((reply.status(), reply.into_body().collect().await?.to_bytes()))
    }
}
