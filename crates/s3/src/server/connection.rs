//! One connection, from its handshake to its close.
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

use super::body::{RequestBody, ResponseBody};
use super::socket::{Socket, Watched};
use super::watch::{Wait, Watch};
use super::{Peer, Tls};

/// The most that hyper reads or queues at once. Its buffer grows to this only under a fast upload.
const BUFFER: usize = 512 << 10;
const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 256;

/// How long the answer to a body that timed out gets to leave.
const LAST_WORD: Duration = Duration::from_secs(1);

/// What a TLS client sends first.
const HANDSHAKE_RECORD: u8 = 0x16;
const USE_HTTPS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: text/plain\r\n\
    content-length: 40\r\n\r\nThis port serves TLS only. Use https://\n";

pub async fn serve<H, F, B>(
    mut stream: TcpStream,
    tls: Option<Tls>,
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
    let peer = Peer { address, secure: tls.is_some() };
    let service = service_fn(|request| respond(&*handler, &watch, request, peer));
    let ended = {
        let watched = Watched { stream: &mut stream, watch: &watch };
        let socket = match &tls {
            None => Socket::new(watched, &watch),
            Some(tls) => tokio::select! {
                // Boxed, since its state is large and most of a connection's life does not need it.
                secured = Box::pin(handshake(tls, watched)) => match secured {
                    Ok(socket) => socket,
                    Err(error) => return tracing::debug!(peer = %address, %error, "a TLS handshake failed"),
                },
                () = allowance_spent(&watch) => return,
                () = shutdown.cancelled() => return,
            },
        };
        let connection = http1::Builder::new()
            .half_close(true)
            .max_buf_size(BUFFER)
            .max_header_size(MAX_HEAD)
            .max_headers(MAX_HEADERS)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(socket), service);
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
        shutdown.run_until_cancelled(timeout(watch.timeout, linger(&mut stream))).await;
    }
}

async fn handshake<'a>(tls: &Tls, watched: Watched<'a>) -> std::io::Result<Socket<'a>> {
    let (mut first, watch) = ([HANDSHAKE_RECORD], watched.watch);
    watched.stream.peek(&mut first).await?;
    if first != [HANDSHAKE_RECORD] {
        watched.stream.write_all(USE_HTTPS).await?;
        linger(watched.stream).await?;
        return Err(std::io::Error::other("the client does not speak TLS"));
    }
    Ok(Socket::new(tls.accept(watched).await?, watch))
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
async fn linger(stream: &mut TcpStream) -> std::io::Result<()> {
    stream.shutdown().await?;
    let mut scrap = vec![0; 64 << 10];
    while stream.read(&mut scrap).await? > 0 {}
    Ok(())
}
