//! Waiting on a condition, with a deadline.

use std::time::{Duration, Instant};

/// How long anything may take before it counts as hung. Generous, since test machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Blocks the thread until `probe` gives a value, and panics naming `what` if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    const BETWEEN_PROBES: Duration = Duration::from_millis(5);
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(BETWEEN_PROBES);
    }
}
