//! Random bytes: the kernel's, fit for secrets, or a seeded stream for tests.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub enum Random {
    System,
    Seeded(Arc<Mutex<fastrand::Rng>>),
}

impl Random {
    pub fn seeded(seed: u64) -> Self {
        Self::Seeded(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        match self {
            Self::System => getrandom::fill(&mut bytes).expect("the kernel supplies random bytes"),
            Self::Seeded(rng) => rng.lock().fill(&mut bytes),
        }
        bytes
    }

    pub fn u64(&self) -> u64 {
        u64::from_le_bytes(self.bytes())
    }
}
