//! A block before and after compression.

use std::cell::RefCell;
use std::sync::OnceLock;

use bytes::Bytes;
use onefold_block::{Address, Block, CodecId, Domain, DomainId, Error, Fingerprint, Kind, Result};
use zstd::bulk::{Compressor, Decompressor};

use crate::cipher::{SEAL_LEN, is_sealed};

const RAW: CodecId = CodecId(0);
const ZSTD: CodecId = CodecId(1);
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    static PACKER: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(ZSTD_LEVEL).expect("the level is valid"));
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A block that is fingerprinted and not yet compressed: enough to ask whether it is new.
pub struct Plain {
    domain: DomainId,
    kind: Kind,
    children: Vec<Address>,
    /// Judged only when asked, which a duplicate never is.
    may_shrink: OnceLock<bool>,
    pub fingerprint: Fingerprint,
    pub bytes: Bytes,
}

impl Plain {
    pub fn new(domain: &Domain, kind: Kind, children: Vec<Address>, bytes: Bytes) -> Self {
        Self::with(domain.fingerprint(kind, &children, &bytes), domain, kind, children, bytes)
    }

    pub fn of_chunks(domain: &Domain, chunks: Vec<Bytes>) -> Vec<Self> {
        let plain = |(fingerprint, chunk)| Self::with(fingerprint, domain, Kind::Data, Vec::new(), chunk);
        domain.fingerprint_chunks(&chunks).into_iter().zip(chunks).map(plain).collect()
    }

    fn with(
        fingerprint: Fingerprint,
        domain: &Domain,
        kind: Kind,
        children: Vec<Address>,
        bytes: Bytes,
    ) -> Self {
        Self { domain: domain.id, kind, children, may_shrink: OnceLock::new(), fingerprint, bytes }
    }

    /// If not, packing it costs nothing.
    pub fn may_shrink(&self) -> bool {
        *self.may_shrink.get_or_init(|| !looks_random(&self.bytes))
    }

    /// Compresses the block if that saves enough to pay for unpacking it on every read.
    pub fn pack(self) -> Block {
        let block = self.pack_loosely();
        if block.codec == RAW { block } else { Block { body: Bytes::copy_from_slice(&block.body), ..block } }
    }

    /// A compressed body is left in the compressor's buffer, which is as long as the input.
    pub(crate) fn pack_loosely(self) -> Block {
        let len = self.bytes.len();
        let packed = self
            .may_shrink()
            .then(|| PACKER.with_borrow_mut(|packer| packer.compress(&self.bytes)).ok())
            .flatten()
            .filter(|packed| packed.len() < len - len / 32);
        let (codec, body) = match packed {
            Some(packed) => (ZSTD, packed.into()),
            None => (RAW, self.bytes),
        };
        let Self { domain, kind, children, fingerprint, .. } = self;
        Block { domain, kind, fingerprint, children, codec, plain_len: len as u32, body }
    }
}

/// Whether the block can be read, as far as that can be told without a key.
pub fn check(block: &Block) -> Result<()> {
    match is_sealed(block) {
        true if (SEAL_LEN..=SEAL_LEN + block.plain_len as usize).contains(&block.body.len()) => Ok(()),
        _ => unpack(block).map(drop),
    }
}

/// The block's plain bytes.
pub fn unpack(block: &Block) -> Result<Bytes> {
    let len = block.plain_len as usize;
    let damaged = |why: String| Error::Damaged(format!("block {:?} {why}", block.fingerprint));
    let plain = match block.codec {
        RAW => block.body.clone(),
        ZSTD => UNPACKER
            .with_borrow_mut(|unpacker| unpacker.decompress(&block.body, len))
            .map_err(|error| damaged(format!("does not unpack: {error}")))?
            .into(),
        _ if is_sealed(block) => return Err(damaged("is sealed, and was not opened".into())),
        CodecId(id) => return Err(damaged(format!("has codec {id}, which this build lacks"))),
    };
    if plain.len() == len { Ok(plain) } else { Err(damaged(format!("has {} bytes, not {len}", plain.len()))) }
}

/// Whether samples from all over `bytes` have the flat histogram of compressed or encrypted data.
fn looks_random(bytes: &[u8]) -> bool {
    const SAMPLES: usize = 32;
    const SAMPLE: usize = 64;
    const TOTAL: usize = SAMPLES * SAMPLE;
    if bytes.len() < TOTAL {
        return false;
    }
    let mut counts = [0u32; 256];
    for part in bytes.chunks_exact(bytes.len() / SAMPLES).take(SAMPLES) {
        part[..SAMPLE].iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    }
    // Chi-squared against the uniform distribution. Random bytes give 255, give or take 23.
    let chi_squared = counts.iter().map(|&n| (n * n) as usize).sum::<usize>() * 256 / TOTAL - TOTAL;
    (160..350).contains(&chi_squared)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(bytes: &[u8]) -> Block {
        let block = Plain::new(&Domain::SYSTEM, Kind::Data, vec![], Bytes::copy_from_slice(bytes)).pack();
        assert_eq!(unpack(&block).unwrap(), bytes);
        block
    }

    #[test]
    fn what_can_shrink_is_compressed_and_noise_is_not() {
        let mut noise = vec![0; 64 << 10];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        assert!(looks_random(&noise));
        assert_eq!(pack(&noise).codec, RAW);
        assert_eq!(pack(b"").codec, RAW);

        let counting: Vec<u8> = (0..=255).cycle().take(65_536 + 64 * 32).collect();
        assert!(pack(&counting).body.len() < 1000);
        noise[50_000..].fill(b'a');
        assert!(pack(&noise).body.len() < 51_000);
    }

    #[test]
    fn a_body_that_does_not_match_its_block_is_an_error() {
        let block = pack(&[7; 10_000]);
        assert!(unpack(&Block { plain_len: 10_001, ..block.clone() }).is_err());
        assert!(unpack(&Block { body: block.body.slice(1..), ..block.clone() }).is_err());
        assert!(unpack(&Block { codec: CodecId(100), ..block }).is_err());
    }
}
