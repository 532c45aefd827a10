//! The operations, a function each. Each reads its request, calls `objects` and writes AWS's answer.

pub mod bucket;
pub mod copy;
pub mod cors;
pub mod delete;
pub mod list;
pub mod multipart;
pub mod object;

use crate::operation::Operation;

#[rustfmt::skip]
pub static ALL: &[&[Operation]] = &[
    bucket::OPERATIONS,
    copy::OPERATIONS,
    cors::OPERATIONS,
    delete::OPERATIONS,
    list::OPERATIONS,
    multipart::OPERATIONS,
    object::OPERATIONS,
];
