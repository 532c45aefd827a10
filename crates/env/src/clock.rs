//! The time of day, which dates things and on which no protocol depends; and waits that outlast a pause.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// Waits until `time` has passed while this process was running. A pause of any length counts as one tick,
/// so a process that wakes does not blame its peers or its disks.
pub async fn waking_time(time: Duration) {
    const TICK: Duration = Duration::from_millis(250);
    for _ in 0..time.as_millis().div_ceil(TICK.as_millis()) {
        tokio::time::sleep(TICK).await;
    }
}

pub trait Clock: Send + Sync {
    fn now(&self) -> SystemTime;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "this is the clock that others are handed")]
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// A clock that moves only when told to.
#[derive(Default)]
pub struct ManualClock(Mutex<Duration>);

impl ManualClock {
    pub fn advance(&self, by: Duration) {
        *self.0.lock() += by;
    }
}

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        const START: Duration = Duration::from_secs(1_800_000_000);
        SystemTime::UNIX_EPOCH + START + *self.0.lock()
    }
}
