//! The operations on multipart uploads.
//!
//! An upload lives with its key, so that one log record completes it. To list uploads without reading
//! objects, each bucket also has an index of them, which may have another owner. An upload is indexed
//! before it is created and unindexed after it is gone, and a listing checks each entry against the upload
//! itself. So the list is exact, and no update spans two owners.

use bytes::Bytes;
use futures::future::try_join_all;
use onefold_block::Content;

use crate::holding::Kept;
use crate::layout::{Offset, Space, end_of};
use crate::listing::{Pager, Step};
use crate::query::{ListParts, ReadUploadIndex};
use crate::update::Change;
use crate::version::Draft;
use crate::{
    Bucket, Completion, Data, Description, Details, ETag, Encryption, Error, Listing, Objects, Page, Part,
    PartNumber, Parts, Refusal, Result, Scheme, Summary, Upload, UploadId,
};

/// How many entries of the index are checked at once.
const INDEX_BATCH: usize = 64;

/// Combining a part's CRC costs about as much as hashing this many bytes.
const WORK_PER_PART: usize = 32 << 10;

impl Objects {
    pub async fn create_upload(
        &self,
        bucket: &Bucket,
        key: Bytes,
        description: Description,
        scheme: Option<Scheme>,
    ) -> Result<UploadId> {
        self.ranges.require_room()?;
        let created = self.time().now().latest;
        let id = UploadId::new(created, &self.env.random);
        let upload = Upload { id, initiator: self.actor(bucket), created, scheme, description };
        self.change(bucket, key.clone(), Change::Index(id)).await?;
        self.change(bucket, key, Change::CreateUpload(upload)).await?;
        Ok(id)
    }

    pub async fn upload(&self, bucket: &Bucket, key: Bytes, id: UploadId) -> Result<Upload> {
        Ok(self.list_parts(bucket, key, id, None, 0).await?.upload)
    }

    /// Replaces any earlier part of this number.
    pub async fn put_part(
        &self,
        bucket: &Bucket,
        key: Bytes,
        upload: UploadId,
        number: PartNumber,
        data: Data,
    ) -> Result<Part> {
        let modified = self.time().now().latest;
        let shown = Part { number, modified, size: data.size, etag: data.etag()?, digest: data.digest };
        let mut part = shown;
        data.encryption.map_or(Ok(()), |it| it.hide_part(&mut part.etag, &mut part.digest))?;
        self.store(bucket, key, Change::PutPart { upload, part, content: data.content }, data.kept).await?;
        Ok(shown)
    }

    pub async fn list_parts(
        &self,
        bucket: &Bucket,
        key: Bytes,
        upload: UploadId,
        after: Option<PartNumber>,
        limit: usize,
    ) -> Result<Parts> {
        self.ask_then(None, bucket, ListParts { key, upload, after, limit }, Self::disclose_upload).await
    }

    /// Succeeds again if repeated, for as long as the key holds the object that it made.
    pub async fn complete_upload(
        &self,
        bucket: &Bucket,
        key: Bytes,
        id: UploadId,
        completion: Completion,
    ) -> Result<(Summary, Option<Box<Encryption>>)> {
        let (etag, given) = (completion.etag(), completion.key.clone());
        let completed = match self.complete_once(bucket, key.clone(), id, etag, completion).await {
            Err(gone @ Error::Refused(Refusal::NoSuchUpload)) => match self.get(bucket, key.clone()).await {
                Ok(mut made) if made.details.upload == Some(id) => {
                    self.open_completed(&mut made, given.as_ref()).await?;
                    (made.summary.etag == etag)
                        .then_some((made.summary, made.details.description.encryption))
                        .ok_or(gone)?
                }
                Err(error @ Error::Store(_)) => return Err(error),
                _ => return Err(gone),
            },
            outcome => outcome?,
        };
        self.unindex(bucket, key, id).await;
        Ok(completed)
    }

    async fn complete_once(
        &self,
        bucket: &Bucket,
        key: Bytes,
        upload: UploadId,
        etag: ETag,
        completion: Completion,
    ) -> Result<(Summary, Option<Box<Encryption>>)> {
        let look_up = || self.list_parts(bucket, key.clone(), upload, None, PartNumber::MAX.into());
        let roots = |stored: &Parts| stored.contents.iter().flat_map(Content::addresses).copied().collect();
        let (mut stored, hold) = self.look_up_held(look_up, roots).await?;
        self.open_parts(&mut stored, completion.key.as_ref()).await?;
        let work = stored.parts.len() * WORK_PER_PART;
        let assemble = move || completion.assemble(&stored).map(|made| (made, completion, stored.upload));
        let (assembly, Completion { parts, conditions, .. }, Upload { description, .. }) =
            self.env.cpu.run_sized(work, assemble).await?;

        // Pointers tell nothing of the bytes, so they need no key that a client may have kept to itself.
        let domain = self.domain(bucket).await?;
        let content = self.contents.under(hold.clone()).concat(&domain, assembly.pieces).await?;
        let segments = assembly.segments;
        let (domain, encryption) =
            (self.domain_id(bucket, &description).await?, description.encryption.clone());
        let details = Details { domain, description, upload: Some(upload), segments };
        let draft = Draft { size: assembly.size, etag, checksum: assembly.checksum, details, content };
        let change = Change::Complete { upload, parts, draft, conditions };
        Ok((self.make_version(bucket, key, change, Kept(Some(hold))).await?, encryption))
    }

    pub async fn abort_upload(&self, bucket: &Bucket, key: Bytes, id: UploadId) -> Result<()> {
        self.change(bucket, key.clone(), Change::Abort(id)).await?;
        self.unindex(bucket, key, id).await;
        Ok(())
    }

    async fn unindex(&self, bucket: &Bucket, key: Bytes, id: UploadId) {
        if let Err(error) = self.change(bucket, key, Change::Unindex(id)).await {
            tracing::debug!(%error, upload = %id, "a finished upload stays in the index, where listings skip it");
        }
    }

    /// By key, then by age. With `after_upload`, the listing resumes among the uploads of its marker's key.
    pub async fn list_uploads(
        &self,
        bucket: &Bucket,
        listing: Listing,
        after_upload: Option<UploadId>,
    ) -> Result<Page<Upload>> {
        let index = Space::upload_index(bucket.id);
        let prefix = listing.prefix.clone();
        let mut pager = Pager::new(index, listing);
        let mut span = pager.span(|family| Some(end_of(&family.upload(after_upload?))));
        if span.is_empty() {
            self.read_fresh(|state| self.bucket_in(state, bucket)).await??;
        }
        while span.start < span.end {
            let limit = INDEX_BATCH.min(pager.room() + 1);
            let query = ReadUploadIndex { prefix: prefix.clone(), from: Offset::of(&span.start), limit };
            let (entries, next_owner) = self.ask(bucket, query).await?;
            if entries.is_empty() {
                let Some(next) = next_owner else { break };
                span.start = index.at(&next);
            }
            let checks = entries.iter().map(|(key, id)| self.upload_if_any(bucket, key.clone(), *id));
            let uploads = try_join_all(checks).await?;
            for ((key, id), upload) in entries.into_iter().zip(uploads) {
                let entry = index.family(&key).upload(id);
                if entry < span.start {
                    continue;
                }
                span.start = match upload.map_or(Step::Next, |upload| pager.offer(key, upload)) {
                    Step::Next => end_of(&entry),
                    Step::Seek(to) => to,
                    Step::Done => return Ok(pager.page.truncated()),
                };
            }
        }
        Ok(pager.page)
    }

    async fn upload_if_any(&self, bucket: &Bucket, key: Bytes, id: UploadId) -> Result<Option<Upload>> {
        match self.upload(bucket, key, id).await {
            Err(Error::Refused(Refusal::NoSuchUpload)) => Ok(None),
            found => found.map(Some),
        }
    }
}
