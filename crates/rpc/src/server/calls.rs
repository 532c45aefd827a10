//! Answers the calls of one connection, each in a task of its own.
//!
//! No service sees a message before all of it has come. A [`onefold_block::Handler`] is dropped when its
//! caller gives up; a call to a disk or a shard runs to its end whatever the caller does.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{Request, Response};
use http_body_util::BodyExt;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;

use super::Served;
use super::gate::HELLO;
use crate::Stream;
use crate::framing::{self, Bulk, CONNECTION_WINDOW, LONGEST_MESSAGE, Placing, REQUEST_FRAME, STREAM_WINDOW};
use crate::proto::dedup_server::DedupServer;
use crate::proto::disks_server::DisksServer;
use crate::proto::node_server::NodeServer;
use crate::socket::Socket;
use crate::status::not_delivered;

/// A caller says `Hello` every second, so one that is silent this long is gone or frozen.
const SILENCE: Duration = Duration::from_secs(30);
const MOST_CALLS: u32 = 16_384;

pub(super) async fn answer_all(served: Arc<Served>, stream: Box<dyn Stream>, from: Arc<str>) {
    let socket = Socket::new(stream);
    let work = async {
        let mut connection = h2::server::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(REQUEST_FRAME)
            .max_concurrent_streams(MOST_CALLS)
            // Callers have proved the secret, and after a pause they may have given up on any number of calls.
            .max_pending_accept_reset_streams(usize::MAX)
            .max_local_error_reset_streams(None)
            // `h2` forgets reset streams by the system's clock, which a simulation cannot replay.
            .max_concurrent_reset_streams(0)
            .handshake(socket.clone())
            .await?;
        while let Some((request, respond)) = connection.accept().await.transpose()? {
            tokio::spawn(answer(served.clone(), request, respond, from.clone()));
        }
        Ok::<(), h2::Error>(())
    };
    let outcome = socket.drive(SILENCE, work).await;
    tracing::debug!(%from, ?outcome, "a connection has ended");
}

async fn answer(
    served: Arc<Served>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    from: Arc<str>,
) {
    let reply = dispatch(&served, request, &mut respond, &from).await.unwrap_or_else(Status::into_http);
    if let Err(error) = send(reply, respond).await {
        tracing::debug!(%from, %error, "a call went unanswered");
    }
}

async fn dispatch(
    served: &Arc<Served>,
    request: Request<RecvStream>,
    respond: &mut SendResponse<Bytes>,
    from: &str,
) -> Result<Response<Body>, Status> {
    let (mut head, mut body) = request.into_parts();
    let (encoded, bulk) = framing::receive(&mut body, Placing::Aligned).await?;
    served.admit(&head, from)?;
    // Only disks' calls count, so that a disk which hangs cannot shut out Raft.
    let is_for_disk = head.uri.path().starts_with("/onefold.Disks/");
    let room = served.request_bytes.try_acquire_many(if is_for_disk { bulk.len() as u32 } else { 0 });
    let _room = room.map_err(|_| not_delivered("it holds too many unanswered requests"))?;
    served.calls.fetch_add(u64::from(head.uri.path() != HELLO), Relaxed);

    head.extensions.insert(bulk);
    let request = Request::from_parts(head, framing::whole(encoded, None));
    let (path, served) = (request.uri().path(), served.clone());
    let Ok(reply) = if is_for_disk {
        DisksServer::from_arc(served).max_decoding_message_size(LONGEST_MESSAGE).call(request).await
    } else if path.starts_with("/onefold.Dedup/") {
        DedupServer::from_arc(served).call(request).await
    } else {
        tokio::select! {
            biased;
            _ = poll_fn(|cx| respond.poll_reset(cx)) => return Err(Status::cancelled("the caller gave up")),
            reply = NodeServer::from_arc(served).call(request) => reply,
        }
    };
    Ok(reply)
}

async fn send(
    reply: Response<Body>,
    mut respond: SendResponse<Bytes>,
) -> Result<(), tonic::codegen::StdError> {
    let (mut head, body) = reply.into_parts();
    let body = body.collect().await?;
    let trailers = body.trailers().cloned();
    let frames = framing::splice(body.to_bytes(), Bulk::take(&mut head.extensions))?;
    let is_bare = frames.is_empty() && trailers.is_none();
    let mut stream = respond.send_response(Response::from_parts(head, ()), is_bare)?;
    Ok(framing::send(&mut stream, frames, trailers)?)
}
