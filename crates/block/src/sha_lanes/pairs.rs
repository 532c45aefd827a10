//! Two messages interleaved on the SHA instructions.

#![expect(unsafe_code, reason = "SIMD, tested against sha2")]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Blocks, ROUND_CONSTANTS, State};

/// The instructions keep the state's words in this order, in two vectors.
const ORDER: [usize; 8] = [5, 4, 1, 0, 7, 6, 3, 2];

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Kernel(());

impl Kernel {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1")).then_some(Self(()))
    }

    /// The lanes must be equally long.
    pub fn compress(self, states: &mut [State; 2], blocks: [Blocks; 2]) {
        // SAFETY: `self` exists only where the features were detected.
        unsafe { compress(states, blocks) }
    }
}

#[target_feature(enable = "sha,sse4.1")]
fn compress(states: &mut [State; 2], [left, right]: [Blocks; 2]) {
    // SAFETY: each pair of types has one size, and any bits are valid in all of them.
    let (mut state, constants) = unsafe {
        let ordered = states.map(|state| ORDER.map(|word| state[word]));
        (
            transmute::<[State; 2], [[__m128i; 2]; 2]>(ordered),
            transmute::<[u32; 64], [__m128i; 16]>(ROUND_CONSTANTS),
        )
    };
    let big_endian = _mm_set_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    for (left, right) in left.iter().zip(right) {
        // SAFETY: as above.
        let mut words = unsafe { transmute::<[[u8; 64]; 2], [[__m128i; 4]; 2]>([*left, *right]) };
        let before = state;
        macro_rules! four_rounds {
            ($at:literal, $lane:literal) => {{
                let (words, [abef, cdgh]) = (&mut words[$lane], &mut state[$lane]);
                words[$at % 4] = if $at < 4 {
                    _mm_shuffle_epi8(words[$at % 4], big_endian)
                } else {
                    let early = _mm_sha256msg1_epu32(words[$at % 4], words[($at + 1) % 4]);
                    let middle = _mm_alignr_epi8::<4>(words[($at + 3) % 4], words[($at + 2) % 4]);
                    _mm_sha256msg2_epu32(_mm_add_epi32(early, middle), words[($at + 3) % 4])
                };
                let input = _mm_add_epi32(words[$at % 4], constants[$at]);
                *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, input);
                *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32::<0x0e>(input));
            }};
        }
        // Unrolled, so that every index is constant and the vectors stay in registers.
        macro_rules! rounds {
            ($($at:literal)*) => {$(four_rounds!($at, 0); four_rounds!($at, 1);)*};
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        for (half, before) in state.as_flattened_mut().iter_mut().zip(before.as_flattened()) {
            *half = _mm_add_epi32(*half, *before);
        }
    }
    // SAFETY: as above.
    for (state, ordered) in
        states.iter_mut().zip(unsafe { transmute::<[[__m128i; 2]; 2], [State; 2]>(state) })
    {
        ORDER.into_iter().zip(ordered).for_each(|(word, value)| state[word] = value);
    }
}
