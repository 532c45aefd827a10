//! The oldest orders that a disk still obeys. Both are numbers of the control state, and only rise.

use onefold_block::record::Record;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    /// The version of the map that a write must be made for, so that none lands behind a survey.
    pub map: u64,
    /// The term of the survey that may discard, so that two never each drop the copy that the other kept.
    pub survey: u64,
}

impl Record for Floor {
    const NAME: &'static str = "a disk's floor";
    const VERSION: u8 = 1;
}
