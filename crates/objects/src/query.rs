//! Every read of the map, as a value with an answer of bounded size. Each is answered from one snapshot.

use bytes::Bytes;
use onefold_block::Content;
use onefold_block::record::Record;
use onefold_meta::Snapshot;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bucket::Terms;
use crate::checked::Checked;
use crate::history::History;
use crate::layout::{Family, Offset, Place, Space, end_of};
use crate::ranges::{Call, Held, Miss};
use crate::upload::Indexed;
use crate::{Object, Part, PartNumber, Refusal, Result, Upload, UploadId, VersionId};

pub trait Query: Serialize + DeserializeOwned + Send + Sync {
    type Answer: Serialize + DeserializeOwned + Send;
    const IN_FAMILY: bool;

    fn place(&self, bucket: &Terms) -> Bytes;

    /// `view` holds the keys from the query's place up to the end of `held`.
    fn answer(
        &self,
        view: &Snapshot,
        bucket: &Terms,
        held: &Held,
    ) -> impl Future<Output = Result<Self::Answer>> + Send;
}

impl<Q: Query> Call for Checked<Q> {
    type Answer = Q::Answer;
    const REPEATABLE: bool = true;
    const IN_FAMILY: bool = Q::IN_FAMILY;

    fn place(&self) -> Bytes {
        self.request.place(&self.bucket)
    }

    async fn serve(&self, held: &Held, _: Option<u64>) -> Result<Q::Answer, Miss> {
        let view = held.map.snapshot().await?;
        held.admit(self.version)?;
        Ok(self.request.answer(&view, &self.bucket, held).await?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetObject {
    pub key: Bytes,
    pub version: Option<VersionId>,
}

impl Query for GetObject {
    type Answer = Object;
    const IN_FAMILY: bool = true;

    fn place(&self, bucket: &Terms) -> Bytes {
        Space::objects(bucket.id).family(&self.key).into()
    }

    async fn answer(&self, view: &Snapshot, bucket: &Terms, held: &Held) -> Result<Object> {
        let family = Space::objects(bucket.id).family(&self.key);
        Ok(History { view, held, bucket, family: &family }.object(self.version).await?.object)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListParts {
    pub key: Bytes,
    pub upload: UploadId,
    pub after: Option<PartNumber>,
    pub limit: usize,
}

/// An upload and a page of its parts, in order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Parts {
    pub upload: Upload,
    pub parts: Vec<Part>,
    pub truncated: bool,
    /// The data of each of `parts`.
    pub(crate) contents: Vec<Content>,
}

impl Query for ListParts {
    type Answer = Parts;
    const IN_FAMILY: bool = true;

    fn place(&self, bucket: &Terms) -> Bytes {
        Space::objects(bucket.id).family(&self.key).into()
    }

    async fn answer(&self, view: &Snapshot, bucket: &Terms, _: &Held) -> Result<Parts> {
        let family = Space::objects(bucket.id).family(&self.key);
        read_parts(view, &family, self.upload, self.after, self.limit).await
    }
}

pub async fn read_upload(view: &Snapshot, family: &Family, id: UploadId) -> Result<Upload> {
    let value = view.get(&family.upload(id)).await?.ok_or(Refusal::NoSuchUpload)?;
    Ok(Upload::decode(&value.bytes)?)
}

pub async fn read_parts(
    view: &Snapshot,
    family: &Family,
    id: UploadId,
    after: Option<PartNumber>,
    limit: usize,
) -> Result<Parts> {
    let upload = read_upload(view, family, id).await?;
    let mut page = Parts { upload, parts: Vec::new(), truncated: false, contents: Vec::new() };
    if limit == 0 {
        return Ok(page);
    }
    let last_seen = after.map_or_else(|| family.upload(id), |number| family.part(id, number));
    let mut entries = view.scan(&[&last_seen[..], &[0]].concat(), &end_of(&family.upload(id)));
    while let Some((_, value)) = entries.next().await? {
        if page.parts.len() == limit {
            page.truncated = true;
            break;
        }
        page.parts.push(Part::decode(&value.bytes)?);
        page.contents.push(value.content);
    }
    Ok(page)
}

/// The first `limit` entries of the upload index, from a place among the keys that start with `prefix`.
#[derive(Serialize, Deserialize)]
pub struct ReadUploadIndex {
    pub prefix: Bytes,
    pub from: Offset,
    pub limit: usize,
}

impl Query for ReadUploadIndex {
    /// With the start of the next owner's part, if there is one.
    type Answer = (Vec<(Bytes, UploadId)>, Option<Offset>);
    const IN_FAMILY: bool = false;

    fn place(&self, bucket: &Terms) -> Bytes {
        Space::upload_index(bucket.id).at(&self.from)
    }

    async fn answer(&self, view: &Snapshot, bucket: &Terms, held: &Held) -> Result<Self::Answer> {
        let (to, end) = (end_of(&Space::upload_index(bucket.id).prefix(&self.prefix)), &held.end);
        let mut entries = view.scan(&self.place(bucket), end.min(&to));
        let mut found = Vec::new();
        while found.len() < self.limit
            && let Some((entry, value)) = entries.next().await?
        {
            found.push((Place::new(entry)?.key(), Indexed::decode(&value.bytes)?.0));
        }
        Ok((found, (*end < to).then(|| Offset::of(end))))
    }
}
