//! Version ids in requests and responses.

use onefold_objects::VersionId;

use crate::error::Result;
use crate::head::Head;
use crate::unbuilt;

/// The version that the request's `versionId` names.
pub fn requested(head: &Head) -> Result<Option<VersionId>> {
    let id = head.parameter("versionId");
    unbuilt::check_version_id(id)?;
    Ok(id.map(|_| VersionId::Null))
}
