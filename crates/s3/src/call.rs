//! An authorized request as an operation gets it.

use std::sync::Arc;

use md5::{Digest as _, Md5};
use onefold_objects::{Algorithm, Bucket, Data, Encryption, Hasher, Objects, Refusal, Role, UploadId};

use crate::access::Petition;
use crate::checksum::Declared;
use crate::error::Result;
use crate::head::Head;
use crate::payload::Payload;
use crate::sosapi::Gauge;

pub const EXPECTED_OWNER: &str = "x-amz-expected-bucket-owner";
pub const EXPECTED_SOURCE_OWNER: &str = "x-amz-source-expected-bucket-owner";

pub struct Call<'a> {
    /// Whatever is done through it is judged again by the petition, under the settings of that moment.
    pub objects: &'a Objects,
    pub petition: &'a Petition,
    /// `None` for ListBuckets and CreateBucket.
    pub bucket: Option<Arc<Bucket>>,
    pub head: Head,
    pub payload: Payload,
    pub gauge: &'a Gauge,
}

impl Call<'_> {
    /// It may be out of date. That is good enough for a change to it, or for an operation on its keys.
    pub fn bucket(&self) -> Result<Arc<Bucket>> {
        Ok(self.bucket.clone().ok_or(Refusal::NoSuchBucket)?)
    }

    /// For an answer about the bucket itself.
    pub async fn current_bucket(&self) -> Result<Arc<Bucket>> {
        Ok(self.objects.bucket(&self.head.bucket).await?)
    }

    /// Stores the payload, as a part if there is an `upload`, and verifies it. `required` is a checksum that it
    /// must get, declared or not.
    pub async fn receive(
        &mut self,
        bucket: &Bucket,
        upload: Option<UploadId>,
        required: Option<Algorithm>,
        encryption: Option<Box<Encryption>>,
    ) -> Result<Data> {
        let declared = Declared::new(&self.head)?;
        if required.zip(declared.algorithm).is_some_and(|(required, declared)| required != declared) {
            return Err(Refusal::WrongScheme.into());
        }
        let algorithm = required.or(declared.algorithm);
        let mut writer =
            self.objects.writer_under(encryption, bucket, self.payload.data_len()?, algorithm).await?;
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
