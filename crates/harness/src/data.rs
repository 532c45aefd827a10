//! Seeded test data.

use bytes::Bytes;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Incompressible bytes, the same for the same seed.
pub fn random_bytes(seed: u64, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}
