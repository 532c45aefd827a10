//! The language of bucket policies and key policies, as AWS defines it. It is pure: it knows no account, bucket
//! or request but those that it is told of.

mod action;

pub use action::{Action, Target};
