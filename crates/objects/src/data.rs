//! Moving the bytes of objects and parts. Nothing here changes what a key holds.

use std::ops::Range;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use onefold_block::{Content, Domain, DomainId};
use onefold_content::{ContentWriter, Root};

use crate::catalog::State;
use crate::holding::Kept;
use crate::permit::guest_domain;
use crate::{Algorithm, Bucket, Digest, Hasher, Object, Objects, Refusal, Result, UploadId};

/// Committed bytes that no key refers to yet.
#[derive(Debug)]
pub struct Data {
    pub size: u64,
    pub md5: [u8; 16],
    pub digest: Option<Digest>,
    pub(crate) domain: DomainId,
    pub(crate) content: Content,
    pub(crate) kept: Kept,
}

/// What data is written to become.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Object,
    Part,
}

/// Dropping it abandons what was written.
pub struct DataWriter {
    writer: ContentWriter,
    hasher: Option<Hasher>,
    domain: DomainId,
    kept: Kept,
}

impl DataWriter {
    /// Has the bytes placed so that they read well with the upload's other parts.
    pub fn for_upload(&self, upload: UploadId) {
        self.writer.share_object(u128::from_be_bytes(upload.0));
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&bytes);
        }
        Ok(self.writer.write(bytes).await?)
    }

    pub async fn write_range_of(
        &mut self,
        objects: &Objects,
        source: &Object,
        range: Range<u64>,
    ) -> Result<()> {
        let mut pieces = objects.read(source, range);
        while let Some(piece) = pieces.try_next().await? {
            self.write(piece).await?;
        }
        Ok(())
    }

    pub async fn finish(self, role: Role) -> Result<Data> {
        let root = match role {
            Role::Object => Root::Carried,
            Role::Part => Root::Stored,
        };
        let written = self.writer.finish(root).await?;
        let digest = self.hasher.map(Hasher::finish);
        Ok(Data {
            size: written.len,
            md5: written.md5,
            digest,
            domain: self.domain,
            content: written.content,
            kept: self.kept,
        })
    }
}

impl Objects {
    /// Starts `size` bytes for `bucket`, and their digest by `algorithm`.
    pub async fn writer(
        &self,
        bucket: &Bucket,
        size: u64,
        algorithm: Option<Algorithm>,
    ) -> Result<DataWriter> {
        self.ranges.require_room()?;
        self.require_quota(bucket, size).await?;
        let (domain, hold) = (self.domain(bucket).await?, self.contents.hold());
        let writer = self.contents.under(hold.clone()).writer(&domain, size);
        Ok(DataWriter {
            writer,
            hasher: algorithm.map(Hasher::new),
            domain: domain.id,
            kept: Kept(Some(hold)),
        })
    }

    /// `range` must lie within the object.
    pub fn read(
        &self,
        object: &Object,
        range: Range<u64>,
    ) -> BoxStream<'static, onefold_block::Result<Bytes>> {
        let pieces = self.contents.read(object.content.clone(), range);
        let Some(hold) = object.kept.0.clone() else { return pieces };
        let ranges = self.ranges.clone();
        // The stream owns the hold from here on.
        let excuse = move |error| {
            let (ranges, hold) = (ranges.clone(), hold.clone());
            async move { Err(ranges.excuse(error, &*hold).await) }.boxed()
        };
        pieces.or_else(excuse).boxed()
    }

    pub(crate) async fn digest(&self, object: &Object, algorithm: Algorithm) -> Result<Digest> {
        let mut hasher = Hasher::new(algorithm);
        let mut pieces = self.read(object, 0..object.summary.size);
        while let Some(piece) = pieces.try_next().await? {
            hasher.update(&piece);
        }
        Ok(hasher.finish())
    }

    pub(crate) async fn domain(&self, bucket: &Bucket) -> Result<Domain> {
        let domain = |state: &State| state.accounts.get(&bucket.owner).map(|account| account.domain.clone());
        let host = self.ranges.look_up(|state| domain(state).ok_or(Refusal::NoSuchBucket)).await?;
        Ok(self.guest(bucket).map(|guest| guest_domain(&host, guest)).unwrap_or(host))
    }
}
