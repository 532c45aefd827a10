//! What a request says of the object that it makes. PutObject, CopyObject and CreateMultipartUpload share it.

use onefold_objects::{Bucket, Description};

use crate::error::Result;
use crate::head::Head;
use crate::{attributes, lock, tags};

/// The headers that [`from_request`] reads.
pub const HEADERS: &[&str] =
    &[attributes::METADATA_PREFIX, tags::HEADER, lock::MODE, lock::UNTIL, lock::LEGAL_HOLD];

pub fn from_request(head: &Head, _bucket: &Bucket) -> Result<Description> {
    Ok(Description {
        attributes: attributes::from_request(head)?,
        tags: tags::from_request(head)?,
        retention: lock::requested_retention(head)?,
        legal_hold: lock::requested_hold(head)?,
    })
}
