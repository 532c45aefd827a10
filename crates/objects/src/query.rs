//! Every read of the map, as a value with an answer of bounded size. Each is answered from one snapshot.

use bytes::Bytes;
use onefold_block::Content;
use onefold_block::record::Record;
use onefold_meta::Snapshot;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::layout::{Family, Place, Space, UNVERSIONED, end_of};
use crate::listing::{Pager, Step};
use crate::upload::Indexed;
use crate::{
    Bucket, Listing, Object, Page, Part, PartNumber, Refusal, Result, Summary, Upload, UploadId, Versioning,
};

pub trait Query: Serialize + DeserializeOwned {
    type Answer: Serialize + DeserializeOwned;

    fn answer(self, view: &Snapshot, bucket: &Bucket) -> impl Future<Output = Result<Self::Answer>> + Send;
}

#[derive(Serialize, Deserialize)]
pub struct GetObject {
    pub key: Bytes,
}

impl Query for GetObject {
    type Answer = Object;

    async fn answer(self, view: &Snapshot, bucket: &Bucket) -> Result<Object> {
        let family = Space::objects(bucket.id).family(&self.key);
        Ok(current(view, bucket, &family).await?.ok_or(Refusal::NoSuchKey)?)
    }
}

/// The key's newest version, unless that is a delete marker.
pub async fn current(view: &Snapshot, bucket: &Bucket, family: &Family) -> Result<Option<Object>> {
    let newest = match bucket.versioning {
        Versioning::Off => view.get(&family.version(UNVERSIONED)).await?,
        Versioning::Enabled | Versioning::Suspended => {
            let from = family.versions();
            view.scan(&from, &end_of(&from)).next().await?.map(|(_, value)| value)
        }
    };
    Ok(newest.map(Object::from_value).transpose()?.filter(|object| !object.summary.delete_marker))
}

#[derive(Serialize, Deserialize)]
pub struct ListObjects(pub Listing);

impl Query for ListObjects {
    type Answer = Page<Summary>;

    async fn answer(self, view: &Snapshot, bucket: &Bucket) -> Result<Page<Summary>> {
        let mut pager = Pager::new(Space::objects(bucket.id), self.0);
        let Some(span) = pager.span(None) else { return Ok(pager.page) };
        let mut entries = view.scan(&span.start, &span.end);
        let mut previous: Option<Place> = None;
        while let Some((entry, value)) = entries.next().await? {
            let place = Place::new(entry)?;
            // Most keys have one entry, so a seek is spent only on meeting a second.
            if !place.is_version() || previous.as_ref().is_some_and(|seen| seen.family() == place.family()) {
                entries.seek(&end_of(place.family()));
                continue;
            }
            let summary = Summary::of(&value)?;
            if !summary.delete_marker {
                match pager.offer(place.key(), summary) {
                    Step::Next => {}
                    Step::Seek(to) => entries.seek(&to),
                    Step::Done => break,
                }
            }
            previous = Some(place);
        }
        Ok(pager.page)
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

    async fn answer(self, view: &Snapshot, bucket: &Bucket) -> Result<Parts> {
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

/// The first `limit` entries of the upload index between two places in the map.
#[derive(Serialize, Deserialize)]
pub struct ReadUploadIndex {
    pub from: Bytes,
    pub to: Bytes,
    pub limit: usize,
}

impl Query for ReadUploadIndex {
    type Answer = Vec<(Bytes, UploadId)>;

    async fn answer(self, view: &Snapshot, _: &Bucket) -> Result<Self::Answer> {
        let mut entries = view.scan(&self.from, &self.to);
        let mut found = Vec::new();
        while found.len() < self.limit
            && let Some((entry, value)) = entries.next().await?
        {
            found.push((Place::new(entry)?.key(), Indexed::decode(&value.bytes)?.0));
        }
        Ok(found)
    }
}
