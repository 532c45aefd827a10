//! A 256-bit key, from which others are derived and under which others are wrapped.

use std::fmt;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::{Deserialize, Serialize};

pub(crate) const TAG_LEN: usize = 16;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub [u8; 32]);

/// A secret that only the key which wrapped it can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wrapped {
    nonce: [u8; NONCE_LEN],
    hidden: [u8; 32],
    tag: [u8; TAG_LEN],
}

/// HMAC-SHA-256 under one key.
pub(crate) struct Prf(hmac::Key);

impl Prf {
    pub fn new(secret: &Secret) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, &secret.0))
    }

    /// A purpose always takes inputs of the same lengths, but for its last.
    pub fn derive(&self, purpose: &str, inputs: &[&[u8]]) -> Secret {
        let mut mac = hmac::Context::with_key(&self.0);
        [purpose.as_bytes(), &[0]].iter().chain(inputs).for_each(|input| mac.update(input));
        Secret(mac.sign().as_ref().try_into().expect("SHA-256 gives 32 bytes"))
    }
}

impl Secret {
    /// A purpose always takes inputs of the same lengths, but for its last.
    pub fn derive(&self, purpose: &str, inputs: &[&[u8]]) -> Self {
        Prf::new(self).derive(purpose, inputs)
    }

    /// A name for it that gives nothing away.
    pub fn id(&self) -> u64 {
        u64::from_be_bytes(self.derive("id", &[]).first())
    }

    pub fn first<const N: usize>(&self) -> [u8; N] {
        std::array::from_fn(|at| self.0[at])
    }

    /// `nonce` must be random.
    pub fn wrap(&self, secret: &Self, nonce: [u8; NONCE_LEN]) -> Wrapped {
        let mut hidden = secret.0;
        let tag = self.derive("wrap", &[]).seal(nonce, &[], &mut hidden);
        Wrapped { nonce, hidden, tag }
    }

    pub fn unwrap(&self, wrapped: &Wrapped) -> Option<Self> {
        let Wrapped { nonce, mut hidden, tag } = *wrapped;
        self.derive("wrap", &[]).open(nonce, &[], &mut hidden, tag).then_some(Self(hidden))
    }

    pub(crate) fn seal(&self, nonce: [u8; NONCE_LEN], bound: &[u8], bytes: &mut [u8]) -> [u8; TAG_LEN] {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.aead().seal_in_place_separate_tag(nonce, Aad::from(bound), bytes);
        tag.expect("a block is far below GCM's limit").as_ref().try_into().expect("the tag has 16 bytes")
    }

    #[must_use]
    pub(crate) fn open(
        &self,
        nonce: [u8; NONCE_LEN],
        bound: &[u8],
        bytes: &mut [u8],
        tag: [u8; TAG_LEN],
    ) -> bool {
        let nonce = Nonce::assume_unique_for_key(nonce);
        self.aead().open_in_place_separate_tag(nonce, Aad::from(bound), tag.into(), bytes, 0..).is_ok()
    }

    fn aead(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.0).expect("the key has 32 bytes"))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_key_that_wrapped_a_secret_unwraps_it() {
        let (key, secret) = (Secret([1; 32]), Secret([2; 32]));
        let wrapped = key.wrap(&secret, [3; 12]);
        assert_ne!(wrapped.hidden, secret.0);
        assert_eq!(key.unwrap(&wrapped), Some(secret.clone()));
        assert_eq!(secret.unwrap(&wrapped), None);
        assert_eq!(key.unwrap(&Wrapped { hidden: [0; 32], ..wrapped }), None);
    }
}
