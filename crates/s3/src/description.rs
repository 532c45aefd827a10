//! What a request says of the object that it makes. PutObject, CopyObject and CreateMultipartUpload share it.

use onefold_objects::{Bucket, Description};

use crate::attributes;
use crate::error::Result;
use crate::head::Head;

/// The headers that [`from_request`] reads.
pub const HEADERS: &[&str] = &[attributes::METADATA_PREFIX];

pub fn from_request(head: &Head, _bucket: &Bucket) -> Result<Description> {
    Ok(Description { attributes: attributes::from_request(head)?, ..Description::default() })
}
