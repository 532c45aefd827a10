//! The keys of an encrypted dedup domain: for its fingerprints, its cut points, its chunks and its hashes.
//!
//! A sealed body is the packed bytes under AES-256-GCM, then the nonce and the tag. Each fingerprint has a key
//! of its own, so no key seals more than the few copies of one chunk. Those may have been packed differently,
//! and so each gets a random nonce.

use std::sync::OnceLock;

use aes::Aes256;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use bytes::Bytes;
use onefold_block::{Block, Buffer, CodecId, Domain, DomainId, Error, Kind, Result, edit_in_place};
use ring::aead::NONCE_LEN;

use crate::chunker::Gear;
use crate::secret::{Prf, TAG_LEN};
use crate::{Plain, Secret};

/// The bit of a codec's id that marks a sealed body.
const SEALED: u8 = 0x80;
pub(crate) const SEAL_LEN: usize = NONCE_LEN + TAG_LEN;
/// Less than this may be kept for long, in a log, and so takes no more memory than its length.
const BUFFER_FROM: usize = 64 << 10;

pub struct Cipher {
    pub domain: Domain,
    keys: Prf,
    gear: OnceLock<Box<Gear>>,
    md5s: OnceLock<Box<Aes256>>,
}

pub fn is_sealed(block: &Block) -> bool {
    block.codec.0 & SEALED != 0
}

impl Cipher {
    pub fn new(secret: &Secret) -> Self {
        let keys = Prf::new(secret);
        // Zero is the system's domain.
        let id = DomainId(u64::from_be_bytes(keys.derive("domain", &[]).first()).max(1));
        let domain = Domain { id, key: keys.derive("fingerprints", &[]).0 };
        Self { domain, keys, gear: OnceLock::new(), md5s: OnceLock::new() }
    }

    /// As [`crate::cut`], at places that the key decides, so that chunks' lengths do not name a known file.
    pub fn cut(&self, bytes: &[u8], ends_stream: bool) -> Vec<usize> {
        let entry = |at: usize| u64::from_be_bytes(self.keys.derive("gear", &[&[at as u8]]).first());
        self.gear.get_or_init(|| Box::new(Gear::new(std::array::from_fn(entry)))).cut(bytes, ends_stream)
    }

    /// Packs and seals chunks. `nonce` must be random.
    ///
    /// Each is moved once, and sealed while it is in the cache. A compressed one would be moved anyway. Another
    /// cannot be sealed where it lies, since its upload's MD5 may not have read it yet.
    pub fn seal(&self, chunks: Vec<Plain>, nonce: [u8; NONCE_LEN]) -> Vec<Block> {
        let mut blocks: Vec<Block> = chunks.into_iter().map(Plain::pack_loosely).collect();
        let len = blocks.iter().map(|block| block.body.len() + SEAL_LEN).sum();
        let mut sealed = if len < BUFFER_FROM {
            let mut room = vec![0; len];
            self.seal_into(&blocks, nonce, &mut room);
            Bytes::from(room)
        } else {
            let mut room = Buffer::new(len);
            self.seal_into(&blocks, nonce, &mut room);
            room.freeze()
        };
        for block in &mut blocks {
            block.body = sealed.split_to(block.body.len() + SEAL_LEN);
            block.codec.0 |= SEALED;
        }
        blocks
    }

    fn seal_into(&self, blocks: &[Block], first: [u8; NONCE_LEN], mut room: &mut [u8]) {
        for (block, number) in blocks.iter().zip(0u32..) {
            let mut nonce = first;
            nonce.iter_mut().zip(number.to_le_bytes()).for_each(|(byte, count)| *byte ^= count);
            let (body, seal);
            (body, room) = room.split_at_mut(block.body.len());
            (seal, room) = room.split_at_mut(SEAL_LEN);
            body.copy_from_slice(&block.body);
            seal[..NONCE_LEN].copy_from_slice(&nonce);
            seal[NONCE_LEN..].copy_from_slice(&self.key_of(block).seal(nonce, &bound(block), body));
        }
    }

    /// Opens the chunks among `blocks` where they lie, which leaves them packed. Each must be sealed.
    pub fn open(&self, blocks: &mut [Block]) -> Result<()> {
        let mut chunks: Vec<&mut Block> = blocks.iter_mut().filter(|it| it.kind == Kind::Data).collect();
        let bodies = chunks.iter_mut().map(|chunk| std::mem::take(&mut chunk.body)).collect();
        let mut forged = None;
        let bodies = edit_in_place(bodies, |at, body| {
            if !is_sealed(chunks[at]) || self.open_body(chunks[at], body).is_none() {
                forged = Some(chunks[at].fingerprint);
            }
        });
        if let Some(fingerprint) = forged {
            return Err(Error::Damaged(format!("block {fingerprint:?} is not what its key sealed")));
        }
        for (chunk, body) in chunks.into_iter().zip(bodies) {
            chunk.body = body.slice(..body.len() - SEAL_LEN);
            chunk.codec = CodecId(chunk.codec.0 & !SEALED);
        }
        Ok(())
    }

    fn open_body(&self, block: &Block, body: &mut [u8]) -> Option<()> {
        let (rest, tag) = body.split_last_chunk_mut()?;
        let (bytes, nonce) = rest.split_last_chunk_mut()?;
        self.key_of(block).open(*nonce, &bound(block), bytes, *tag).then_some(())
    }

    fn key_of(&self, block: &Block) -> Secret {
        self.keys.derive("block", &[&block.fingerprint.0])
    }

    /// A permutation, so that equal MD5s can be told without the key.
    pub fn hide_md5(&self, md5: [u8; 16]) -> [u8; 16] {
        let mut block = md5.into();
        self.md5s().encrypt_block(&mut block);
        block.into()
    }

    pub fn reveal_md5(&self, hidden: [u8; 16]) -> [u8; 16] {
        let mut block = hidden.into();
        self.md5s().decrypt_block(&mut block);
        block.into()
    }

    fn md5s(&self) -> &Aes256 {
        self.md5s.get_or_init(|| Box::new(Aes256::new(&self.keys.derive("md5", &[]).0.into())))
    }

    /// Hides a digest of up to 32 bytes, or reveals it again. One `subject` must always have the same digest.
    pub fn mask(&self, subject: &[u8], digest: &mut [u8]) {
        digest.iter_mut().zip(self.keys.derive("mask", &[subject]).0).for_each(|(byte, pad)| *byte ^= pad);
    }
}

/// What says how the body is to be read.
fn bound(block: &Block) -> [u8; 5] {
    let [a, b, c, d] = block.plain_len.to_be_bytes();
    [block.codec.0 & !SEALED, a, b, c, d]
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::{check, unpack};

    fn seal(cipher: &Cipher, chunks: &[Bytes], nonce: [u8; 12]) -> Vec<Block> {
        cipher.seal(Plain::of_chunks(&cipher.domain, chunks.to_vec()), nonce)
    }

    fn open(cipher: &Cipher, mut blocks: Vec<Block>) -> Result<Vec<Bytes>> {
        cipher.open(&mut blocks)?;
        blocks.iter().map(unpack).collect()
    }

    fn noise(seed: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    }

    /// Some shrink, and some repeat.
    fn chunks() -> impl Strategy<Value = Vec<Bytes>> {
        let chunk = |(seed, len, shrinks): (u64, usize, bool)| {
            if shrinks { noise(seed, 16).repeat(len.div_ceil(16)).into() } else { noise(seed, len).into() }
        };
        vec((0..2u64, prop_oneof![1..100usize, Just(40_000)], any::<bool>()).prop_map(chunk), 1..6)
    }

    proptest! {
        #[test]
        fn sealed_chunks_open_under_their_key_alone(chunks in chunks(), key: [u8; 32], nonce: [u8; 12]) {
            let cipher = Cipher::new(&Secret(key));
            let blocks = seal(&cipher, &chunks, nonce);
            prop_assert!(blocks.iter().all(|block| check(block).is_ok() && unpack(block).is_err()));
            prop_assert!(open(&Cipher::new(&Secret(key.map(|byte| !byte))), blocks.clone()).is_err());
            let twice = [&blocks[..], &blocks[..]].concat();
            drop(blocks);
            prop_assert_eq!(open(&cipher, twice).unwrap(), [&chunks[..], &chunks[..]].concat());
        }

        #[test]
        fn any_change_to_a_sealed_block_is_noticed(chunks in chunks(), field in 0..6, at: usize, bit in 0..8u8) {
            let cipher = Cipher::new(&Secret([1; 32]));
            let mut block = seal(&cipher, &chunks, [2; 12]).remove(0);
            let (mut body, flip): (_, u8) = (block.body.to_vec(), 1 << bit);
            match field {
                0 => body[at % block.body.len()] ^= flip,
                1 => body.truncate(at % block.body.len()),
                2 => block.fingerprint.0[at % 32] ^= flip,
                3 => block.plain_len ^= u32::from(flip),
                4 => block.codec.0 ^= flip,
                _ => (block.codec, body) = (CodecId(0), chunks[0].to_vec()),
            }
            let opened = cipher.open(&mut [Block { body: body.into(), ..block }]);
            prop_assert!(opened.is_err());
        }

        #[test]
        fn hidden_hashes_come_back(key: [u8; 32], md5: [u8; 16], digest: [u8; 32]) {
            let (cipher, mut masked) = (Cipher::new(&Secret(key)), digest);
            prop_assert_ne!(cipher.hide_md5(md5), md5);
            prop_assert_eq!(cipher.reveal_md5(cipher.hide_md5(md5)), md5);
            cipher.mask(&md5, &mut masked);
            prop_assert_ne!(masked, digest);
            cipher.mask(&md5, &mut masked);
            prop_assert_eq!(masked, digest);
        }
    }

    #[test]
    fn no_two_sealings_share_a_key_stream() {
        let cipher = Cipher::new(&Secret([1; 32]));
        let chunks = [1, 1, 2].map(|seed| Bytes::from(noise(seed, 4096)));
        let blocks = [seal(&cipher, &chunks, [0; 12]), seal(&cipher, &chunks[2..], [0; 12])].concat();
        let blocks = [blocks, seal(&cipher, &chunks[..1], [9; 12])].concat();
        let stream = |(block, chunk): (&Block, usize)| -> Vec<u8> {
            block.body.iter().zip(&chunks[chunk]).map(|(sealed, plain)| sealed ^ plain).collect()
        };
        let streams: std::collections::BTreeSet<_> = blocks.iter().zip([0, 1, 2, 2, 0]).map(stream).collect();
        assert_eq!(streams.len(), 5);
    }

    #[test]
    fn cut_points_follow_the_key() {
        let bytes = noise(1, 1 << 20);
        let cuts = |key| Cipher::new(&Secret([key; 32])).cut(&bytes, true);
        assert_eq!(cuts(1), cuts(1));
        assert!(cuts(1) != cuts(2) && cuts(1) != crate::cut(&bytes, true));
        assert!((8..25).contains(&cuts(1).len()));
    }

    /// The expected bytes were worked out with Python's `hmac` and `cryptography`.
    #[test]
    fn what_is_stored_never_changes() {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let cipher = Cipher::new(&Secret([1; 32]));
        let block = seal(&cipher, &["chunk".into()], [2; 12]).remove(0);
        assert_eq!(hex(&block.body), "9170329f2b020202020202020202020202dd07ddcfa260b6585aa8cf0805c92e6c");
        assert_eq!(hex(&cipher.hide_md5([3; 16])), "bbfbebd4a7d79c8b3574022a16ce8889");
    }
}
