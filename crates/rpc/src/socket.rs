//! The stream under an HTTP/2 connection. It gathers small writes, and notices silence.
//!
//! `h2` flushes after most frames, and each flush is a TLS record and a system call. Here its flushes do
//! nothing, and [`Socket::drive`] flushes once `h2` has no more to say.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use onefold_env::waking_time;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

use crate::Stream;

const TICK: Duration = Duration::from_millis(250);
/// Longer writes pass straight through.
const GATHERED: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Socket(Arc<Mutex<Inner>>);

struct Inner {
    stream: BufWriter<Box<dyn Stream>>,
    unflushed: bool,
    heard: bool,
}

impl Socket {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        let stream = BufWriter::with_capacity(GATHERED, stream);
        Self(Arc::new(Mutex::new(Inner { stream, unflushed: false, heard: false })))
    }

    /// Runs `work`, which does all reading and writing, until it ends or nothing has come for `patience`.
    pub async fn drive<T>(&self, patience: Duration, work: impl Future<Output = T>) -> io::Result<T> {
        let mut work = pin!(work);
        let flushing = poll_fn(|cx| {
            let progress = work.as_mut().poll(cx);
            let inner = &mut *self.0.lock();
            if progress.is_pending() && inner.unflushed {
                inner.unflushed = Pin::new(&mut inner.stream).poll_flush(cx)?.is_pending();
            }
            progress.map(Ok)
        });
        tokio::select! {
            biased;
            result = flushing => result,
            () = self.silence(patience) => Err(io::Error::new(io::ErrorKind::TimedOut, "it has gone silent")),
        }
    }

    async fn silence(&self, patience: Duration) {
        let mut quiet = Duration::ZERO;
        while quiet < patience {
            waking_time(TICK).await;
            quiet = if std::mem::take(&mut self.0.lock().heard) { Duration::ZERO } else { quiet + TICK };
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let inner = &mut *self.0.lock();
        let read = Pin::new(&mut inner.stream).poll_read(cx, buf);
        inner.heard |= read.is_ready();
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let inner = &mut *self.0.lock();
        inner.unflushed = true;
        Pin::new(&mut inner.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(cx)
    }
}
