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
    pub async fn admit(&self, bytes: usize) -> Admission<'_> {
        Admission(self.free.acquire_many(bytes.div_ceil(UNIT).min(self.whole) as u32).await.ok())
    }
}

pub(crate) struct Admission<'a>(Option<SemaphorePermit<'a>>);

impl Admission<'_> {
    pub fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes.div_ceil(UNIT))));
        }
    }
}
