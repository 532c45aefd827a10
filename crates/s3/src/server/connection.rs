//! One connection, from its first request to its close.
//!
//! A handler is never dropped because its client hung up, only because the client stalled or the server is
//! stopping.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{CONNECTION, EXPECT};
use http::{HeaderValue, Request, Response, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Peer;
use super::body::{RequestBody, ResponseBody};
use super::socket::Socket;
use super::watch::{Wait, Watch};

/// The most that hyper reads or queues at once. Its buffer grows to this only under a fast upload.
const BUFFER: usize = 512 << 10;
const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 256;

/// How long the answer to a body that timed out gets to leave.
const LAST_WORD: Duration = Duration::from_secs(1);

pub async fn serve<H, F, B>(
    mut stream: TcpStream,
    watch: Arc<Watch>,
    shutdown: CancellationToken,
    handler: Arc<H>,
) where
    H: Fn(Request<RequestBody>, Peer) -> F,
    F: Future<Output = Response<B>>,
    B: Body<Data = Bytes> + Unpin + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    // It fails only on a connection that is already dead.
    let Ok(address) = stream.peer_addr() else { return };
    let peer = Peer { address, secure: false };
    let service = service_fn(|request| respond(&*handler, &watch, request, peer));
    let ended = {
        let connection = http1::Builder::new()
            .half_close(true)
            .max_buf_size(BUFFER)
            .max_header_size(MAX_HEAD)
            .max_headers(MAX_HEADERS)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(Socket::new(&mut stream, &watch)), service);
        let mut connection = pin!(connection);
        let mut stopping = pin!(shutdown.cancelled().fuse());
        let mut spent = pin!(allowance_spent(&watch));
        loop {
            tokio::select! {
                biased;
                ended = &mut connection => break ended,
                () = &mut stopping => connection.as_mut().graceful_shutdown(),
                () = &mut spent => {
                    if watch.waits_for(Wait::Body) {
                        timeout(LAST_WORD, connection).await.ok();
                    }
                    return;
                }
            }
        }
    };
    if watch.body_unread() || ended.is_err_and(|error| error.is_parse()) {
        shutdown.run_until_cancelled(timeout(watch.timeout, linger(stream))).await;
    }
}

fn respond<H, F, B>(
    handler: &H,
    watch: &Arc<Watch>,
    request: Request<Incoming>,
    peer: Peer,
) -> impl Future<Output = Result<Response<ResponseBody<B>>, Infallible>> + use<H, F, B>
where
    H: Fn(Request<RequestBody>, Peer) -> F,
    F: Future<Output = Response<B>>,
{
    let expect = request.headers().get(EXPECT).filter(|_| request.version() == Version::HTTP_11);
    let expects_continue = expect.is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"));
    watch.begin_request(!request.body().is_end_stream(), expects_continue);
    let watch = watch.clone();
    handler(request.map(|body| RequestBody::new(body, watch.clone())), peer).map(|mut response| {
        if watch.must_close() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| ResponseBody { body, watch }))
    })
}

async fn allowance_spent(watch: &Watch) {
    while let allowance = watch.allowance()
        && !allowance.is_zero()
    {
        sleep(allowance).await;
    }
}

/// Discards what the client still sends. Closing a socket with unread bytes resets the connection, and a
/// client that writes its whole body before it reads would never see the answer.
async fn linger(mut stream: TcpStream) -> std::io::Result<()> {
    stream.shutdown().await?;
    let mut scrap = vec![0; 64 << 10];
    while stream.read(&mut scrap).await? > 0 {}
    Ok(())
}
