//! An HTTP/1.1 server that slow and idle clients cannot exhaust. It knows nothing of S3.
//!
//! At most `max_connections` are served at once. When one more arrives, or file descriptors run out, the
//! connection whose client has kept it waiting longest makes room.

mod body;
mod connection;
mod socket;
#[cfg(test)]
mod tests;
mod tls;
mod watch;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use body::{BodyError, RequestBody};
pub use tls::{Tls, TlsError, TlsFiles};
use watch::Watch;

/// How long requests in flight get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(20);

/// The pause between looks for a connection to shed, and after a failed accept.
const RETRY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_connections: usize,
    /// How long a client may keep the server waiting: for a handshake and a request's head, for its body, or
    /// to take the response. Within a request, each KiB moved forgives a second.
    pub client_timeout: Duration,
}

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    /// Whether the connection is TLS.
    pub secure: bool,
}

/// Answers requests with `handler`, which is told their peer. After `shutdown`, those in flight get a
/// bounded time to finish.
pub async fn serve_http<H, F, B>(
    listener: TcpListener,
    tls: Option<Tls>,
    limits: Limits,
    shutdown: CancellationToken,
    handler: H,
) where
    H: Fn(Request<RequestBody>, Peer) -> F + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: http_body::Body<Data = Bytes> + Unpin + Send + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let handler = Arc::new(handler);
    let mut connections = Connections::default();
    while let Some(stream) = shutdown.run_until_cancelled(connections.admit(&listener, limits)).await {
        let watch = Arc::new(Watch::new(limits.client_timeout));
        let serve =
            connection::serve(stream, tls.clone(), watch.clone(), shutdown.child_token(), handler.clone());
        let task = connections.tasks.spawn(serve);
        connections.open.insert(task.id(), (watch, task));
    }
    drop(listener);
    let drain = async { while connections.reap().await.is_some() {} };
    if timeout(DRAIN, drain).await.is_err() {
        tracing::warn!(connections = connections.open.len(), "cutting off requests that outlasted shutdown");
        connections.tasks.shutdown().await;
    }
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (Arc<Watch>, AbortHandle)>,
    warned: Option<Instant>,
}

impl Connections {
    /// The next connection, once there is room for it.
    async fn admit(&mut self, listener: &TcpListener, limits: Limits) -> TcpStream {
        let stream = loop {
            let accepted = tokio::select! {
                biased;
                Some(()) = self.reap() => continue,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) => break stream,
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => self.make_room(&error).await,
            }
        };
        while self.open.len() >= limits.max_connections.max(1) {
            self.make_room(&"the connection limit is reached").await;
        }
        stream
    }

    /// Waits for a connection to end. `None` if there are none.
    async fn reap(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        Some(())
    }

    /// Cuts the idlest stalled connection. If all are at work, one is closed after its response.
    async fn make_room(&mut self, why: &(dyn std::fmt::Display + Sync)) {
        let now = Instant::now();
        if self.warned.is_none_or(|at| now - at > Duration::from_secs(60)) {
            self.warned = Some(now);
            tracing::warn!(connections = self.open.len(), "shedding idle connections: {why}");
        }
        let stalled = self.open.values().filter_map(|(watch, task)| Some((watch.stalled_for(now)?, task)));
        match stalled.max_by_key(|(stalled, _)| *stalled) {
            Some((_, task)) => task.abort(),
            None => drop(self.open.values().find(|(watch, _)| watch.retire())),
        }
        tokio::select! {
            Some(()) = self.reap() => {}
            () = sleep(RETRY) => {}
        }
    }
}
