//! Every change to a key, as a value, and the one function that applies it.
//!
//! A change makes all its checks before its first write, so a refused one leaves the transaction empty.

use bytes::Bytes;
use onefold_block::Content;
use onefold_block::record::Record;
use onefold_meta::{Snapshot, Tally, Transaction, Value};
use serde::{Deserialize, Serialize};

use crate::assemble::find_part;
use crate::bucket::Terms;
use crate::catalog::plain;
use crate::checked::Checked;
use crate::layout::{Family, Space, UNVERSIONED, end_of};
use crate::query::{current, may_have_lost, read_parts, read_upload};
use crate::ranges::{Call, Held, Miss};
use crate::upload::Indexed;
use crate::version::{Draft, delete_marker};
use crate::{
    Amendment, ChosenPart, Conditions, Part, PartNumber, Refusal, Result, Summary, Timestamp, Upload,
    UploadId, VersionId,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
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
    Amend {
        version: Option<VersionId>,
        amendment: Amendment,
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

impl Checked<Update> {
    /// The only entries that the update reads or writes.
    fn family(&self) -> Family {
        let space = match self.request.change {
            Change::Index(_) | Change::Unindex(_) => Space::upload_index(self.bucket.id),
            _ => Space::objects(self.bucket.id),
        };
        space.family(&self.request.key)
    }
}

impl Call for Checked<Update> {
    /// The version that it made, if any.
    type Answer = Option<Summary>;
    const REPEATABLE: bool = false;
    const IN_FAMILY: bool = true;

    fn place(&self) -> Bytes {
        self.family().into()
    }

    async fn serve(&self, held: &Held, named: Option<u64>) -> Result<Self::Answer, Miss> {
        let family = self.family();
        let mut transaction = held.lock(family.prefix(), named).await?;
        held.admit(self.version)?;
        if self.request.change.has_addresses() {
            held.admit_claim(self.epoch)?;
        }
        let now = Timestamp::now(&held.env);
        let outcome = self.request.change.apply(&mut transaction, held, &self.bucket, &family, now).await;
        // A refusal has written nothing, and its commit proves that what it read was current.
        match (transaction.commit().await, outcome) {
            (Ok(()), outcome) => Ok(outcome?),
            (Err(error), Ok(_)) => Err(Miss::Failed(error.into())),
            (Err(error), Err(_)) => Err(error.into()),
        }
    }
}

impl Change {
    pub fn has_addresses(&self) -> bool {
        match self {
            Self::Put { draft: Draft { content, .. }, .. }
            | Self::Complete { draft: Draft { content, .. }, .. }
            | Self::PutPart { content, .. } => !content.addresses().is_empty(),
            Self::Delete { .. }
            | Self::Amend { .. }
            | Self::CreateUpload(_)
            | Self::Abort(_)
            | Self::Index(_)
            | Self::Unindex(_) => false,
        }
    }

    async fn apply(
        &self,
        transaction: &mut Transaction,
        held: &Held,
        bucket: &Terms,
        family: &Family,
        now: Timestamp,
    ) -> Result<Option<Summary>> {
        let put = |transaction: &mut Transaction, draft: &Draft| {
            let (summary, value) = draft.to_version(VersionId::Null, bucket.owner, now);
            transaction.put(family.version(UNVERSIONED), value);
            Ok(Some(summary))
        };
        let drop_upload = |transaction: &mut Transaction, upload| {
            let from = family.upload(upload);
            transaction.delete_range(from.clone(), end_of(&from));
        };
        match *self {
            Self::Put { ref draft, ref conditions } => {
                check(conditions, transaction.view(), held, bucket, family).await?;
                return put(transaction, draft);
            }
            Self::Delete { ref conditions } => {
                check(conditions, transaction.view(), held, bucket, family).await?;
                // Among lost keys, only a marker tells that this one is known to be absent.
                match may_have_lost(held, family) {
                    true => transaction.put(family.version(UNVERSIONED), delete_marker(bucket.owner, now)),
                    false => transaction.delete(family.version(UNVERSIONED)),
                }
            }
            Self::Amend { ref amendment, .. } => {
                let object = current(transaction.view(), held, bucket, family).await?;
                let mut object = object.ok_or(Refusal::NoSuchKey)?;
                amendment.apply(&mut object.details.description)?;
                transaction.put(family.version(UNVERSIONED), object.to_value());
                return Ok(Some(object.summary));
            }
            Self::CreateUpload(ref upload) => transaction.put(family.upload(upload.id), plain(upload)),
            Self::PutPart { upload, part, ref content } => {
                read_upload(transaction.view(), family, upload).await?;
                let tally = Tally { objects: 0, bytes: part.size };
                let value = Value { bytes: part.encode().into(), content: content.clone(), tally };
                transaction.put(family.part(upload, part.number), value);
            }
            Self::Complete { upload, ref parts, ref draft, ref conditions } => {
                let view = transaction.view();
                let stored = read_parts(view, family, upload, None, PartNumber::MAX.into()).await?;
                parts.iter().try_for_each(|chosen| find_part(&stored, chosen).map(drop))?;
                check(conditions, view, held, bucket, family).await?;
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
async fn check(
    conditions: &Conditions,
    view: &Snapshot,
    held: &Held,
    bucket: &Terms,
    family: &Family,
) -> Result<()> {
    if conditions.is_empty() {
        return Ok(());
    }
    let object = current(view, held, bucket, family).await?;
    Ok(conditions.check(object.map(|object| object.summary.etag))?)
}
