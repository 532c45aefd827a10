//! The time of day as records hold it.

use std::time::{Duration, SystemTime};

use onefold_env::Env;
use serde::{Deserialize, Serialize};

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub(crate) fn now(env: &Env) -> Self {
        let elapsed = env.clock.now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(elapsed.as_millis() as u64)
    }

    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0 % 1000)
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_millis(time.0)
    }
}
