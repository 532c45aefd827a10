//! Byte streams between nodes: TCP, or whatever a simulation puts in its place.

use std::future::ready;
use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, lookup_host};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// An address is a host and a port.
#[async_trait]
pub trait Network: Send + Sync {
    async fn listen(&self, address: &str) -> io::Result<Box<dyn Listener>>;
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>>;
}

#[async_trait]
pub trait Listener: Send {
    /// With the port that was chosen, if any was asked for.
    fn address(&self) -> io::Result<String>;
    /// The next connection, and where it comes from.
    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, String)>;
}

pub struct Tcp;

/// Tries each address that the name stands for.
async fn first<T, F>(name: &str, open: impl Fn(SocketAddr) -> F) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    let mut opened = Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"));
    for address in lookup_host(name).await? {
        opened = open(address).await;
        if opened.is_ok() {
            break;
        }
    }
    opened
}

#[async_trait]
impl Network for Tcp {
    async fn listen(&self, address: &str) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(first(address, |address| ready(onefold_env::listen(address))).await?))
    }

    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(first(address, onefold_env::connect).await?))
    }
}

#[async_trait]
impl Listener for TcpListener {
    fn address(&self) -> io::Result<String> {
        Ok(self.local_addr()?.to_string())
    }

    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, String)> {
        let (stream, from) = TcpListener::accept(self).await?;
        Ok((Box::new(stream), from.to_string()))
    }
}
