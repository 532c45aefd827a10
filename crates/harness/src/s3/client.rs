//! Sends signed requests over a pool of kept-alive connections.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use anyhow::{Context as _, Result};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;

use super::sign::Signer;
use super::{Keys, Request, Response, Signed, Wire};
use crate::{Authority, PATIENCE, tls};

/// Clones share their connections, which belong to the runtime that opened them.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    address: SocketAddr,
    tls: Option<Authority>,
    host: String,
    signer: Signer,
    idle: Mutex<Vec<SendRequest<Pieces>>>,
}

impl Client {
    pub fn new(address: SocketAddr, keys: Keys) -> Self {
        Self::with_signer(address, None, Signer::new(keys, "us-east-1"))
    }

    pub fn in_region(&self, region: &str) -> Self {
        Self::with_signer(self.address(), self.0.tls.clone(), Signer::new(self.0.signer.keys.clone(), region))
    }

    /// The same client over TLS, if there is an authority to trust.
    pub fn over(&self, tls: Option<&Authority>) -> Self {
        let Signer { keys, region, .. } = &self.0.signer;
        Self::with_signer(self.address(), tls.cloned(), Signer::new(keys.clone(), region))
    }

    fn with_signer(address: SocketAddr, tls: Option<Authority>, signer: Signer) -> Self {
        Self(Arc::new(Shared { address, tls, host: address.to_string(), signer, idle: Mutex::default() }))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    pub fn sign(&self, request: Request) -> Signed {
        self.0.signer.sign(request, &self.0.host)
    }

    /// Panics unless an answer comes, of whatever status.
    pub async fn send(&self, request: Request) -> Response {
        self.send_signed(self.sign(request)).await
    }

    pub async fn send_signed(&self, signed: Signed) -> Response {
        self.collect(signed).await.expect("an answer from the server")
    }

    pub async fn try_send(&self, request: Request) -> Result<Response> {
        self.collect(self.sign(request)).await
    }

    /// Hands a successful answer's body to `sink` as it arrives, and keeps none of it.
    pub async fn try_stream(&self, request: Request, sink: impl FnMut(&[u8])) -> Result<Response> {
        tokio::time::timeout(PATIENCE, self.exchange(self.sign(request), sink)).await.context("no answer")?
    }

    /// Opens a connection of its own and sends only the request's head. The body is returned, to be sent by hand.
    pub async fn begin(&self, request: Request) -> (Wire, Bytes) {
        let signed = self.sign(request);
        let mut wire = Wire::connect_over(self.address(), self.0.tls.as_ref()).await;
        wire.send_head(&signed).await;
        (wire, signed.body.concat().into())
    }

    async fn collect(&self, signed: Signed) -> Result<Response> {
        let mut body = Vec::new();
        let exchange = self.exchange(signed, |piece| body.extend_from_slice(piece));
        let mut response = tokio::time::timeout(PATIENCE, exchange).await.context("no answer")??;
        if response.is_success() {
            response.body = body.into();
        }
        Ok(response)
    }

    async fn exchange(&self, signed: Signed, mut sink: impl FnMut(&[u8])) -> Result<Response> {
        let mut request = http::Request::builder().method(signed.method).uri(signed.target);
        for (name, value) in signed.headers {
            request = request.header(name, value.into_bytes());
        }
        let mut connection = self.connection().await?;
        let answer = connection.send_request(request.body(Pieces(signed.body.into_iter()))?).await?;
        let (head, mut body) = answer.into_parts();
        let mut response =
            Response { status: head.status.as_u16(), headers: head.headers, body: Bytes::new() };
        if !response.is_success() {
            // The server may close a connection whose request it did not read, so this one is not reused.
            response.body = body.collect().await?.to_bytes();
            return Ok(response);
        }
        while let Some(frame) = body.frame().await {
            frame?.data_ref().inspect(|piece| sink(piece));
        }
        self.idle().push(connection);
        Ok(response)
    }

    async fn connection(&self) -> Result<SendRequest<Pieces>> {
        // Large enough for few system calls, small enough to stay in the processor's cache.
        const READ_BUFFER: usize = 512 << 10;
        loop {
            let Some(mut connection) = self.idle().pop() else { break };
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let stream = tls::connect(self.address(), self.0.tls.as_ref()).await?;
        let (connection, driver) =
            Builder::new().max_buf_size(READ_BUFFER).handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<SendRequest<Pieces>>> {
        self.0.idle.lock().expect("no panic while the pool is locked")
    }
}

/// A body that hyper writes from the caller's buffers, without a copy.
struct Pieces(std::vec::IntoIter<Bytes>);

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_slice().is_empty()
    }
}
