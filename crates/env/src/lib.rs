//! The clock, randomness and thread pools that every layer is handed.
//!
//! No other crate reaches for these itself, so [`Env::simulated`] runs a whole store on one thread, and a
//! seed gives the same trace twice. Timers are tokio's, which a test can pause.

mod cache;
mod clock;
mod pool;
mod random;
mod socket;

use std::sync::Arc;

pub use cache::{Cache, cache, weighted_cache};
pub use clock::{Clock, ManualClock, waking_time};
pub use pool::Pool;
pub use random::Random;
pub use socket::{connect, listen};

#[derive(Clone)]
pub struct Env {
    pub clock: Arc<dyn Clock>,
    pub random: Random,
    /// For work that keeps a core busy.
    pub cpu: Pool,
    /// For calls that wait on a disk.
    pub io: Pool,
}

impl Env {
    /// The real machine. Call it inside a tokio runtime.
    pub fn system() -> Self {
        Self {
            clock: Arc::new(clock::SystemClock),
            random: Random::System,
            cpu: Pool::Cores,
            io: Pool::Blocking(tokio::runtime::Handle::current()),
        }
    }

    /// Seeded randomness, a clock that stands still, and every job as a task of the current runtime.
    pub fn simulated(seed: u64) -> Self {
        Self {
            clock: Arc::new(ManualClock::default()),
            random: Random::seeded(seed),
            cpu: Pool::Tasks,
            io: Pool::Tasks,
        }
    }
}
