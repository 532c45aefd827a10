//! Every change to a key, as a value, and the one function that applies it.
//!
//! A change makes all its checks before its first write, so a refused one leaves the transaction empty.

use bytes::Bytes;
use onefold_block::Content;
use onefold_block::record::Record;
use onefold_meta::{Tally, Value};
use serde::{Deserialize, Serialize};

use crate::assemble::find_part;
use crate::catalog::plain;
use crate::checked::Checked;
use crate::layout::{Family, Space};
use crate::permit::Judged;
use crate::query::{read_parts, read_upload};
use crate::ranges::{Call, Held, Miss};
use crate::revision::Revision;
use crate::upload::Indexed;
use crate::version::Draft;
use crate::{
    Amendment, ChosenPart, Conditions, Part, PartNumber, Removal, Result, Summary, Upload, UploadId,
    VersionId,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    pub key: Bytes,
    pub change: Change,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Put {
        draft: Draft,
        conditions: Conditions,
    },
    Delete(Removal),
    Amend {
        version: Option<VersionId>,
        amendment: Amendment,
        judged: Option<Judged>,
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
    /// The version that it made, amended or removed by id, if any.
    type Answer = Option<Summary>;
    const REPEATABLE: bool = false;
    const IN_FAMILY: bool = true;

    fn place(&self) -> Bytes {
        self.family().into()
    }

    async fn serve(&self, held: &Held, named: Option<u64>) -> Result<Self::Answer, Miss> {
        let mut revision = Revision::begin(self, self.family(), held, named).await?;
        if self.request.change.has_addresses() {
            held.admit_claim(self.epoch)?;
        }
        let outcome = self.request.change.apply(&mut revision).await;
        revision.commit(outcome).await
    }
}

impl Change {
    pub fn has_addresses(&self) -> bool {
        match self {
            Self::Put { draft: Draft { content, .. }, .. }
            | Self::Complete { draft: Draft { content, .. }, .. }
            | Self::PutPart { content, .. } => !content.addresses().is_empty(),
            Self::Delete(_)
            | Self::Amend { .. }
            | Self::CreateUpload(_)
            | Self::Abort(_)
            | Self::Index(_)
            | Self::Unindex(_) => false,
        }
    }

    async fn apply(&self, revision: &mut Revision<'_>) -> Result<Option<Summary>> {
        let Revision { transaction, family, .. } = &mut *revision;
        match *self {
            Self::Put { ref draft, ref conditions } => {
                revision.admit(&draft.details.description)?;
                return revision.put(draft, conditions).await.map(Some);
            }
            Self::Delete(ref removal) => return revision.delete(removal).await,
            Self::Amend { version, ref amendment, ref judged } => {
                return Box::pin(revision.amend(version, amendment, judged.as_ref())).await.map(Some);
            }
            Self::CreateUpload(ref upload) => {
                revision.admit(&upload.description)?;
                revision.transaction.put(revision.family.upload(upload.id), plain(upload));
            }
            Self::PutPart { upload, part, ref content } => {
                read_upload(transaction.view(), family, upload).await?;
                let tally = Tally { objects: 0, bytes: part.size };
                let value = Value { bytes: part.encode().into(), content: content.clone(), tally };
                transaction.put(family.part(upload, part.number), value);
            }
            Self::Complete { upload, ref parts, ref draft, ref conditions } => {
                let stored =
                    read_parts(transaction.view(), family, upload, None, PartNumber::MAX.into()).await?;
                parts.iter().try_for_each(|chosen| find_part(&stored, chosen).map(drop))?;
                let summary = revision.put(draft, conditions).await?;
                revision.drop_upload(upload);
                return Ok(Some(summary));
            }
            Self::Abort(upload) => {
                read_upload(transaction.view(), family, upload).await?;
                revision.drop_upload(upload);
            }
            Self::Index(upload) => transaction.put(family.upload(upload), plain(&Indexed(upload))),
            Self::Unindex(upload) => transaction.delete(family.upload(upload)),
        }
        Ok(None)
    }
}
