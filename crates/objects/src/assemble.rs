//! Checking a client's list of parts against the stored ones, and working out the object that they make.

use onefold_block::Content;
use serde::{Deserialize, Serialize};

use crate::{
    Checksum, Conditions, Digest, ETag, KeyChoice, PartNumber, Parts, Refusal, Scheme, Scope, Segment,
};

const MIN_PART_SIZE: u64 = 5 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ChosenPart {
    pub number: PartNumber,
    pub etag: ETag,
    pub digest: Option<Digest>,
}

/// A request to complete an upload. Each optional field is checked if it is given.
#[derive(Clone, Debug, Default)]
pub struct Completion {
    pub parts: Vec<ChosenPart>,
    pub size: Option<u64>,
    pub digest: Option<Digest>,
    pub scope: Option<Scope>,
    pub conditions: Conditions,
    pub key: Option<KeyChoice>,
}

pub(crate) struct Assembly {
    pub size: u64,
    pub checksum: Option<Checksum>,
    pub segments: Vec<Segment>,
    pub pieces: Vec<(Content, u64)>,
}

/// Where in `stored` the chosen part is.
pub(crate) fn find_part(stored: &Parts, chosen: &ChosenPart) -> Result<usize, Refusal> {
    let at = stored.parts.binary_search_by_key(&chosen.number, |part| part.number).ok();
    at.filter(|&at| {
        let part = &stored.parts[at];
        part.etag == chosen.etag && chosen.digest.is_none_or(|digest| part.digest == Some(digest))
    })
    .ok_or(Refusal::WrongPart(chosen.number))
}

impl Completion {
    pub(crate) fn etag(&self) -> ETag {
        ETag::of_parts(self.parts.iter().map(|part| part.etag))
    }

    pub(crate) fn assemble(&self, stored: &Parts) -> Result<Assembly, Refusal> {
        if !self.parts.is_sorted_by(|a, b| a.number < b.number) {
            return Err(Refusal::PartOrder);
        }
        let has_digests = self.digest.is_some() || self.parts.iter().any(|part| part.digest.is_some());
        if let Some(encryption) = stored.upload.description.encryption.as_ref().filter(|_| has_digests) {
            encryption.cipher()?;
        }
        let places: Vec<_> =
            self.parts.iter().map(|part| find_part(stored, part)).collect::<Result<_, _>>()?;
        let parts = || places.iter().map(|&at| &stored.parts[at]);
        if let Some(part) =
            parts().take(places.len().saturating_sub(1)).find(|part| part.size < MIN_PART_SIZE)
        {
            return Err(Refusal::PartTooSmall(part.number));
        }
        let size = parts().map(|part| part.size).sum();
        if self.size.is_some_and(|expected| expected != size) {
            return Err(Refusal::WrongSize);
        }

        let combine = |scheme: Scheme| scheme.combine(parts().map(|part| (part.digest, part.size)));
        let scheme = self.scheme(stored.upload.scheme)?;
        let checksum = scheme.map(|scheme| combine(scheme).ok_or(Refusal::WrongScheme)).transpose()?;
        if self.digest.is_some() && self.digest != checksum.map(|checksum| checksum.digest) {
            return Err(Refusal::WrongChecksum);
        }

        let segments = parts().map(|part| Segment { size: part.size, digest: checksum.and(part.digest) });
        let pieces = places.iter().map(|&at| (stored.contents[at].clone(), stored.parts[at].size));
        Ok(Assembly { size, checksum, segments: segments.collect(), pieces: pieces.collect() })
    }

    /// The upload's scheme. An upload created without one takes that of the checksum given now.
    fn scheme(&self, created_with: Option<Scheme>) -> Result<Option<Scheme>, Refusal> {
        let algorithm = self.digest.map(|digest| digest.algorithm());
        let Some(scheme) = created_with else {
            let scheme = |algorithm| Scheme::new(algorithm, self.scope).ok_or(Refusal::WrongScheme);
            return algorithm.map(scheme).transpose();
        };
        if algorithm.is_some_and(|algorithm| algorithm != scheme.algorithm)
            || self.scope.is_some_and(|scope| scope != scheme.scope)
        {
            return Err(Refusal::WrongScheme);
        }
        match self.parts.iter().find(|part| part.digest.is_none()) {
            Some(part) if scheme.scope == Scope::Composite => Err(Refusal::PartChecksumMissing(part.number)),
            _ => Ok(Some(scheme)),
        }
    }
}
