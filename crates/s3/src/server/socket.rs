//! The socket as hyper sees it. It tells the [`Watch`] when the client stops taking bytes.
//!
//! It also sends the `100 Continue` that hyper leaves out when a body is empty. Without it botocore misreads
//! the next response on the connection.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::watch::{Wait, Watch};

pub struct Socket<'a> {
    stream: &'a mut TcpStream,
    watch: &'a Watch,
    /// What must go out before hyper's next byte.
    preamble: &'static [u8],
}

impl<'a> Socket<'a> {
    pub fn new(stream: &'a mut TcpStream, watch: &'a Watch) -> Self {
        Self { stream, watch, preamble: &[] }
    }

    fn poll_watched(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize>> {
        let poll = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        match poll {
            Poll::Pending => self.watch.begin(Wait::Write),
            Poll::Ready(Ok(written)) => self.watch.end(Wait::Write, written),
            Poll::Ready(Err(_)) => {}
        }
        poll
    }
}

impl AsyncRead for Socket<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        Pin::new(&mut *self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        if self.watch.take_continue() {
            self.preamble = b"HTTP/1.1 100 Continue\r\n\r\n";
        }
        while let preamble @ [_, ..] = self.preamble {
            let written = ready!(self.poll_watched(cx, &[IoSlice::new(preamble)]))?;
            self.preamble = &preamble[written..];
        }
        self.poll_watched(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
