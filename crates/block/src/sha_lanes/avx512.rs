//! Sixteen messages in the lanes of AVX-512.

#![expect(unsafe_code, reason = "SIMD, tested against sha2")]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Blocks, ROUND_CONSTANTS, State};

const LANES: usize = 16;
// Truth tables for the three-input logic instruction.
const XOR: i32 = 0x96;
const CHOOSE: i32 = 0xca;
const MAJORITY: i32 = 0xe8;

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Kernel(());

impl Kernel {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")).then_some(Self(()))
    }

    /// The lanes must be equally long.
    pub fn compress(self, states: &mut [State; LANES], blocks: [Blocks; LANES]) {
        // SAFETY: `self` exists only where the features were detected.
        unsafe { compress(states, blocks) }
    }
}

fn vector(words: [u32; LANES]) -> __m512i {
    // SAFETY: both are 64 bytes, and any bits are valid in either.
    unsafe { transmute(words) }
}

#[target_feature(enable = "avx512f,avx512bw")]
fn compress(states: &mut [State; LANES], blocks: [Blocks; LANES]) {
    let mut state: [__m512i; 8] = std::array::from_fn(|word| vector(states.map(|state| state[word])));
    let big_endian = _mm512_set4_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    for at in 0..blocks[0].len() {
        let mut words = [big_endian; LANES];
        for (row, lane) in words.iter_mut().zip(&blocks) {
            // Sixteen streams are more than the processor follows by itself.
            _mm_prefetch::<_MM_HINT_T0>(lane.as_ptr().wrapping_add(at + 4).cast());
            // SAFETY: as in `vector`.
            *row = _mm512_shuffle_epi8(unsafe { transmute::<[u8; 64], __m512i>(lane[at]) }, big_endian);
        }
        let mut words = transpose(words);
        let mut working = state;
        sixteen_rounds::<false>(&mut working, &mut words, &ROUND_CONSTANTS.as_chunks().0[0]);
        for constants in &ROUND_CONSTANTS.as_chunks().0[1..] {
            sixteen_rounds::<true>(&mut working, &mut words, constants);
        }
        for (word, worked) in state.iter_mut().zip(working) {
            *word = _mm512_add_epi32(*word, worked);
        }
    }
    for (word, lanes) in state.into_iter().enumerate() {
        // SAFETY: as in `vector`.
        let lanes = unsafe { transmute::<__m512i, [u32; LANES]>(lanes) };
        states.iter_mut().zip(lanes).for_each(|(state, value)| state[word] = value);
    }
}

/// Four perfect shuffles of the rows swap the four bits of a row's number with those of a column's.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn transpose(mut rows: [__m512i; LANES]) -> [__m512i; LANES] {
    let low = vector([0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for _ in 0..4 {
        let before = rows;
        for at in 0..LANES / 2 {
            rows[2 * at] = _mm512_permutex2var_epi32(before[at], low, before[at + LANES / 2]);
            rows[2 * at + 1] = _mm512_permutex2var_epi32(before[at], high, before[at + LANES / 2]);
        }
    }
    rows
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn sixteen_rounds<const EXPAND: bool>(
    working: &mut [__m512i; 8],
    words: &mut [__m512i; 16],
    constants: &[u32; 16],
) {
    use {
        _mm512_add_epi32 as add, _mm512_ror_epi32 as ror, _mm512_srli_epi32 as shr,
        _mm512_ternarylogic_epi32 as logic,
    };
    // Unrolled, so that every index is constant and all 24 vectors stay in registers.
    macro_rules! rounds {
        ($($at:literal)*) => {$({
            if EXPAND {
                let (early, late) = (words[($at + 1) % 16], words[($at + 14) % 16]);
                let early = logic::<XOR>(ror::<7>(early), ror::<18>(early), shr::<3>(early));
                let late = logic::<XOR>(ror::<17>(late), ror::<19>(late), shr::<10>(late));
                words[$at] = add(add(words[$at], words[($at + 9) % 16]), add(early, late));
            }
            let [a, b, c, d, e, f, g, h] = *working;
            let input = add(h, add(words[$at], _mm512_set1_epi32(constants[$at].cast_signed())));
            let first = add(add(input, logic::<CHOOSE>(e, f, g)), logic::<XOR>(ror::<6>(e), ror::<11>(e), ror::<25>(e)));
            let second = add(logic::<MAJORITY>(a, b, c), logic::<XOR>(ror::<2>(a), ror::<13>(a), ror::<22>(a)));
            *working = [add(first, second), a, b, c, add(d, first), e, f, g];
        })*};
    }
    rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}
