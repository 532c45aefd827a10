//! SHA-256 of many messages at once.
//!
//! The SHA instructions wait on their own latency, so two messages side by side take little longer than one.
//! Sixteen in the lanes of AVX-512 are faster still. Padding, stragglers and other processors are left to `sha2`.

#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod pairs;

use sha2::block_api::compress256;

type State = [u32; 8];
type Blocks<'a> = &'a [[u8; 64]];
/// A head, and the body that follows it.
type Message<'a> = ([u8; 64], &'a [u8]);

pub(crate) fn digests(messages: &[Message]) -> Vec<[u8; 32]> {
    let start = |(head, _): &Message| {
        let mut state = START;
        compress256(&mut state, &[*head]);
        state
    };
    let mut states: Vec<State> = messages.iter().map(start).collect();
    let mut bodies: Vec<Blocks> = messages.iter().map(|(_, body)| body.as_chunks().0).collect();
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = avx512::Kernel::detect() {
        compress_side_by_side(&mut states, &mut bodies, 7, |states, blocks| kernel.compress(states, blocks));
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = pairs::Kernel::detect() {
        compress_side_by_side(&mut states, &mut bodies, 2, |states, blocks| kernel.compress(states, blocks));
    }
    let finish = |((mut state, rest), (_, body)): ((State, Blocks), &Message)| {
        compress256(&mut state, rest);
        let tail = body.as_chunks::<64>().1;
        let mut padded = [0; 128];
        padded[..tail.len()].copy_from_slice(tail);
        padded[tail.len()] = 0x80;
        let end = (tail.len() + 9).next_multiple_of(64);
        padded[end - 8..end].copy_from_slice(&((64 + body.len() as u64) * 8).to_be_bytes());
        compress256(&mut state, padded[..end].as_chunks().0);
        std::array::from_fn(|at| state[at / 4].to_be_bytes()[at % 4])
    };
    states.into_iter().zip(bodies).zip(messages).map(finish).collect()
}

/// Consumes `bodies` while `fewest` of them last to fill lanes. The longest start first, so that they end
/// together.
#[cfg(target_arch = "x86_64")]
fn compress_side_by_side<const LANES: usize>(
    states: &mut [State],
    bodies: &mut [Blocks],
    fewest: usize,
    kernel: impl Fn(&mut [State; LANES], [Blocks; LANES]),
) {
    let mut queue: Vec<usize> = (0..bodies.len()).collect();
    queue.sort_by_key(|&at| std::cmp::Reverse(bodies[at].len()));
    loop {
        queue.retain(|&at| !bodies[at].is_empty());
        let active = &queue[..queue.len().min(LANES)];
        let shortest = active.iter().map(|&at| bodies[at].len()).min();
        let Some(count) = shortest.filter(|_| active.len() >= fewest) else { return };
        let message = |lane: usize| active[lane % active.len()];
        let mut lanes = std::array::from_fn(|lane| states[message(lane)]);
        kernel(&mut lanes, std::array::from_fn(|lane| &bodies[message(lane)][..count]));
        for (&at, state) in active.iter().zip(lanes) {
            (states[at], bodies[at]) = (state, &bodies[at][count..]);
        }
    }
}

/// FIPS 180-4 takes its constants from the roots of these.
const PRIMES: [u128; 64] = {
    let (mut primes, mut found, mut candidate) = ([0; 64], 0, 2);
    while found < primes.len() {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            primes[found] = candidate;
            found += 1;
        }
        candidate += 1;
    }
    primes
};

/// The first 32 bits of the fraction of a root.
const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
    let (mut fractions, mut at) = ([0; N], 0);
    while at < N {
        let (mut root, mut bit) = (0u128, 1 << 36);
        while bit > 0 {
            if (root | bit).pow(degree) <= PRIMES[at] << (32 * degree) {
                root |= bit;
            }
            bit >>= 1;
        }
        fractions[at] = root as u32;
        at += 1;
    }
    fractions
}

const START: State = root_fractions(2);

#[cfg(target_arch = "x86_64")]
const ROUND_CONSTANTS: [u32; 64] = root_fractions(3);

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::Message;

    #[test]
    fn any_mix_of_messages_hashes_as_the_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; 20_000];
        rng.fill(&mut bytes);
        for count in 0..60 {
            let mut message =
                |_| ([rng.u8(..); 64], &bytes[rng.usize(..999)..][..rng.usize(..[200, 19_000][count % 2])]);
            let messages: Vec<_> = (0..count).map(&mut message).collect();
            let digest =
                |(head, body): &Message| Sha256::new_with_prefix(head).chain_update(body).finalize().into();
            assert_eq!(super::digests(&messages), messages.iter().map(digest).collect::<Vec<[u8; 32]>>());
        }
    }
}
