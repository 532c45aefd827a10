//! The bodies of a request and of its response, which tell the connection's [`Watch`] what it waits for.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::watch::{Wait, Watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the client sent its body too slowly")]
    TimedOut,
    #[error("the body was cut short or badly framed")]
    Broken,
}

pub struct RequestBody {
    incoming: Incoming,
    watch: Arc<Watch>,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, watch: Arc<Watch>) -> Self {
        Self { incoming, watch }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Poll::Ready(next) = Pin::new(&mut self.incoming).poll_frame(cx) else {
            self.watch.begin(Wait::Body);
            // The connection's timer polls the handler once more when the allowance is spent.
            let spent = self.watch.allowance().is_zero();
            return if spent { Poll::Ready(Some(Err(BodyError::TimedOut))) } else { Poll::Pending };
        };
        let data = next.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        self.watch.end(Wait::Body, data.map_or(0, Bytes::len));
        if next.is_none() || self.incoming.is_end_stream() {
            self.watch.body_is_read();
        }
        Poll::Ready(next.map(|frame| frame.map_err(|_| BodyError::Broken)))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        self.watch.end(Wait::Body, 0);
    }
}

/// Its end starts the wait for the next request.
pub(super) struct ResponseBody<B> {
    pub body: B,
    pub watch: Arc<Watch>,
}

impl<B: Body + Unpin> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for ResponseBody<B> {
    fn drop(&mut self) {
        self.watch.begin(Wait::Head);
    }
}
