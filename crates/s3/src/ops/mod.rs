//! The operations, a function each. Each reads its request, calls `objects` and writes AWS's answer.

pub mod bucket;
pub mod copy;
pub mod delete;
pub mod list;
pub mod multipart;
pub mod object;
