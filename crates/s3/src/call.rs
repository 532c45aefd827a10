//! An authenticated request as an operation gets it.
//!
//! Every way from here to a bucket authorizes: an account may use its own buckets and no others.

use std::sync::Arc;

use md5::{Digest as _, Md5};
use onefold_objects::{Account, Algorithm, Bucket, Data, Hasher, Objects, Role, UploadId};

use crate::checksum::Declared;
use crate::error::{Result, error};
use crate::head::Head;
use crate::payload::Payload;

pub const EXPECTED_OWNER: &str = "x-amz-expected-bucket-owner";
pub const EXPECTED_SOURCE_OWNER: &str = "x-amz-source-expected-bucket-owner";

pub struct Call<'a> {
    pub objects: &'a Objects,
    pub account: Arc<Account>,
    /// Whether the signature names AWS's first region, where some answers differ.
    pub in_default_region: bool,
    pub head: Head,
    pub payload: Payload,
}

impl Call<'_> {
    /// For an operation on the bucket's keys, whose owners check that the bucket and the access key still hold.
    pub async fn bucket(&self) -> Result<Arc<Bucket>> {
        self.find(&self.head.bucket, EXPECTED_OWNER).await
    }

    pub async fn source_bucket(&self, name: &str) -> Result<Arc<Bucket>> {
        self.find(name, EXPECTED_SOURCE_OWNER).await
    }

    /// For an answer about the bucket itself.
    pub async fn current_bucket(&self) -> Result<Arc<Bucket>> {
        self.authorize(self.objects.bucket(&self.head.bucket).await?, EXPECTED_OWNER)
    }

    /// The cache may let a request go on, but never refuses one.
    async fn find(&self, name: &str, expected_owner: &str) -> Result<Arc<Bucket>> {
        match self.objects.cached_bucket(name).map(|bucket| self.authorize(bucket, expected_owner)) {
            Some(Ok(bucket)) => Ok(bucket),
            _ => self.authorize(self.objects.bucket(name).await?, expected_owner),
        }
    }

    fn authorize(&self, bucket: Arc<Bucket>, expected_owner: &str) -> Result<Arc<Bucket>> {
        let as_expected = self.head.header(expected_owner)?.is_none_or(|id| id == bucket.owner.to_string());
        if bucket.owner != self.account.id || !as_expected {
            return Err(error!(AccessDenied, "Access denied."));
        }
        Ok(bucket)
    }

    /// Stores the payload, as a part if there is an `upload`, and verifies it. `required` is a checksum that it
    /// must get, declared or not.
    pub async fn receive(
        &mut self,
        bucket: &Bucket,
        upload: Option<UploadId>,
        required: Option<Algorithm>,
    ) -> Result<Data> {
        let declared = Declared::new(&self.head)?;
        if required.zip(declared.algorithm).is_some_and(|(required, declared)| required != declared) {
            return Err(onefold_objects::Refusal::WrongScheme.into());
        }
        let algorithm = required.or(declared.algorithm);
        let mut writer = self.objects.writer(bucket, self.payload.data_len()?, algorithm).await?;
        upload.into_iter().for_each(|upload| writer.for_upload(upload));
        while let Some(piece) = self.payload.next().await? {
            writer.write(piece).await?;
        }
        let data = writer.finish(if upload.is_some() { Role::Part } else { Role::Object }).await?;
        declared.verify(Some(data.md5), data.digest, self.payload.trailer.as_deref())?;
        Ok(data)
    }

    /// The payload as a verified document.
    pub async fn document(&mut self, declared: &Declared) -> Result<Vec<u8>> {
        let document = self.payload.collect().await?;
        let md5 = declared.md5.map(|_| Md5::digest(&document).into());
        let digest = declared.algorithm.map(|algorithm| {
            let mut hasher = Hasher::new(algorithm);
            hasher.update(&document);
            hasher.finish()
        });
        declared.verify(md5, digest, self.payload.trailer.as_deref())?;
        Ok(document)
    }
}
