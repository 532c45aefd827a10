//! Bounds the bulk that one device is asked to read at once.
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

#[derive(Clone)]
pub(super) struct Depth(Arc<Semaphore>);

impl Depth {
    /// Disks on one device share it.
    pub fn of(device: Option<u64>) -> Self {
        static DEVICES: Mutex<BTreeMap<u64, Depth>> = Mutex::new(BTreeMap::new());
        let new = || Self(Arc::new(Semaphore::new(BYTES)));
        device.map_or_else(new, |device| DEVICES.lock().entry(device).or_insert_with(new).clone())
    }

    /// Short reads never wait.
    pub async fn enter(&self, len: usize) -> Option<OwnedSemaphorePermit> {
        if len < DIRECT_FROM {
            return None;
        }
        self.0.clone().acquire_many_owned(len.min(BYTES / FEWEST_READS) as u32).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn long_reads_wait_for_others_on_their_device_and_short_ones_never_do() {
        let [first, sharer, other] = [u64::MAX, u64::MAX, u64::MAX - 1].map(|device| Depth::of(Some(device)));
        let enter = |depth: &Depth, len| depth.enter(len).now_or_never();
        let mut under_way: Vec<_> = (0..FEWEST_READS).map(|_| enter(&first, 8 << 20).unwrap()).collect();
        assert!(enter(&sharer, DIRECT_FROM).is_none());
        assert!(enter(&sharer, DIRECT_FROM - 1).is_some() && enter(&other, 8 << 20).is_some());
        under_way.pop();
        assert!(enter(&sharer, 8 << 20).is_some());
    }
}
