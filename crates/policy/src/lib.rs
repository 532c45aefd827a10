//! The language of bucket policies and key policies, as AWS defines it. It is pure: it knows no account, bucket
//! or request but those that it is told of.
//!
//! Whatever it does not understand, it refuses when the policy is read. Judging a request cannot fail.

mod action;
mod condition;
mod json;
mod key;
mod network;
mod pattern;
mod policy;
mod principal;
mod request;
mod statement;
#[cfg(test)]
mod tests;

pub use action::{Action, Target};
pub use key::Key;
pub use policy::{Holder, Malformed, Policy, Verdict};
pub use request::{Fact, Request, Truth};
