//! One connection driven by hand, for what hyper will not do: stall, stop short, or hang up.

use std::net::SocketAddr;

use bytes::{Buf, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Response, Signed};
use crate::tls::{self, Stream};
use crate::{Authority, PATIENCE};

/// Dropping it hangs up.
pub struct Wire {
    stream: Box<dyn Stream>,
    received: BytesMut,
}

impl Wire {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::connect_over(address, None).await
    }

    pub async fn connect_over(address: SocketAddr, tls: Option<&Authority>) -> Self {
        let stream = tls::connect(address, tls).await.expect("a connection to the server");
        Self { stream, received: BytesMut::new() }
    }

    pub async fn send_head(&mut self, request: &Signed) {
        let headers: String =
            request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.send(format!("{} {} HTTP/1.1\r\n{headers}\r\n", request.method, request.target).as_bytes())
            .await;
    }

    /// Whether the server took the bytes. It may close first, having refused the request.
    pub async fn send(&mut self, bytes: &[u8]) -> bool {
        let write = tokio::time::timeout(PATIENCE, async {
            self.stream.write_all(bytes).await?;
            self.stream.flush().await
        });
        write.await.expect("the server to read or to close").is_ok()
    }

    /// Closes the sending half only.
    pub async fn end_sending(&mut self) {
        // It fails only if the server has closed already, which reading will show.
        let _ = self.stream.shutdown().await;
    }

    /// The next answer, `100 Continue` included. Not for answers to HEAD.
    pub async fn response(&mut self) -> Response {
        self.try_response().await.expect("an answer before the connection closed")
    }

    /// `None` if the connection closes before a whole answer.
    pub async fn try_response(&mut self) -> Option<Response> {
        let mut response = self.try_head().await?;
        let length = response.try_header("content-length").map_or(0, |text| text.parse().expect("a length"));
        while self.received.len() < length {
            self.receive().await?;
        }
        response.body = self.received.split_to(length).freeze();
        Some(response)
    }

    /// The next answer's head. Its body is left unread.
    pub async fn response_head(&mut self) -> Response {
        self.try_head().await.expect("an answer before the connection closed")
    }

    /// Reads until the server closes, and counts the bytes that no answer has taken.
    pub async fn closed(mut self) -> usize {
        while self.receive().await.is_some() {}
        self.received.len()
    }

    async fn try_head(&mut self) -> Option<Response> {
        loop {
            match self.take_head() {
                Some(response) => return Some(response),
                None => self.receive().await?,
            }
        }
    }

    async fn receive(&mut self) -> Option<()> {
        self.received.reserve(64 << 10);
        let read = tokio::time::timeout(PATIENCE, self.stream.read_buf(&mut self.received));
        matches!(read.await.expect("the server to answer or to close"), Ok(1..)).then_some(())
    }

    fn take_head(&mut self) -> Option<Response> {
        let mut slots = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Response::new(&mut slots);
        let httparse::Status::Complete(length) = head.parse(&self.received).expect("an HTTP answer") else {
            return None;
        };
        let mut headers = HeaderMap::new();
        for header in head.headers {
            let name = HeaderName::try_from(header.name).expect("a header's name");
            headers.append(name, HeaderValue::from_bytes(header.value).expect("a header's value"));
        }
        let status = head.code?;
        self.received.advance(length);
        Some(Response { status, headers, body: Default::default() })
    }
}
