//! The options that every TCP connection gets.

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpStream;

/// Returns the peer's address.
pub fn tune_socket(stream: &TcpStream) -> io::Result<SocketAddr> {
    let peer = stream.peer_addr()?;
    stream.set_nodelay(true)?;
    if peer.ip().to_canonical().is_loopback() {
        // Loopback has no queue to protect, and a system default that paces, such as BBR, spends a timer
        // interrupt on each burst. Where the choice is not allowed, the default serves.
        rustix::net::sockopt::set_tcp_congestion(stream, "reno").ok();
    }
    Ok(peer)
}
