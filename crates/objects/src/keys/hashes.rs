//! Keeping the MD5s and checksums of encrypted objects off the disks.
//!
//! | Key | The ETag that clients see | As it is stored |
//! |---|---|---|
//! | SSE-S3 | The MD5 | Under a permutation, and marked with its key, which any listing can find |
//! | SSE-KMS, SSE-C | The MD5 under a permutation | The same, so a listing needs no key |
//!
//! A checksum is masked by what the key derives from the ETag, which stands for the same bytes.

use onefold_reduce::{Cipher, Secret};

use super::encryption::Origin;
use super::{AccountKey, Encryption, KeyChoice, KeyFault};
use crate::version::Draft;
use crate::{
    Checksum, Conditions, Digest, ETag, Object, Objects, Parts, Result, Scope, Segment, Summary, Tags,
};

fn hidden(etag: ETag, key: AccountKey, cipher: &Cipher) -> ETag {
    ETag { md5: cipher.hide_md5(etag.md5), hidden_by: Some(key), ..etag }
}

fn revealed(etag: ETag, cipher: &Cipher) -> ETag {
    if etag.hidden_by.is_some() {
        ETag { md5: cipher.reveal_md5(etag.md5), hidden_by: None, ..etag }
    } else {
        etag
    }
}

impl Encryption {
    /// What clients see for bytes with this MD5.
    pub(crate) fn etag_of(&self, md5: [u8; 16]) -> Result<ETag, KeyFault> {
        Ok(ETag::whole(if let Origin::Managed(_) = self.origin { md5 } else { self.cipher()?.hide_md5(md5) }))
    }

    fn hide_etag(&self, etag: &mut ETag) -> Result<(), KeyFault> {
        if let Origin::Managed(key) = self.origin {
            *etag = hidden(*etag, key, self.cipher()?);
        }
        Ok(())
    }

    /// Masks or unmasks. `segment` counts from one, and is zero for all the bytes that `etag` stands for.
    fn mask(&self, etag: ETag, segment: u16, scope: Scope, digest: &mut Digest) -> Result<(), KeyFault> {
        let kind = [digest.algorithm() as u8, scope as u8];
        let subject = [&etag.md5[..], &etag.parts.to_be_bytes(), &segment.to_be_bytes(), &kind].concat();
        self.cipher()?.mask(&subject, digest.bytes_mut());
        Ok(())
    }

    fn mask_all(
        &self,
        etag: ETag,
        whole: &mut Option<Checksum>,
        segments: &mut [Segment],
    ) -> Result<(), KeyFault> {
        whole.iter_mut().try_for_each(|whole| self.mask(etag, 0, whole.scope, &mut whole.digest))?;
        let mut digests =
            (1..).zip(segments).filter_map(|(at, segment)| Some((at, segment.digest.as_mut()?)));
        digests.try_for_each(|(at, digest)| self.mask(etag, at, Scope::FullObject, digest))
    }

    pub(crate) fn hide_part(&self, etag: &mut ETag, digest: &mut Option<Digest>) -> Result<(), KeyFault> {
        digest.iter_mut().try_for_each(|digest| self.mask(*etag, 0, Scope::FullObject, digest))?;
        self.hide_etag(etag)
    }

    /// Without a client's key, what would need it is left out.
    fn reveal(&self, summary: &mut Summary, segments: &mut [Segment]) -> Result<(), KeyFault> {
        let Some(cipher) = &self.cipher else {
            summary.checksum = None;
            segments.iter_mut().for_each(|segment| segment.digest = None);
            return Ok(());
        };
        summary.etag = revealed(summary.etag, cipher);
        self.mask_all(summary.etag, &mut summary.checksum, segments)
    }
}

impl Draft {
    pub fn hide_hashes(&mut self) -> Result<(), KeyFault> {
        let Some(encryption) = &self.details.description.encryption else { return Ok(()) };
        encryption.mask_all(self.etag, &mut self.checksum, &mut self.details.segments)?;
        encryption.hide_etag(&mut self.etag)
    }
}

impl Conditions {
    fn lists(&mut self) -> impl Iterator<Item = &mut Vec<ETag>> {
        [&mut self.if_match, &mut self.if_none_match].into_iter().filter_map(|tags| match tags {
            Some(Tags::OneOf(tags)) => Some(tags),
            _ => None,
        })
    }

    /// An owner has no keys, and can only compare its hidden tag with ones that are hidden alike.
    pub(crate) fn check_comparable(&self, current: ETag) -> Result<(), KeyFault> {
        let Some(key) = current.hidden_by else { return Ok(()) };
        let is_unfit = |tags: &Option<Tags>| matches!(tags, Some(Tags::OneOf(tags)) if !tags.is_empty() && tags.iter().all(|tag| tag.hidden_by != Some(key)));
        if is_unfit(&self.if_match) || is_unfit(&self.if_none_match) {
            Err(KeyFault::HiddenBy(key))
        } else {
            Ok(())
        }
    }

    pub(crate) fn names_tags(&self) -> bool {
        [&self.if_match, &self.if_none_match].iter().any(|tags| matches!(tags, Some(Tags::OneOf(_))))
    }
}

impl Objects {
    /// Makes an object from the map readable, with its true ETag and checksums.
    pub async fn open(&self, object: &mut Object, customer: Option<&Secret>) -> Result<()> {
        self.unlock(object.details.description.encryption.as_deref_mut(), customer).await?;
        Ok(object.reveal_hashes()?)
    }

    /// As [`Self::open`], but for a client's key that is not given, the parts go without their checksums.
    pub async fn open_parts(&self, parts: &mut Parts, given: Option<&KeyChoice>) -> Result<()> {
        let encryption = &mut parts.upload.description.encryption;
        let customer = KeyChoice::for_upload(given, encryption.as_deref())?;
        let is_optional =
            parts.upload.scheme.is_none() && encryption.as_ref().is_some_and(|it| it.is_by_customer());
        if is_optional && customer.is_none() {
            parts.parts.iter_mut().for_each(|part| part.digest = None);
            return Ok(());
        }
        self.unlock(encryption.as_deref_mut(), customer).await?;
        let Some(encryption) = encryption else { return Ok(()) };
        for part in &mut parts.parts {
            part.etag = revealed(part.etag, encryption.cipher()?);
            part.digest
                .iter_mut()
                .try_for_each(|digest| encryption.mask(part.etag, 0, Scope::FullObject, digest))?;
        }
        Ok(())
    }

    /// For the object that an upload has already become. A client's key that is not given hides the checksums.
    pub(crate) async fn open_completed(&self, made: &mut Object, given: Option<&KeyChoice>) -> Result<()> {
        let encryption = made.details.description.encryption.as_deref();
        match KeyChoice::for_upload(given, encryption)? {
            None if encryption.is_some_and(Encryption::is_by_customer) => Ok(made.reveal_hashes()?),
            customer => self.open(made, customer).await,
        }
    }

    /// For a listing, which shows the kinds of checksums but not their values.
    pub(crate) async fn reveal_etags<T>(
        &self,
        items: &mut [T],
        summary_of: fn(&mut T) -> &mut Summary,
    ) -> Result<()> {
        for item in items {
            let summary = summary_of(item);
            if let Some(key) = summary.etag.hidden_by {
                summary.etag = revealed(summary.etag, &*self.ranges.managed_cipher(key).await?);
            }
        }
        Ok(())
    }

    /// Adds each tag as `key` hides it.
    pub(crate) async fn hide_conditions(&self, conditions: &mut Conditions, key: AccountKey) -> Result<()> {
        let cipher = self.ranges.managed_cipher(key).await?;
        for tags in conditions.lists() {
            let plain = tags.iter().filter(|tag| tag.hidden_by.is_none());
            tags.extend(plain.map(|&tag| hidden(tag, key, &cipher)).collect::<Vec<_>>());
        }
        Ok(())
    }
}

impl Object {
    fn reveal_hashes(&mut self) -> Result<(), KeyFault> {
        let Some(encryption) = &self.details.description.encryption else { return Ok(()) };
        encryption.reveal(&mut self.summary, &mut self.details.segments)
    }
}
