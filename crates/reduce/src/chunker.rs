//! Content-defined chunking with FastCDC.
//!
//! Cut points decide what deduplicates against stored data, so a test pins them.

use fastcdc::v2020::{FastCDC, Normalization};

pub const MIN_CHUNK: usize = 32 << 10;
const NORMAL_CHUNK: usize = 48 << 10;
pub const MAX_CHUNK: usize = 192 << 10;

/// The lengths of the chunks that `bytes` starts with. Unless the stream ends with `bytes`, what follows
/// the last cut is left for the next call, so the cuts do not depend on how the stream arrives.
pub fn cut(bytes: &[u8], ends_stream: bool) -> Vec<usize> {
    FastCDC::with_level(bytes, MIN_CHUNK, NORMAL_CHUNK, MAX_CHUNK, Normalization::Level1)
        .filter(|chunk| ends_stream || chunk.length == MAX_CHUNK || chunk.offset + chunk.length < bytes.len())
        .map(|chunk| chunk.length)
        .collect()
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
