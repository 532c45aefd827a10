//! TCP sockets, with the options that every one gets.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

const BACKLOG: u32 = 4096;

/// Connections that it accepts inherit its options.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    socket_for(address)?.connect(address).await
}

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    if address.ip().to_canonical().is_loopback() {
        // Loopback has no queue to protect, and a system default that paces, such as BBR, spends a timer
        // interrupt on each burst. A connection that began with it stays paced, so this must come first.
        // Where the choice is not allowed, the default serves.
        rustix::net::sockopt::set_tcp_congestion(&socket, "reno").ok();
    }
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn both_ends_of_a_loopback_connection_send_at_once() {
        let listener = listen(([127, 0, 0, 1], 0).into()).unwrap();
        let caller = connect(listener.local_addr().unwrap()).await.unwrap();
        for end in [caller, listener.accept().await.unwrap().0] {
            assert!(end.nodelay().unwrap());
            assert_eq!(rustix::net::sockopt::tcp_congestion(&end).unwrap(), "reno");
        }
    }
}
