//! Calls to a node's admin port.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

use crate::api::{Failure, to_query};
use crate::auth::AdminKey;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Client {
    pub address: String,
    pub key: AdminKey,
}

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
        let reply = reply.with_context(|| format!("cannot reach the admin port at {}", self.address));
        let (status, body) = reply.map_err(CallError::Unreachable)?;
        let foreign =
            |_| CallError::Refused(anyhow!("{} is not the admin port of a Onefold node", self.address));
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

    async fn call(&self, method: Method, path: &str) -> anyhow::Result<(StatusCode, Bytes)> {
        let stream = TcpStream::connect(&self.address).await?;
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
