//! What a request says of the object that it makes. PutObject, CopyObject and CreateMultipartUpload share it.

use onefold_objects::{Bucket, Description};

use crate::attributes;
use crate::error::Result;
use crate::head::Head;

pub fn from_request(head: &Head, _bucket: &Bucket) -> Result<Description> {
    Ok(Description { attributes: attributes::from_request(head)?, ..Description::default() })
}
