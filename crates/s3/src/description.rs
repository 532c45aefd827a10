//! What a request says of the object that it makes. PutObject, CopyObject and CreateMultipartUpload share it.

use onefold_objects::{Bucket, Description};

use crate::access::acl;
use crate::call::Call;
use crate::error::Result;
use crate::{attributes, encryption, lock, tags};

/// The headers that [`from_request`] reads.
pub const HEADERS: &[&str] = &[
    attributes::METADATA_PREFIX,
    acl::CANNED,
    acl::GRANT_PREFIX,
    tags::HEADER,
    lock::MODE,
    lock::UNTIL,
    lock::LEGAL_HOLD,
];

pub async fn from_request(call: &Call<'_>, bucket: &Bucket) -> Result<Description> {
    let head = &call.head;
    Ok(Description {
        attributes: attributes::from_request(head)?,
        tags: tags::from_request(head)?,
        retention: lock::requested_retention(head)?,
        legal_hold: lock::requested_hold(head)?,
        acl: acl::of_new_object(call.objects, call.petition, bucket).await?,
        encryption: encryption::of_new(call, bucket).await?,
    })
}
