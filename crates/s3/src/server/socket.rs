//! The two layers around a connection's TLS, if it has any.
//!
//! Below it, [`Watched`] tells the [`Watch`] when the client stops taking bytes. Above it, [`Socket`] sends the
//! `100 Continue` that hyper leaves out when a body is empty. Without that botocore misreads the next response
//! on the connection.

use std::io::{ErrorKind, IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::watch::{Wait, Watch};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Watched<'a> {
    pub stream: &'a mut TcpStream,
    pub watch: &'a Watch,
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        Pin::new(&mut *self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let poll = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        match poll {
            Poll::Pending => self.watch.begin(Wait::Write),
            Poll::Ready(Ok(written)) => self.watch.end(Wait::Write, written),
            Poll::Ready(Err(_)) => {}
        }
        poll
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

/// The connection as hyper sees it.
pub struct Socket<'a> {
    stream: Box<dyn Stream + 'a>,
    watch: &'a Watch,
    /// What must go out before hyper's next byte.
    preamble: &'static [u8],
}

impl<'a> Socket<'a> {
    pub fn new(stream: impl Stream + 'a, watch: &'a Watch) -> Self {
        Self { stream: Box::new(stream), watch, preamble: &[] }
    }
}

impl AsyncRead for Socket<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        match ready!(Pin::new(&mut self.stream).poll_read(cx, buffer)) {
            // Many clients close without TLS's last word. HTTP's own framing shows a body that is cut short.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            read => Poll::Ready(read),
        }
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
            let written = ready!(Pin::new(&mut self.stream).poll_write(cx, preamble))?;
            self.preamble = &preamble[written..];
        }
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
