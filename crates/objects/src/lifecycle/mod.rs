//! Lifecycle rules: what they say, when they fall due, and the pass that carries them out.

mod expire;
mod pass;
mod rule;

pub use expire::Expire;
#[cfg(test)]
pub use expire::Target;
pub use rule::{Expiration, Filter, FilterForm, Lifecycle, Noncurrent, Rule};
