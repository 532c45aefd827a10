//! Measuring how many calls a range serves, and where in it they fall.

use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use onefold_block::Tenure;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Enough to tell a share of the load within about five points.
const SAMPLES: u64 = 128;

/// A range's load since it was last asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    pub tenure: Tenure,
    /// Calls a second.
    pub rate: f64,
    /// The families of calls picked evenly, in order.
    pub samples: Vec<Bytes>,
}

pub struct Meter {
    calls: AtomicU64,
    window: Mutex<(Instant, Vec<Bytes>)>,
}

impl Default for Meter {
    fn default() -> Self {
        Self { calls: AtomicU64::new(0), window: Mutex::new((Instant::now(), Vec::new())) }
    }
}

impl Meter {
    /// Reservoir sampling: the more calls there are, the fewer take the lock.
    pub fn count(&self, family: &Bytes) {
        let earlier = self.calls.fetch_add(1, Ordering::Relaxed);
        let mut dice = DefaultHasher::new();
        dice.write_u64(earlier);
        let slot = if earlier < SAMPLES { earlier } else { dice.finish() % (earlier + 1) };
        if slot < SAMPLES {
            let samples = &mut self.window.lock().1;
            match samples.get_mut(slot as usize) {
                Some(sample) => *sample = family.clone(),
                None => samples.push(family.clone()),
            }
        }
    }

    pub fn take(&self, tenure: Tenure) -> Load {
        let (began, mut samples) = std::mem::replace(&mut *self.window.lock(), (Instant::now(), Vec::new()));
        let calls = self.calls.swap(0, Ordering::Relaxed);
        samples.sort();
        Load { tenure, rate: calls as f64 / began.elapsed().as_secs_f64().max(0.001), samples }
    }
}

impl Load {
    /// The rate of the calls before `key`.
    pub fn rate_before(&self, key: &Bytes) -> f64 {
        let before = self.samples.partition_point(|sample| sample < key);
        self.rate * before as f64 / self.samples.len().max(1) as f64
    }
}
