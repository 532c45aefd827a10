//! Changing slices of frozen buffers where they lie.
//!
//! `Bytes` cannot tell whether it is the last to look at a [`Buffer`]. So a frozen buffer is counted by an
//! `Arc` that its address leads to: whoever has given up all its slices and then has the only count may write.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;

use crate::Buffer;

/// By the address of their first byte.
static FROZEN: Mutex<BTreeMap<usize, Weak<Buffer>>> = Mutex::new(BTreeMap::new());

struct Frozen(Arc<Buffer>);

impl AsRef<[u8]> for Frozen {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        FROZEN.lock().remove(&self.0.as_ptr().addr());
    }
}

pub(crate) fn freeze(buffer: Buffer) -> Bytes {
    let buffer = Arc::new(buffer);
    FROZEN.lock().insert(buffer.as_ptr().addr(), Arc::downgrade(&buffer));
    Bytes::from_owner(Frozen(buffer))
}

fn place_of(slice: &[u8]) -> Option<(Arc<Buffer>, Range<usize>)> {
    let address = slice.as_ptr().addr();
    let buffer = FROZEN.lock().range(..=address).next_back()?.1.upgrade()?;
    let start = address - buffer.as_ptr().addr();
    (start < buffer.len()).then_some((buffer, start..start + slice.len()))
}

/// Lets `edit` change each slice, which it gets with its index. One that anybody else can see is copied first.
pub fn edit_in_place(slices: Vec<Bytes>, mut edit: impl FnMut(usize, &mut [u8])) -> Vec<Bytes> {
    let mut edited = vec![Bytes::new(); slices.len()];
    let (mut buffers, mut apart) = (BTreeMap::new(), Vec::new());
    for (at, slice) in slices.into_iter().enumerate() {
        let Some((buffer, range)) = place_of(&slice) else {
            apart.push((at, BytesMut::from(slice)));
            continue;
        };
        let (_, places) = buffers.entry(buffer.as_ptr().addr()).or_insert((buffer, Vec::new()));
        match places.iter().any(|(_, it): &(_, Range<usize>)| it.start < range.end && range.start < it.end) {
            true => apart.push((at, BytesMut::from(&slice[..]))),
            false => places.push((at, range)),
        }
    }
    for (buffer, places) in buffers.into_values() {
        match Arc::try_unwrap(buffer) {
            Ok(mut buffer) => {
                places.iter().for_each(|(at, range)| edit(*at, &mut buffer[range.clone()]));
                let bytes = buffer.freeze();
                places.into_iter().for_each(|(at, range)| edited[at] = bytes.slice(range));
            }
            Err(seen) => apart.extend(places.into_iter().map(|(at, range)| (at, seen[range].into()))),
        }
    }
    for (at, mut bytes) in apart {
        edit(at, &mut bytes);
        edited[at] = bytes.freeze();
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ones() -> Bytes {
        let mut buffer = Buffer::new(100_000);
        buffer.fill(1);
        buffer.freeze()
    }

    fn add_index(slices: Vec<Bytes>) -> Vec<Bytes> {
        edit_in_place(slices, |at, bytes| bytes.iter_mut().for_each(|byte| *byte += 1 + at as u8))
    }

    #[test]
    fn slices_that_nobody_else_sees_are_changed_where_they_lie() {
        // Another test's look-up may hold the count for an instant, which costs a copy.
        let stays_put = || {
            let mut bytes = ones();
            let slices = vec![bytes.split_off(99_998), bytes.slice(..3), bytes.slice(2..4)];
            drop(bytes);
            let before: Vec<_> = slices.iter().map(|slice| slice.as_ptr()).collect();
            let edited = add_index(slices);
            assert_eq!(edited, [&[2, 2][..], &[3, 3, 3], &[4, 4]]);
            edited[0].as_ptr() == before[0] && edited[1].as_ptr() == before[1]
        };
        assert!((0..3).any(|_| stays_put()));
    }

    #[test]
    fn bytes_that_others_see_never_change() {
        for seen in [ones(), vec![1; 10].into(), Bytes::from_static(&[1; 10])] {
            assert_eq!(add_index(vec![seen.slice(1..3), Bytes::new()]), [&[2, 2][..], &[]]);
            assert!(seen.iter().all(|&byte| byte == 1));
        }
    }
}
