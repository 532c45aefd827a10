//! A request as a policy sees it. Some of it may not be known yet, so answers have three values.

use std::ops::Not;

use crate::{Action, Key};

/// Ordered so that `min` is "and" and `max` is "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    /// It depends on something that is not known.
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Maybe => Self::Maybe,
            Self::Yes => Self::No,
        }
    }
}

/// The values that a request has for a condition key, which may be none. `None` if they are not known.
pub type Fact = Option<Vec<String>>;

pub struct Request<'a> {
    /// `None` for an anonymous request.
    pub account: Option<u64>,
    pub action: Action,
    /// `bucket` or `bucket/key`, and empty for the service. `None` if it is not known.
    pub resource: Option<&'a str>,
    pub facts: &'a dyn Fn(&Key) -> Fact,
}
