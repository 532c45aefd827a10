//! The operations, a function each. Each reads its request, calls `objects` and writes AWS's answer.

pub mod acl;
pub mod bucket;
pub mod copy;
pub mod cors;
pub mod delete;
pub mod encryption;
pub mod lifecycle;
pub mod list;
pub mod lock;
pub mod multipart;
pub mod object;
pub mod object_attributes;
pub mod ownership;
pub mod policy;
pub mod tagging;
pub mod versioning;

use crate::operation::Operation;

#[rustfmt::skip]
pub static ALL: &[&[Operation]] = &[
    acl::OPERATIONS,
    bucket::OPERATIONS,
    copy::OPERATIONS,
    cors::OPERATIONS,
    delete::OPERATIONS,
    encryption::OPERATIONS,
    lifecycle::OPERATIONS,
    list::OPERATIONS,
    lock::OPERATIONS,
    multipart::OPERATIONS,
    object::OPERATIONS,
    object_attributes::OPERATIONS,
    ownership::OPERATIONS,
    policy::OPERATIONS,
    tagging::OPERATIONS,
    versioning::OPERATIONS,
];

/// The name of every operation.
pub fn operations() -> impl Iterator<Item = &'static str> {
    ALL.iter().copied().flatten().map(|operation| operation.name)
}
