//! Byte streams between nodes: TCP, or whatever a simulation puts in its place.

use std::io;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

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

fn prompt(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    onefold_env::tune_socket(&stream)?;
    Ok(Box::new(stream))
}

#[async_trait]
impl Network for Tcp {
    async fn listen(&self, address: &str) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(TcpListener::bind(address).await?))
    }

    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        prompt(TcpStream::connect(address).await?)
    }
}

#[async_trait]
impl Listener for TcpListener {
    fn address(&self) -> io::Result<String> {
        Ok(self.local_addr()?.to_string())
    }

    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, String)> {
        let (stream, from) = TcpListener::accept(self).await?;
        Ok((prompt(stream)?, from.to_string()))
    }
}
