//! Reed-Solomon coding of a run. Data fragments are contiguous slices of the body.

use std::sync::OnceLock;

use bytes::Bytes;
use onefold_block::{ALIGN, Buffer, Error, Result};
use onefold_derrick::{COMPONENTS, Class, Plan};
use onefold_disk::{PAGE, Payload, Shape, checksum};
use reed_solomon_erasure::galois_8::{ReedSolomon, mul_slice, mul_slice_xor};

/// Longer fragments are padded so that the disk can write them from where they lie.
const ALIGNED_FROM: usize = 128 << 10;

/// A run's body in pieces. The last is its manifest.
#[derive(Clone)]
pub struct Body {
    pub class: Class,
    pub pieces: Vec<Bytes>,
}

fn code(shape: &Shape) -> Result<&'static ReedSolomon> {
    static CODES: [OnceLock<Option<ReedSolomon>>; COMPONENTS * COMPONENTS] = [const { OnceLock::new() }; _];
    let (data, parity) = (usize::from(shape.data), usize::from(shape.parity));
    let slot = CODES.get(data * COMPONENTS + parity).filter(|_| data + parity <= COMPONENTS);
    slot.and_then(|slot| slot.get_or_init(|| ReedSolomon::new(data, parity).ok()).as_ref())
        .ok_or_else(|| Error::Damaged(format!("{data}+{parity} is not an erasure code")))
}

/// The same body and counts always give the same fragments, so repair can add to a generation.
pub fn encode(body: &Body, plan: &Plan) -> Result<(Shape, Vec<Payload>)> {
    let body_len: usize = body.pieces.iter().map(Bytes::len).sum();
    let least = body_len.div_ceil(plan.data);
    let len = if least >= ALIGNED_FROM { least.next_multiple_of(ALIGN) } else { least };
    let manifest = body.pieces.last().map_or(&[][..], |manifest| manifest);
    let mut shape = Shape {
        class: body.class,
        data: plan.data as u8,
        parity: (plan.homes.len() - plan.data) as u8,
        fragment_len: len as u32,
        body_len: body_len as u32,
        manifest_len: manifest.len() as u32,
        manifest_checksum: checksum(manifest),
        digests: [0; _],
    };

    let mut fragments: Vec<_> = (0..shape.fragments()).map(|_| Buffer::new(len)).collect();
    let mut sources: Vec<_> = (0..plan.data).map(|index| Source::at(&body.pieces, index * len)).collect();
    let mut columns: Vec<_> = fragments.iter_mut().map(|fragment| fragment.chunks_mut(PAGE)).collect();
    let mut checksums = vec![Vec::new(); shape.fragments()];
    // A page of each fragment at a time, so that copying, coding and summing all work in the cache.
    while let Some(mut pages) = columns.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>() {
        sources.iter_mut().zip(&mut pages).for_each(|(source, page)| source.fill(page));
        if shape.parity > 0 {
            code(&shape)?.encode(&mut pages).expect("the pages are as many and as long as the code asks");
        }
        checksums.iter_mut().zip(&pages).for_each(|(sums, page)| sums.push(checksum(page)));
    }
    let payload = |(fragment, checksums): (Buffer, _)| Payload { bytes: fragment.freeze(), checksums };
    let payloads: Vec<_> = fragments.into_iter().zip(checksums).map(payload).collect();
    shape.digests.iter_mut().zip(&payloads).for_each(|(digest, payload)| *digest = payload.digest());
    Ok((shape, payloads))
}

/// Reads through a body's pieces, and then zeros.
struct Source<'a> {
    pieces: &'a [Bytes],
    offset: usize,
}

impl<'a> Source<'a> {
    fn at(pieces: &'a [Bytes], offset: usize) -> Self {
        Self { pieces, offset }
    }

    fn fill(&mut self, mut target: &mut [u8]) {
        while let Some((piece, rest)) = self.pieces.split_first().filter(|_| !target.is_empty()) {
            if self.offset >= piece.len() {
                (self.pieces, self.offset) = (rest, self.offset - piece.len());
                continue;
            }
            let (now, later) = target.split_at_mut(target.len().min(piece.len() - self.offset));
            now.copy_from_slice(&piece[self.offset..][..now.len()]);
            self.offset += now.len();
            target = later;
        }
        target.fill(0);
    }
}

/// A range of fragment `wanted`, from the same range of as many other fragments as the code has data.
pub fn decode(shape: &Shape, wanted: u8, others: &[(u8, Bytes)]) -> Result<Bytes> {
    decode_pages(shape, wanted, others, |_| ())
}

/// The same for whole fragments. Each page is summed while it is in the cache.
pub fn rebuild(shape: &Shape, wanted: u8, others: &[(u8, Bytes)]) -> Result<Payload> {
    let mut checksums = Vec::new();
    let bytes = decode_pages(shape, wanted, others, |page| checksums.push(checksum(page)))?;
    Ok(Payload { bytes, checksums })
}

fn decode_pages(
    shape: &Shape,
    wanted: u8,
    others: &[(u8, Bytes)],
    mut take: impl FnMut(&[u8]),
) -> Result<Bytes> {
    // The code is linear, so decoding unit vectors gives the weight of each of the others.
    let mut weights = vec![None; shape.fragments()];
    for (at, (index, _)) in others.iter().enumerate() {
        weights[usize::from(*index)] =
            Some((0..others.len()).map(|other| u8::from(other == at)).collect::<Vec<_>>());
    }
    code(shape)?
        .reconstruct(&mut weights)
        .map_err(|error| Error::Damaged(format!("decoding failed: {error}")))?;
    let weights = weights.swap_remove(wanted.into()).unwrap_or_default();

    let mut decoded = Buffer::new(others.first().map_or(0, |(_, bytes)| bytes.len()));
    for (start, page) in (0..).step_by(PAGE).zip(decoded.chunks_mut(PAGE)) {
        for (at, (&weight, (_, bytes))) in weights.iter().zip(others).enumerate() {
            let multiply = if at == 0 { mul_slice } else { mul_slice_xor };
            multiply(weight, &bytes[start..][..page.len()], page);
        }
        take(page);
    }
    Ok(decoded.freeze())
}

#[cfg(test)]
mod tests {
    use onefold_block::{DiskId, NodeId};
    use onefold_derrick::Home;

    use super::*;

    fn coded(pieces: Vec<Bytes>, data: usize, parity: usize) -> (Shape, Vec<Payload>) {
        let homes = vec![Home { node: NodeId(0), disk: DiskId(0) }; data + parity];
        encode(&Body { class: Class::Data, pieces }, &Plan { homes, data }).unwrap()
    }

    #[test]
    fn any_fragment_decodes_from_any_enough_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let (data, parity, longest) = (rng.usize(1..=8), rng.usize(1..=4), [10, 300_000][rng.usize(..2)]);
            let mut noise = |_| {
                let mut bytes = vec![0; rng.usize(1..longest)];
                rng.fill(&mut bytes);
                Bytes::from(bytes)
            };
            let pieces: Vec<Bytes> = (0..5).map(&mut noise).collect();
            let (shape, payloads) = coded(pieces.clone(), data, parity);
            let fragments: Vec<Bytes> = payloads.into_iter().map(|payload| payload.bytes).collect();
            assert!(fragments[..data].concat()[..shape.body_len as usize] == pieces.concat());

            let wanted = rng.u8(..shape.data + shape.parity);
            let mut others: Vec<_> =
                (0..).zip(fragments.clone()).filter(|(index, _)| *index != wanted).collect();
            rng.shuffle(&mut others);
            assert!(decode(&shape, wanted, &others[..data]).unwrap() == fragments[usize::from(wanted)]);

            let is_right = |others: &[_]| {
                rebuild(&shape, wanted, others).unwrap().digest() == shape.digests[usize::from(wanted)]
            };
            assert!(is_right(&others[..data]));
            let (_, source) = &mut others[rng.usize(..data)];
            let mut rotten = source.to_vec();
            rotten[rng.usize(..source.len())] ^= 1 << rng.u8(..8);
            *source = rotten.into();
            assert!(!is_right(&others[..data]));
        }
    }

    #[test]
    fn parity_bytes_never_change() {
        let (_, payloads) = coded(vec!["onefold".into()], 4, 2);
        assert_eq!([&payloads[4].bytes[..], &payloads[5].bytes[..]], [[43, 161], [39, 236]]);
    }
}
