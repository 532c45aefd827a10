//! Every read of the map, as a value with an answer of bounded size. Each is answered from one snapshot.

use std::ops::Range;

use bytes::Bytes;
use onefold_block::Content;
use onefold_block::record::Record;
use onefold_meta::Snapshot;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bucket::Terms;
use crate::checked::Checked;
use crate::layout::{Family, Offset, Place, Space, UNVERSIONED, end_of};
use crate::listing::{Pager, Step};
use crate::ranges::{Call, Held, Miss};
use crate::upload::Indexed;
use crate::{
    Listing, Object, Page, Part, PartNumber, Refusal, Result, Summary, Upload, UploadId, VersionId,
    Versioning,
};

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
        Ok(current(view, held, bucket, &family).await?.ok_or(Refusal::NoSuchKey)?)
    }
}

/// The key's newest version, unless that is a delete marker.
pub async fn current(
    view: &Snapshot,
    held: &Held,
    bucket: &Terms,
    family: &Family,
) -> Result<Option<Object>> {
    let newest = match bucket.versioning {
        Versioning::Off => view.get(&family.version(UNVERSIONED)).await?,
        Versioning::Enabled | Versioning::Suspended => {
            let from = family.versions();
            view.scan(&from, &end_of(&from)).next().await?.map(|(_, value)| value)
        }
    };
    if newest.is_none() && may_have_lost(held, family) {
        return Err(Refusal::KeysLost.into());
    }
    Ok(newest.map(Object::from_value).transpose()?.filter(|object| !object.summary.delete_marker))
}

pub fn may_have_lost(held: &Held, family: &Family) -> bool {
    let versions = family.versions();
    held.may_have_lost(&versions, &end_of(&versions))
}

#[derive(Serialize, Deserialize)]
pub struct ListObjects {
    pub listing: Listing,
    /// Earlier owners have listed what precedes this.
    pub from: Offset,
}

/// What follows one owner's part of a listing.
#[derive(Serialize, Deserialize)]
pub enum Rest {
    Nothing,
    /// A key that the page has no room for.
    NoRoom,
    From(Offset),
    /// A lost key range.
    Lost,
}

impl ListObjects {
    fn begin(&self, bucket: &Terms) -> (Pager<Summary>, Range<Bytes>) {
        let space = Space::objects(bucket.id);
        let pager = Pager::new(space, self.listing.clone());
        let Range { start, end } = pager.span(None);
        (pager, start.max(space.at(&self.from))..end)
    }
}

impl Query for ListObjects {
    type Answer = (Page<Summary>, Rest);
    const IN_FAMILY: bool = false;

    fn place(&self, bucket: &Terms) -> Bytes {
        self.begin(bucket).1.start
    }

    async fn answer(&self, view: &Snapshot, bucket: &Terms, held: &Held) -> Result<Self::Answer> {
        let ((mut pager, span), end, state) = (self.begin(bucket), &held.end, held.control.state());
        let mut entries = view.scan(&span.start, end.min(&span.end));
        let mut resume = end.clone();
        let mut previous: Option<Place> = None;
        // No gap before this can have held a key that the page should show.
        let mut covered = span.start.clone();
        while let Some((entry, value)) = entries.next().await? {
            if state.losses.reach(&covered, &entry) {
                return Ok((pager.page, Rest::Lost));
            }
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
                    Step::Seek(to) => {
                        entries.seek(&to);
                        (resume, covered) = (resume.max(to.clone()), to);
                    }
                    Step::Done => return Ok((pager.page, Rest::NoRoom)),
                }
            }
            previous = Some(place);
        }
        if state.losses.reach(&covered, end.min(&span.end)) {
            return Ok((pager.page, Rest::Lost));
        }
        Ok((pager.page, if resume < span.end { Rest::From(Offset::of(&resume)) } else { Rest::Nothing }))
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
