//! The connection loop over loopback, with a handler that is not S3.

use std::net::SocketAddr;

use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;

use super::*;
use crate::response::Body;

const GET: &str = "GET / HTTP/1.1\r\n\r\n";
const HALF_A_PUT: &str = "PUT /echo HTTP/1.1\r\ncontent-length: 2\r\nexpect: 100-continue\r\n\r\na";
const CONTINUE: &str = "HTTP/1.1 100 Continue\r\n\r\n";

struct Server {
    address: SocketAddr,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
}

async fn handle(request: Request<RequestBody>) -> Response<Body> {
    Response::new(match request.uri().path() {
        "/echo" => request.into_body().collect().await.unwrap().to_bytes().to_vec().into(),
        "/damaged" => {
            let pieces = [Ok(Bytes::from("start")), Err(onefold_block::Error::Damaged("lost".into()))];
            Body::start(stream::iter(pieces).boxed(), 10).await.unwrap()
        }
        _ => b"done".to_vec().into(),
    })
}

impl Server {
    /// Its clients never time out.
    async fn start(max_connections: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, shutdown) = (listener.local_addr().unwrap(), CancellationToken::new());
        let limits = Limits { max_connections, client_timeout: Duration::from_secs(3600) };
        Self {
            address,
            task: tokio::spawn(serve_http(listener, None, limits, shutdown.clone(), move |request, _| {
                handle(request)
            })),
            shutdown,
        }
    }

    async fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }
}

/// What arrives up to `end`, or until the connection closes.
async fn read_to(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end)
        && let Ok(byte) = timeout(Duration::from_secs(60), stream.read_u8()).await.unwrap()
    {
        text.push(byte.into());
    }
    text
}

#[tokio::test]
async fn at_the_limit_the_idlest_connection_makes_room() {
    let server = Server::start(2).await;
    let mut idlest = server.send("").await;
    let mut recent = server.send(GET).await;
    read_to(&mut recent, "done").await;
    assert!(read_to(&mut server.send(GET).await, "done").await.ends_with("done"));
    assert_eq!(read_to(&mut idlest, "anything").await, "");
    recent.write_all(GET.as_bytes()).await.unwrap();
    assert!(read_to(&mut recent, "done").await.ends_with("done"));
}

#[tokio::test]
async fn an_early_answer_reaches_a_client_that_sends_all_before_it_reads() {
    let server = Server::start(2).await;
    let body = vec![0; 32 << 20];
    let mut stream = server.send(&format!("PUT / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len())).await;
    stream.write_all(&body).await.unwrap();
    let answer = read_to(&mut stream, "done").await;
    assert!(answer.contains("connection: close") && answer.ends_with("done"), "{answer}");
}

#[tokio::test]
async fn an_empty_body_is_invited_too() {
    let server = Server::start(2).await;
    let mut stream = server.send("PUT / HTTP/1.1\r\ncontent-length: 0\r\nexpect: 100-continue\r\n\r\n").await;
    assert!(read_to(&mut stream, "done").await.starts_with(&format!("{CONTINUE}HTTP/1.1 200")));
    stream.write_all(GET.as_bytes()).await.unwrap();
    assert!(read_to(&mut stream, "done").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_read_that_fails_midway_breaks_the_connection() {
    let server = Server::start(2).await;
    let answer = read_to(&mut server.send("GET /damaged HTTP/1.1\r\n\r\n").await, "never").await;
    assert!(answer.split_once("\r\n\r\n").is_none_or(|(_, body)| body.len() < 10), "{answer}");
}

#[tokio::test]
async fn shutdown_closes_idle_connections_and_finishes_requests() {
    let server = Server::start(3).await;
    let (mut silent, mut idle, mut busy) =
        (server.send("").await, server.send(GET).await, server.send(HALF_A_PUT).await);
    read_to(&mut idle, "done").await;
    read_to(&mut busy, CONTINUE).await;
    server.shutdown.cancel();
    assert_eq!(read_to(&mut idle, "anything").await + &read_to(&mut silent, "anything").await, "");
    assert!(!server.task.is_finished());
    busy.write_all(b"b").await.unwrap();
    assert!(read_to(&mut busy, "\nab").await.ends_with("\nab"));
    server.task.await.unwrap();
}
