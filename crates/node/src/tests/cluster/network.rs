//! turmoil's TCP, counting the bytes that each host sends and receives, and tracing every write.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use onefold_rpc::{Listener, Network, Stream};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};

pub const PORT: u16 = 9002;

/// One write to a socket. Two runs that differ at all soon differ in these.
#[derive(Debug, PartialEq)]
pub struct Sent {
    time: Option<Duration>,
    host: usize,
    socket: u64,
    len: usize,
    checksum: u32,
}

pub type Trace = Arc<Mutex<Vec<Sent>>>;

#[derive(Clone)]
pub struct Simulated {
    host: usize,
    trace: Trace,
    pub bytes: Arc<AtomicU64>,
    sockets: Arc<Mutex<Sockets>>,
}

#[derive(Default)]
struct Sockets {
    open: BTreeMap<u64, TcpStream>,
    opened: u64,
    dying: bool,
}

impl Sockets {
    fn close_all_if_dying(&mut self) {
        if self.dying {
            self.open.clear();
        }
    }
}

impl Simulated {
    pub fn new(host: usize, trace: Trace) -> Self {
        Self { host, trace, bytes: Arc::default(), sockets: Arc::default() }
    }

    /// A dying runtime drops its tasks in an order that no seed decides, so the first socket or listener to
    /// go takes all the sockets with it, in the order of their opening.
    pub fn while_dying(&self, die: impl FnOnce()) {
        self.sockets.lock().dying = true;
        die();
        self.sockets.lock().dying = false;
    }

    fn adopt(&self, stream: TcpStream) -> Box<dyn Stream> {
        let sockets = &mut *self.sockets.lock();
        sockets.opened += 1;
        sockets.open.insert(sockets.opened, stream);
        Box::new(Socket { id: sockets.opened, network: self.clone() })
    }
}

#[async_trait]
impl Network for Simulated {
    async fn listen(&self, address: &str) -> io::Result<Box<dyn Listener>> {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        Ok(Box::new(Port { listener, address: address.into(), network: self.clone() }))
    }

    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        Ok(self.adopt(TcpStream::connect(address).await?))
    }
}

struct Port {
    listener: TcpListener,
    address: String,
    network: Simulated,
}

impl Drop for Port {
    fn drop(&mut self) {
        self.network.sockets.lock().close_all_if_dying();
    }
}

#[async_trait]
impl Listener for Port {
    fn address(&self) -> io::Result<String> {
        Ok(self.address.clone())
    }

    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, String)> {
        let (stream, from) = self.listener.accept().await?;
        Ok((self.network.adopt(stream), from.to_string()))
    }
}

struct Socket {
    id: u64,
    network: Simulated,
}

impl Socket {
    fn with<T>(&self, act: impl FnOnce(Pin<&mut TcpStream>) -> T) -> T {
        act(Pin::new(self.network.sockets.lock().open.get_mut(&self.id).unwrap()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut sockets = self.network.sockets.lock();
        sockets.close_all_if_dying();
        sockets.open.remove(&self.id);
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll = self.with(|stream| stream.poll_read(cx, buffer));
        self.network.bytes.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        poll
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = self.with(|stream| stream.poll_write(cx, bytes));
        if let Poll::Ready(Ok(len)) = poll {
            self.network.bytes.fetch_add(len as u64, Relaxed);
            let (time, checksum) = (turmoil::sim_elapsed(), onefold_disk::checksum(&bytes[..len]));
            self.network.trace.lock().push(Sent {
                time,
                host: self.network.host,
                socket: self.id,
                len,
                checksum,
            });
        }
        poll
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.with(|stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.with(|stream| stream.poll_shutdown(cx))
    }
}
