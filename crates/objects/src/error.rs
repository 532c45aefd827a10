//! Why an operation did not happen.

use serde::{Deserialize, Serialize};

use crate::{Declined, PartNumber, Timestamp, VersionId};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] onefold_block::Error),
}

/// The request does not fit what is stored. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("another account has this access key")]
    AccessKeyTaken,
    #[error("the bucket does not exist")]
    NoSuchBucket,
    #[error("another account has a bucket of this name")]
    BucketTaken,
    #[error("the account already has this bucket")]
    BucketExists,
    #[error("the bucket is not empty")]
    BucketNotEmpty,
    #[error("the account has as many buckets as it may")]
    TooManyBuckets,
    #[error("the key does not exist")]
    NoSuchKey,
    #[error("the key does not exist")]
    Deleted(VersionId),
    #[error("the key has no such version")]
    NoSuchVersion,
    #[error("the version is a delete marker")]
    IsDeleteMarker(VersionId, Timestamp),
    #[error("the version is protected by Object Lock retention")]
    Retained,
    #[error("the version is under a legal hold")]
    OnHold,
    #[error("the retain-until date must be in the future")]
    PastRetention,
    #[error("the bucket does not have Object Lock")]
    NoObjectLock,
    #[error("a bucket with Object Lock must have versioning enabled")]
    LockNeedsVersioning,
    #[error("a precondition does not hold")]
    PreconditionFailed,
    #[error("the upload does not exist; it may have been completed or aborted")]
    NoSuchUpload,
    #[error("the parts are not in ascending order")]
    PartOrder,
    #[error("part {0} was not uploaded, or has another ETag or checksum")]
    WrongPart(PartNumber),
    #[error("part {0} is under 5 MiB and is not the last")]
    PartTooSmall(PartNumber),
    #[error("the upload has a composite checksum, and part {0} is listed without its own")]
    PartChecksumMissing(PartNumber),
    #[error("the checksum's algorithm or type is not the one that the upload was created with")]
    WrongScheme,
    #[error("the checksum is not that of the parts")]
    WrongChecksum,
    #[error("the object size is not the sum of the parts")]
    WrongSize,
    #[error("the access key has been revoked")]
    KeyRevoked,
    #[error("the bucket belongs to another account")]
    NotOwner,
    #[error("access denied")]
    AccessDenied,
    #[error("this key never replaces an object, and the bucket's versioning is not enabled")]
    WouldReplace,
    #[error("the bucket blocks public access")]
    PublicAccessBlocked,
    #[error("the bucket's owner owns every object, so ACLs are off")]
    AclsDisabled,
    #[error("ACLs cannot be off while the bucket's ACL grants something to others")]
    AclInUse,
    #[error("the version's tags or ACL are not those that the request was judged by")]
    Changed,
    #[error("the write would exceed the quota of the bucket or of its account")]
    QuotaExceeded,
    #[error(transparent)]
    Declined(#[from] Declined),
    #[error("the request reaches a range of keys that was lost; `nodectl verify` names it")]
    KeysLost,
    #[error(transparent)]
    Key(#[from] crate::KeyFault),
}
