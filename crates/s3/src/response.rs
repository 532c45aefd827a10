//! Responses, their bodies and their headers.

use std::fmt::{self, Display};
use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::{HeaderValue, StatusCode};
use http_body::{Frame, SizeHint};
use onefold_block::Error;
use onefold_objects::{ETag, Timestamp};
use prometheus_client::metrics::counter::Counter;
use s3s::dto::TimestampFormat;

pub type Response = http::Response<Body>;

#[derive(Clone, Copy)]
pub struct RequestId(pub u64);

impl Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016X}", self.0)
    }
}

/// Bytes at hand, then perhaps a stream of more. If the stream fails, hyper breaks the connection.
#[derive(Default)]
pub struct Body {
    first: Bytes,
    rest: Option<BoxStream<'static, Result<Bytes, Error>>>,
    remaining: u64,
    report: Option<(RequestId, Counter)>,
}

impl Body {
    /// Waits for the first piece, so that an object that cannot be read at all gets a proper error.
    pub async fn start(
        mut pieces: BoxStream<'static, Result<Bytes, Error>>,
        len: u64,
    ) -> Result<Self, Error> {
        let first = pieces.next().await.transpose()?.unwrap_or_default();
        Ok(Self { first, rest: Some(pieces), remaining: len, report: None })
    }

    /// Counts the bytes that go out in `sent`, and logs a failure under `id`.
    pub fn report(&mut self, id: RequestId, sent: Counter) {
        self.report = Some((id, sent));
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self { remaining: bytes.len() as u64, first: bytes.into(), ..Self::default() }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = &mut *self;
        let next = match &mut this.rest {
            _ if !this.first.is_empty() => Some(Ok(std::mem::take(&mut this.first))),
            Some(rest) => ready!(rest.poll_next_unpin(cx)),
            None => None,
        };
        if let Some(Ok(piece)) = &next {
            this.remaining = this.remaining.saturating_sub(piece.len() as u64);
        }
        match (&next, &this.report) {
            (Some(Ok(piece)), Some((_, sent))) => drop(sent.inc_by(piece.len() as u64)),
            (Some(Err(error)), Some((id, _))) => {
                tracing::error!(request = %id, %error, "a read failed midway")
            }
            _ => {}
        }
        Poll::Ready(next.map(|piece| piece.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining)
    }
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// A header value of the server's own making.
pub fn header_value(value: impl Display) -> HeaderValue {
    short_header(|out| write!(out, "{value}").is_ok())
}

pub fn etag_header(etag: ETag) -> HeaderValue {
    header_value(format_args!("\"{etag}\""))
}

pub fn date_header(time: Timestamp) -> HeaderValue {
    time_header(time, TimestampFormat::HttpDate)
}

pub fn time_header(time: Timestamp, format: TimestampFormat) -> HeaderValue {
    short_header(|out| wire_time(time).format(format, out).is_ok())
}

pub fn stored_time(time: s3s::dto::Timestamp) -> Timestamp {
    SystemTime::from(time::OffsetDateTime::from(time)).into()
}

pub fn wire_time(time: Timestamp) -> s3s::dto::Timestamp {
    SystemTime::from(time.min(Timestamp::LAST)).into()
}

fn short_header(write: impl FnOnce(&mut &mut [u8]) -> bool) -> HeaderValue {
    const ROOM: usize = 96;
    let mut buffer = [0; ROOM];
    let mut free = &mut buffer[..];
    assert!(write(&mut free), "the server's own header values are short");
    let len = ROOM - free.len();
    HeaderValue::from_bytes(&buffer[..len]).expect("the server's own header values are printable")
}
