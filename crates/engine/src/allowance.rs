//! Bounds the bytes that concurrent jobs hold.

use tokio::sync::{Semaphore, SemaphorePermit};

const UNIT: usize = 1 << 10;

pub(crate) struct Allowance {
    free: Semaphore,
    whole: usize,
}

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        let whole = bytes.div_ceil(UNIT).min(u32::MAX as usize);
        Self { free: Semaphore::new(whole), whole }
    }

    /// A job that is larger than the allowance runs alone.
    pub async fn admit(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        self.free.acquire_many(bytes.div_ceil(UNIT).min(self.whole) as u32).await.ok()
    }
}
