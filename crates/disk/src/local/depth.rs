//! Bounds what one device is asked to read at once.
//!
//! A few MiB keep any device busy. A longer queue delays the small reads and syncs behind it, and a virtual
//! disk that answers a whole queue at once leaves the processor and itself idle in turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::segments::DIRECT_FROM;

const BYTES: usize = 4 << 20;
/// This many reads may be under way however long they are.
const FEWEST_READS: usize = 4;

/// Each read under way takes a thread, and each thread its own pages of the heap.
const SHORT_READS: usize = 32;

#[derive(Clone)]
pub(super) struct Depth {
    long: Arc<Semaphore>,
    short: Arc<Semaphore>,
}

impl Depth {
    /// Disks on one device share it.
    pub fn of(device: Option<u64>) -> Self {
        static DEVICES: Mutex<BTreeMap<u64, Depth>> = Mutex::new(BTreeMap::new());
        let new = || Self { long: Semaphore::new(BYTES).into(), short: Semaphore::new(SHORT_READS).into() };
        device.map_or_else(new, |device| DEVICES.lock().entry(device).or_insert_with(new).clone())
    }

    /// Short reads never wait for long ones.
    pub async fn enter(&self, len: usize) -> Option<OwnedSemaphorePermit> {
        let (queue, weight) = match len {
            ..DIRECT_FROM => (&self.short, 1),
            _ => (&self.long, len.min(BYTES / FEWEST_READS)),
        };
        queue.clone().acquire_many_owned(weight as u32).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn reads_wait_only_for_their_like_on_their_device() {
        let [first, sharer, other] = [u64::MAX, u64::MAX, u64::MAX - 1].map(|device| Depth::of(Some(device)));
        let enter = |depth: &Depth, len| depth.enter(len).now_or_never();
        let mut under_way: Vec<_> = (0..FEWEST_READS).map(|_| enter(&first, 8 << 20).unwrap()).collect();
        assert!(enter(&sharer, DIRECT_FROM).is_none());
        let _short: Vec<_> = (0..SHORT_READS).map(|_| enter(&sharer, DIRECT_FROM - 1).unwrap()).collect();
        assert!(enter(&first, 1).is_none() && enter(&other, 8 << 20).is_some());
        under_way.pop();
        assert!(enter(&sharer, 8 << 20).is_some());
    }
}
