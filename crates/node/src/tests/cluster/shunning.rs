//! Stalls some hosts' control messages and nothing else.
//!
//! Such a host is given up for dead and never hears of it, while it still reaches every disk. That is the
//! moment after a frozen process wakes, drawn out: only the fence stands between it and a stale answer.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{Handler, Result};
use parking_lot::Mutex;

/// Addresses. A control message starts with its sender's.
pub type Shunned = Arc<Mutex<Vec<String>>>;

pub struct Shunning(pub Arc<dyn Handler>, pub Shunned);

#[async_trait]
impl Handler for Shunning {
    async fn handle(&self, message: Bytes) -> Result<Bytes> {
        let head = String::from_utf8_lossy(&message[..message.len().min(40)]).into_owned();
        if self.1.lock().iter().any(|address| head.contains(address)) {
            std::future::pending::<()>().await;
        }
        self.0.handle(message).await
    }
}
