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
use crate::{
    Algorithm, Bucket, Description, Digest, ETag, Encryption, Hasher, Object, Objects, Refusal, Result,
    UploadId,
};

/// Committed bytes that no key refers to yet.
#[derive(Debug)]
pub struct Data {
    pub size: u64,
    pub md5: [u8; 16],
    pub digest: Option<Digest>,
    pub(crate) domain: DomainId,
    pub(crate) encryption: Option<Box<Encryption>>,
    pub(crate) content: Content,
    pub(crate) kept: Kept,
}

impl Data {
    pub(crate) fn etag(&self) -> Result<ETag> {
        Ok(self.encryption.as_ref().map_or(Ok(ETag::whole(self.md5)), |it| it.etag_of(self.md5))?)
    }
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
    encryption: Option<Box<Encryption>>,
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
            encryption: self.encryption,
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
        self.writer_under(None, bucket, size, algorithm).await
    }

    /// As [`Self::writer`]. An encryption must be unlocked.
    pub async fn writer_under(
        &self,
        encryption: Option<Box<Encryption>>,
        bucket: &Bucket,
        size: u64,
        algorithm: Option<Algorithm>,
    ) -> Result<DataWriter> {
        self.ranges.require_room()?;
        self.require_quota(bucket, size).await?;
        let cipher = encryption.as_deref().map(Encryption::cipher).transpose()?;
        let domain = match cipher {
            Some(cipher) => cipher.domain.clone(),
            None => self.domain(bucket).await?,
        };
        let hold = self.contents.hold();
        let contents = self.contents.under(hold.clone());
        let writer = match cipher {
            Some(cipher) => contents.sealed_by(cipher.clone()).writer(&domain, size),
            None => contents.writer(&domain, size),
        };
        Ok(DataWriter {
            writer,
            hasher: algorithm.map(Hasher::new),
            domain: domain.id,
            encryption,
            kept: Kept(Some(hold)),
        })
    }

    /// `range` must lie within the object, which must have been opened if it is encrypted.
    pub fn read(
        &self,
        object: &Object,
        range: Range<u64>,
    ) -> BoxStream<'static, onefold_block::Result<Bytes>> {
        let pieces = match object.details.description.encryption.as_ref().and_then(|it| it.cipher.clone()) {
            Some(cipher) => self.contents.sealed_by(cipher).read(object.content.clone(), range),
            None => self.contents.read(object.content.clone(), range),
        };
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

    /// That of a new object so described.
    pub(crate) async fn domain_id(&self, bucket: &Bucket, description: &Description) -> Result<DomainId> {
        match &description.encryption {
            Some(encryption) => Ok(encryption.domain),
            None => Ok(self.domain(bucket).await?.id),
        }
    }

    pub(crate) async fn domain(&self, bucket: &Bucket) -> Result<Domain> {
        let domain = |state: &State| state.accounts.get(&bucket.owner).map(|account| account.domain.clone());
        let host = self.ranges.look_up(|state| domain(state).ok_or(Refusal::NoSuchBucket)).await?;
        Ok(self.guest(bucket).map(|guest| guest_domain(&host, guest)).unwrap_or(host))
    }
}
