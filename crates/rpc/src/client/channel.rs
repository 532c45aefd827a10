//! One open HTTP/2 connection, as the service that tonic's clients call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::future::BoxFuture;
use h2::client::{Connection, SendRequest};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use onefold_block::NodeId;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;

use super::Caller;
use crate::framing::{self, Bulk, CONNECTION_WINDOW, Placing, REPLY_FRAME, STREAM_WINDOW, Whole};
use crate::greeting::Greeting;
use crate::socket::Socket;
use crate::status::{broken, not_delivered};

/// Half of what HTTP/2 can number on one connection. A busy one gets there in a day.
const MOST_CALLS: u32 = if cfg!(test) { 5000 } else { 1 << 29 };

pub(super) fn with_bulk<T>(message: T, bulk: Bulk) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.extensions_mut().insert(bulk);
    request
}

#[derive(Clone)]
pub(super) struct Channel(Arc<Inner>);

struct Inner {
    sender: SendRequest<Bytes>,
    caller: Arc<Caller>,
    node: Option<NodeId>,
    calls: AtomicU32,
}

impl Channel {
    /// Calls make progress while the connection is polled, and fail when it is dropped.
    pub async fn open(
        socket: Socket,
        caller: Arc<Caller>,
        node: Option<NodeId>,
    ) -> Result<(Self, Connection<Socket>), h2::Error> {
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(REPLY_FRAME)
            .enable_push(false)
            // `h2` forgets reset streams by the system's clock, which a simulation cannot replay.
            .max_concurrent_reset_streams(0)
            .max_local_error_reset_streams(None)
            .handshake(socket)
            .await?;
        Ok((Self(Arc::new(Inner { sender, caller, node, calls: AtomicU32::new(0) })), connection))
    }

    /// Whether it is time for a new connection.
    pub fn is_worn(&self) -> bool {
        self.0.calls.load(Relaxed) >= MOST_CALLS
    }

    async fn exchange(self, request: Request<Body>) -> Result<Response<Whole>, Status> {
        let Inner { sender, caller, node, calls } = &*self.0;
        calls.fetch_add(1, Relaxed);
        let (mut head, body) = request.into_parts();
        let frames = framing::splice(body.collect().await?.to_bytes(), Bulk::take(&mut head.extensions))?;
        let mut uri = head.uri.into_parts();
        (uri.scheme, uri.authority) = (Some(Scheme::HTTPS), Some(Authority::from_static("onefold")));
        head.uri = Uri::from_parts(uri).map_err(|error| not_delivered(error.to_string()))?;
        let (protocol, cluster) = (caller.transport.protocol, caller.cluster.get().copied());
        Greeting { protocol, cluster, node: *node, era: caller.era.load(Relaxed) }.write(&mut head.headers);

        // A server acts only on a whole message, and the last frame is queued last.
        let unsent = |error| not_delivered(format!("the connection was lost ({error})"));
        let mut sender = sender.clone().ready().await.map_err(unsent)?;
        let (reply, mut stream) =
            sender.send_request(Request::from_parts(head, ()), false).map_err(unsent)?;
        framing::send(&mut stream, frames, None).map_err(unsent)?;

        let (mut head, mut body) = reply.await.map_err(broken)?.into_parts();
        let received = framing::receive(&mut body, Placing::Anywhere).await;
        let (encoded, bulk) = received.map_err(|failure| Status::unknown(failure.message()))?;
        head.extensions.insert(bulk);
        Ok(Response::from_parts(head, framing::whole(encoded, body.trailers().await.map_err(broken)?)))
    }
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Whole>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Response<Whole>, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.clone().exchange(request))
    }
}
