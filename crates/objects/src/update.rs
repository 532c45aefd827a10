//! Every change to a key, as a value, and the one function that applies it.
//!
//! A change makes all its checks before its first write, so a refused one leaves the transaction empty.

use bytes::Bytes;
use onefold_block::Content;
use onefold_block::record::Record;
use onefold_meta::{Snapshot, Tally, Transaction, Value};
use serde::{Deserialize, Serialize};

use crate::assemble::find_part;
use crate::catalog::plain;
use crate::layout::{Family, Space, UNVERSIONED, end_of};
use crate::query::{current, read_parts, read_upload};
use crate::upload::Indexed;
use crate::version::Draft;
use crate::{
    Bucket, BucketId, ChosenPart, Conditions, Part, PartNumber, Result, Summary, Timestamp, Upload, UploadId,
    VersionId,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    pub bucket: BucketId,
    pub key: Bytes,
    pub change: Change,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Put {
        draft: Draft,
        conditions: Conditions,
    },
    Delete {
        conditions: Conditions,
    },
    CreateUpload(Upload),
    PutPart {
        upload: UploadId,
        part: Part,
        content: Content,
    },
    /// Puts `draft` if the upload still has the parts that it was made of, and drops the upload.
    Complete {
        upload: UploadId,
        parts: Vec<ChosenPart>,
        draft: Draft,
        conditions: Conditions,
    },
    Abort(UploadId),
    Index(UploadId),
    Unindex(UploadId),
}

impl Update {
    /// The only entries that the update reads or writes.
    pub fn family(&self) -> Family {
        let space = match self.change {
            Change::Index(_) | Change::Unindex(_) => Space::upload_index(self.bucket),
            _ => Space::objects(self.bucket),
        };
        space.family(&self.key)
    }
}

impl Change {
    pub async fn apply(
        self,
        transaction: &mut Transaction,
        bucket: &Bucket,
        family: &Family,
        now: Timestamp,
    ) -> Result<Option<Summary>> {
        let put = |transaction: &mut Transaction, draft: Draft| {
            let (summary, value) = draft.into_version(VersionId::Null, bucket.owner, now);
            transaction.put(family.version(UNVERSIONED), value);
            Ok(Some(summary))
        };
        let drop_upload = |transaction: &mut Transaction, upload| {
            let from = family.upload(upload);
            transaction.delete_range(from.clone(), end_of(&from));
        };
        match self {
            Self::Put { draft, conditions } => {
                check(&conditions, transaction.view(), bucket, family).await?;
                return put(transaction, draft);
            }
            Self::Delete { conditions } => {
                check(&conditions, transaction.view(), bucket, family).await?;
                transaction.delete(family.version(UNVERSIONED));
            }
            Self::CreateUpload(upload) => transaction.put(family.upload(upload.id), plain(&upload)),
            Self::PutPart { upload, part, content } => {
                read_upload(transaction.view(), family, upload).await?;
                let tally = Tally { objects: 0, bytes: part.size };
                let value = Value { bytes: part.encode().into(), content, tally };
                transaction.put(family.part(upload, part.number), value);
            }
            Self::Complete { upload, parts, draft, conditions } => {
                let view = transaction.view();
                let stored = read_parts(view, family, upload, None, PartNumber::MAX.into()).await?;
                parts.iter().try_for_each(|chosen| find_part(&stored, chosen).map(drop))?;
                check(&conditions, view, bucket, family).await?;
                drop_upload(transaction, upload);
                return put(transaction, draft);
            }
            Self::Abort(upload) => {
                read_upload(transaction.view(), family, upload).await?;
                drop_upload(transaction, upload);
            }
            Self::Index(upload) => transaction.put(family.upload(upload), plain(&Indexed(upload))),
            Self::Unindex(upload) => transaction.delete(family.upload(upload)),
        }
        Ok(None)
    }
}

/// Reads nothing when there is nothing to check, so that a plain write never waits for the tree.
async fn check(conditions: &Conditions, view: &Snapshot, bucket: &Bucket, family: &Family) -> Result<()> {
    if conditions.is_empty() {
        return Ok(());
    }
    let object = current(view, bucket, family).await?;
    Ok(conditions.check(object.map(|object| object.summary.etag))?)
}
