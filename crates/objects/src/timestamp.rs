//! The time of day as records hold it.

use std::fmt;
use std::ops::Add;
use std::time::{Duration, SystemTime};

use onefold_env::Env;
use serde::{Deserialize, Serialize};
use time::UtcDateTime;

pub(crate) const DAY: u64 = 24 * 60 * 60 * 1000;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The end of the year 9999, after which no date can be spelt.
    pub const LAST: Self = Self(253_402_300_799_999);

    pub fn now(env: &Env) -> Self {
        env.clock.now().into()
    }

    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0 % 1000)
    }

    /// In UTC. A midnight is its own.
    pub fn next_midnight(self) -> Self {
        Self(self.0.next_multiple_of(DAY))
    }

    pub(crate) fn plus_days(self, days: u32) -> Self {
        Self(self.0 + u64::from(days) * DAY)
    }

    /// By the calendar. The 29th of February becomes the 1st of March in a common year.
    pub(crate) fn plus_years(self, years: u32) -> Self {
        let from = |start: Self| {
            let start = start.calendar()?;
            let end = start.replace_year(start.year().checked_add_unsigned(years)?).ok()?;
            Some(self.plus_days((end - self.calendar()?).whole_days() as u32))
        };
        from(self).or_else(|| from(self.plus_days(1))).unwrap_or(Self::LAST)
    }

    fn calendar(self) -> Option<UtcDateTime> {
        UtcDateTime::from_unix_timestamp((self.0 / 1000) as i64).ok()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time.as_millis() as u64)
    }
}

/// Its date.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calendar().unwrap_or(UtcDateTime::MAX).date().fmt(f)
    }
}

/// What precedes 1970 becomes its start.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_millis(time.0)
    }
}
