//! Authorization. Every request becomes a [`Petition`], and [`Petition::allows`] is the one function that decides.
//!
//! `operation` has it judged before an operation runs, and `objects` again whenever the bucket's settings change
//! under it or a version's own tags and ACL come to light.

pub mod acl;
mod decision;
mod facts;
mod owners;
mod petition;

pub use owners::Owners;
pub use petition::{Petition, Signer};

use crate::error::{Error, error};

pub fn denied() -> Error {
    error!(AccessDenied, "Access denied.")
}
