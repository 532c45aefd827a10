//! Content-defined chunking with FastCDC.
//!
//! Cut points decide what deduplicates against stored data, so a test pins them.

use fastcdc::v2020::{Normalization, cut_gear, get_gear_with_seed, select_masks};

pub const MIN_CHUNK: usize = 32 << 10;
const NORMAL_CHUNK: usize = 48 << 10;
pub const MAX_CHUNK: usize = 192 << 10;

/// The lengths of the chunks that `bytes` starts with. Unless the stream ends with `bytes`, what follows
/// the last cut is left for the next call, so the cuts do not depend on how the stream arrives.
pub fn cut(bytes: &[u8], ends_stream: bool) -> Vec<usize> {
    let (gear, shifted) = get_gear_with_seed(0);
    cut_by(&gear, &shifted, bytes, ends_stream)
}

/// What the rolling hash adds for each byte, in place of FastCDC's published table.
pub(crate) struct Gear {
    table: [u64; 256],
    shifted: [u64; 256],
}

impl Gear {
    pub fn new(table: [u64; 256]) -> Self {
        Self { table, shifted: table.map(|entry| entry << 1) }
    }

    pub fn cut(&self, bytes: &[u8], ends_stream: bool) -> Vec<usize> {
        cut_by(&self.table, &self.shifted, bytes, ends_stream)
    }
}

fn cut_by(gear: &[u64], shifted: &[u64], mut rest: &[u8], ends_stream: bool) -> Vec<usize> {
    let (hard, easy) = select_masks(NORMAL_CHUNK, Normalization::Level1);
    let mut lengths = Vec::new();
    while !rest.is_empty() {
        let (_, len) = cut_gear(
            rest,
            MIN_CHUNK,
            NORMAL_CHUNK,
            MAX_CHUNK,
            hard,
            easy,
            hard << 1,
            easy << 1,
            gear,
            shifted,
        );
        rest = &rest[len..];
        if ends_stream || len == MAX_CHUNK || !rest.is_empty() {
            lengths.push(len);
        }
    }
    lengths
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bytes that no library's version can change.
    fn noise(len: usize) -> Vec<u8> {
        let step = |x: &u64| Some(x.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
        std::iter::successors(Some(1), step).map(|x| (x >> 56) as u8).take(len).collect()
    }

    #[test]
    fn cut_points_never_change() {
        assert_eq!(cut(&noise(400_000), true), [57997, 67815, 78145, 101666, 57643, 36734]);
    }

    #[test]
    fn cuts_do_not_depend_on_how_the_stream_arrives() {
        let bytes = [noise(2 << 20), vec![0; 1 << 20], noise(99_999)].concat();
        let whole = cut(&bytes, true);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut arrivals: Vec<usize> = (0..40).map(|_| rng.usize(..bytes.len())).collect();
        // Stopping at a cut, or a byte to either side of it, is where an off-by-one would show.
        arrivals.extend([whole[0] - 1, whole[0], whole[0] + 1, whole[0] + 2, bytes.len()]);
        arrivals.sort();
        let mut pieces: Vec<usize> = Vec::new();
        for end in arrivals {
            pieces.extend(cut(&bytes[pieces.iter().sum()..end], end == bytes.len()));
        }
        assert_eq!(pieces, whole);
    }
}
