//! The format of a segment: a sequence of frames, each one write and one sync.
//!
//! ```text
//! magic (4) | checksum (4) | table length (4) | table | packed payloads | padding | aligned payloads
//! ```
//! The checksum covers the table, the frame's place and the disk's secret salt. So a backup that holds a
//! copy of a segment never passes for a frame when a scan looks for the next one after damage.

use std::io;

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{ALIGN, Buffer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fs::File;
use crate::payload::{Payload, checksum, pages_match};

const MAGIC: [u8; 4] = *b"1fld";
const HEAD: usize = 12;
const LONGEST_TABLE: usize = 16 << 20;

/// A place on a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub segment: u64,
    pub offset: u64,
}

/// A payload on a disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub place: Place,
    pub len: u32,
    pub checksums: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct Row<E> {
    entry: E,
    len: u32,
    /// Written from where it lay in memory, after the padding.
    aligned: bool,
    checksums: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct Table<E>(Vec<Row<E>>);

impl<E: Serialize + DeserializeOwned> Record for Table<E> {
    const NAME: &'static str = "a segment's frame";
    const VERSION: u8 = 1;
}

pub(crate) struct Frame<E> {
    pub entries: Vec<(E, Extent)>,
    pub len: u64,
}

impl<E> Table<E> {
    fn lay_out(self, at: Place, table_len: usize) -> Frame<E> {
        let mut packed = (HEAD + table_len) as u64;
        let packed_len: u64 = self.0.iter().filter(|row| !row.aligned).map(|row| u64::from(row.len)).sum();
        let mut aligned = (packed + packed_len).next_multiple_of(ALIGN as u64);
        let place = |Row { entry, len, aligned: is_aligned, checksums }| {
            let next = if is_aligned { &mut aligned } else { &mut packed };
            let place = Place { offset: at.offset + *next, ..at };
            *next += u64::from(len);
            (entry, Extent { place, len, checksums })
        };
        let entries = self.0.into_iter().map(place).collect();
        Frame { entries, len: aligned }
    }
}

fn seal(salt: u64, at: Place, table: &[u8]) -> u32 {
    checksum(
        &[salt, at.segment, at.offset, table.len() as u64, checksum(table).into()]
            .map(u64::to_le_bytes)
            .concat(),
    )
}

/// The frame for `items`, and its bytes as aligned parts.
pub(crate) fn build<E>(salt: u64, at: Place, items: Vec<(E, Payload)>) -> (Frame<E>, Vec<Bytes>)
where
    E: Serialize + DeserializeOwned,
{
    let (mut packed, mut parts, mut rows) = (Vec::new(), vec![Bytes::new()], Vec::new());
    for (entry, Payload { bytes, checksums }) in items {
        let aligned = !bytes.is_empty() && (bytes.as_ptr().addr() | bytes.len()).is_multiple_of(ALIGN);
        rows.push(Row { entry, len: bytes.len() as u32, aligned, checksums });
        if aligned { parts.push(bytes) } else { packed.push(bytes) }
    }
    let rows = Table(rows);
    let table = rows.encode();
    let head = [MAGIC, seal(salt, at, &table).to_le_bytes(), (table.len() as u32).to_le_bytes()].concat();

    let pieces = || [&head[..], &table[..]].into_iter().chain(packed.iter().map(|bytes| &bytes[..]));
    let mut front = Buffer::new(pieces().map(<[u8]>::len).sum::<usize>().next_multiple_of(ALIGN));
    let mut filled = 0;
    for piece in pieces() {
        front[filled..filled + piece.len()].copy_from_slice(piece);
        filled += piece.len();
    }
    front[filled..].fill(0);
    parts[0] = front.freeze();
    (rows.lay_out(at, table.len()), parts)
}

pub(crate) enum Found<E> {
    Entry(E, Extent),
    /// Frames are unreadable here, though one after them is whole.
    Damage,
}

/// Everything in a segment, in order.
///
/// A frame is written only after the one before it is synced. So only the last can be torn, and its
/// payloads are checked here; anything wrong earlier is damage.
pub(crate) fn scan<E>(file: &dyn File, salt: u64, segment: u64) -> io::Result<Vec<Found<E>>>
where
    E: Serialize + DeserializeOwned,
{
    let size = file.size()? / ALIGN as u64 * ALIGN as u64;
    let (mut found, mut offset, mut skipped, mut last) = (Vec::new(), 0, false, Vec::new());
    while offset < size {
        let Some(frame) = read_frame(file, salt, Place { segment, offset }, size)? else {
            (offset, skipped) = (offset + ALIGN as u64, true);
            continue;
        };
        let earlier = std::mem::replace(&mut last, frame.entries);
        found.extend(earlier.into_iter().map(|(entry, extent)| Found::Entry(entry, extent)));
        found.extend(std::mem::take(&mut skipped).then_some(Found::Damage));
        offset += frame.len;
    }
    for (entry, extent) in last {
        let mut bytes = Buffer::new(extent.len as usize);
        if extent.place.offset + u64::from(extent.len) <= size
            && file.read_at(&mut bytes, extent.place.offset).is_ok()
            && pages_match(&bytes, &extent.checksums)
        {
            found.push(Found::Entry(entry, extent));
        }
    }
    Ok(found)
}

fn read_frame<E>(file: &dyn File, salt: u64, at: Place, size: u64) -> io::Result<Option<Frame<E>>>
where
    E: Serialize + DeserializeOwned,
{
    let mut head = [0; HEAD];
    file.read_at(&mut head, at.offset)?;
    let ([magic, sum, len], _) = head.as_chunks::<4>() else { return Ok(None) };
    let (table_len, start) = (u32::from_le_bytes(*len) as usize, at.offset + HEAD as u64);
    if *magic != MAGIC || table_len > LONGEST_TABLE || start + table_len as u64 > size {
        return Ok(None);
    }
    let mut table = vec![0; table_len];
    file.read_at(&mut table, start)?;
    if seal(salt, at, &table) != u32::from_le_bytes(*sum) {
        return Ok(None);
    }
    // Whole but undecodable means written by a later build, and must not pass for damage.
    Ok(Some(Table::decode(&table).map_err(io::Error::other)?.lay_out(at, table_len)))
}
