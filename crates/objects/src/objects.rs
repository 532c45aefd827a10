//! The operations on whole objects. Whether a caller may do them is for its permit to say.

use bytes::Bytes;
use onefold_block::Content;

use crate::holding::Kept;
use crate::layout::Offset;
use crate::pages::{ListObjects, ListVersions, Rest};
use crate::query::GetObject;
use crate::update::{Change, Update};
use crate::version::Draft;
use crate::{
    Algorithm, Bucket, Checksum, Conditions, Data, Description, Details, ETag, Listed, Listing, Object,
    Objects, Page, Refusal, Removal, Result, Role, Scope, Summary, Timestamp, VersionId,
};

impl Objects {
    pub async fn get(&self, bucket: &Bucket, key: Bytes) -> Result<Object> {
        self.get_version(bucket, key, None).await
    }

    /// The current version, unless `version` names one.
    pub async fn get_version(
        &self,
        bucket: &Bucket,
        key: Bytes,
        version: Option<VersionId>,
    ) -> Result<Object> {
        let look_up = || self.ask_then(None, bucket, GetObject { key: key.clone(), version }, Self::disclose);
        let (object, hold) = self.look_up_held(look_up, |object| object.content.addresses().to_vec()).await?;
        Ok(Object { kept: Kept((!object.content.addresses().is_empty()).then_some(hold)), ..object })
    }

    /// The version that bytes would be if they were stored now. It cannot be read.
    pub fn stand_in(&self, bucket: &Bucket, size: u64, etag: ETag) -> Object {
        let (id, owner, modified) = (VersionId::Null, bucket.owner, Timestamp::now(&self.env));
        let summary = Summary { id, delete_marker: false, owner, modified, size, etag, checksum: None };
        Object { summary, details: Default::default(), content: Content::Empty, kept: Kept::default() }
    }

    /// The current versions.
    pub async fn list(&self, bucket: &Bucket, listing: Listing) -> Result<Page<Summary>> {
        let mut page = Self::fill_page(listing, |keys| self.ask(bucket, keys)).await?;
        self.reveal_etags(&mut page.items, |(_, summary)| summary).await?;
        Ok(page)
    }

    /// By key, then newest first. With `after`, the listing resumes among the versions of its marker's key.
    pub async fn list_versions(
        &self,
        bucket: &Bucket,
        listing: Listing,
        after: Option<VersionId>,
    ) -> Result<Page<Listed>> {
        let mut page =
            Self::fill_page(listing, |keys| self.ask(bucket, ListVersions { keys, after })).await?;
        self.reveal_etags(&mut page.items, |(_, listed)| &mut listed.summary).await?;
        Ok(page)
    }

    /// Asks one owner after another until the page is full. Each answers from a snapshot of its own.
    async fn fill_page<T, F: Future<Output = Result<(Page<T>, Rest)>>>(
        mut listing: Listing,
        ask: impl Fn(ListObjects) -> F,
    ) -> Result<Page<T>> {
        let (mut page, mut from) = (Page::default(), Offset::default());
        loop {
            let (part, rest) = ask(ListObjects { listing: listing.clone(), from }).await?;
            listing.limit -= part.items.len() + part.prefixes.len();
            page.items.extend(part.items);
            page.prefixes.extend(part.prefixes);
            match rest {
                Rest::From(next) => from = next,
                Rest::Nothing => return Ok(page),
                // What precedes the gap is a page of its own, and asking for the next gives the error.
                Rest::Lost if listing.limit > 0 && page.items.is_empty() && page.prefixes.is_empty() => {
                    return Err(Refusal::KeysLost.into());
                }
                Rest::NoRoom | Rest::Lost => return Ok(page.truncated()),
            }
        }
    }

    /// The object is encrypted as `data` is.
    pub async fn put(
        &self,
        bucket: &Bucket,
        key: Bytes,
        data: Data,
        description: Description,
        conditions: Conditions,
    ) -> Result<Summary> {
        let etag = data.etag()?;
        let description = Description { encryption: data.encryption, ..description };
        let draft = Draft {
            size: data.size,
            etag,
            checksum: data.digest.map(Checksum::full),
            details: Details { domain: data.domain, description, ..Details::default() },
            content: data.content,
        };
        self.make_version(bucket, key, Change::Put { draft, conditions }, data.kept).await
    }

    /// Within a dedup domain the copy shares the source's tree, ETag and parts; across domains it is
    /// written anew. It has a checksum by `algorithm`, or else by the source's.
    pub async fn copy(
        &self,
        source: Object,
        bucket: &Bucket,
        key: Bytes,
        description: Description,
        algorithm: Option<Algorithm>,
        conditions: Conditions,
    ) -> Result<Summary> {
        self.ranges.require_room()?;
        let Summary { size, etag, mut checksum, .. } = source.summary;
        let domain = self.domain_id(bucket, &description).await?;
        if source.details.domain != domain {
            let algorithm = algorithm.or(checksum.map(|checksum| checksum.digest.algorithm()));
            let mut writer =
                self.writer_under(description.encryption.clone(), bucket, size, algorithm).await?;
            writer.write_range_of(self, &source, 0..size).await?;
            return self.put(bucket, key, writer.finish(Role::Object).await?, description, conditions).await;
        }
        let mut segments = source.details.segments.clone();
        if let Some(algorithm) = algorithm
            && checksum.is_none_or(|old| old.scope == Scope::Composite || old.digest.algorithm() != algorithm)
        {
            checksum = Some(Checksum::full(self.digest(&source, algorithm).await?));
            segments.iter_mut().for_each(|segment| segment.digest = None);
        }
        let details = Details { domain, description, segments, ..Details::default() };
        let draft = Draft { size, etag, checksum, details, content: source.content };
        self.make_version(bucket, key, Change::Put { draft, conditions }, source.kept).await
    }

    /// Gives the delete marker that it made, or the version that it removed by id. Without conditions, deleting
    /// what is not there succeeds.
    pub async fn delete(&self, bucket: &Bucket, key: Bytes, removal: Removal) -> Result<Option<Summary>> {
        self.send(None, bucket, Update { key, change: Change::Delete(removal) }).await
    }

    pub(crate) async fn change(&self, bucket: &Bucket, key: Bytes, change: Change) -> Result<()> {
        self.send(None, bucket, Update { key, change }).await.map(drop)
    }

    /// For a change with content.
    pub(crate) async fn store(
        &self,
        bucket: &Bucket,
        key: Bytes,
        change: Change,
        kept: Kept,
    ) -> Result<Option<Summary>> {
        let _room = self.charge(bucket, change.new_bytes()).await?;
        let hold = kept.0.as_deref().filter(|_| change.has_addresses());
        self.send(hold, bucket, Update { key, change }).await
    }

    pub(crate) async fn make_version(
        &self,
        bucket: &Bucket,
        key: Bytes,
        mut change: Change,
        kept: Kept,
    ) -> Result<Summary> {
        let shown = change.hide_hashes()?;
        let made =
            self.store(bucket, key, change, kept).await?.expect("the change is one that gives a version");
        Ok(shown.map_or(made, |(etag, checksum)| Summary { etag, checksum, ..made }))
    }
}
