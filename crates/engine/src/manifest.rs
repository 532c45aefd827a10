//! A run's body: its blocks in stream order, then a manifest of them.

use std::ops::Range;

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Address, Block, CodecId, DomainId, Error, Fingerprint, Kind, Result, RunId};
use onefold_disk::checksum;
use serde::{Deserialize, Serialize};

/// By block number. Compaction leaves gaps, so that the other blocks keep theirs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest(pub Vec<Option<Entry>>);

impl Record for Manifest {
    const NAME: &'static str = "a run's manifest";
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub fingerprint: Fingerprint,
    domain: DomainId,
    pub kind: Kind,
    codec: CodecId,
    plain_len: u32,
    /// The block's place in the body: its children, if it has any, and then its own body.
    pub range: Range<u32>,
    children_len: u32,
    checksum: u32,
}

#[derive(Serialize, Deserialize)]
struct Children(Vec<Address>);

impl Record for Children {
    const NAME: &'static str = "a block's children";
    const VERSION: u8 = 1;
}

impl Manifest {
    /// The manifest of `blocks`, and the pieces of the body before it.
    pub fn of(blocks: Vec<Block>) -> (Self, Vec<Bytes>) {
        let (mut pieces, mut end) = (Vec::with_capacity(blocks.len() + 1), 0);
        let entry = |block: Block| {
            let Block { domain, kind, fingerprint, children, codec, plain_len, body } = block;
            let (stored, children_len) = if children.is_empty() {
                (body, 0)
            } else {
                let children = Children(children).encode();
                ([&children[..], &body[..]].concat().into(), children.len() as u32)
            };
            let (range, checksum) = (end..end + stored.len() as u32, checksum(&stored));
            end = range.end;
            pieces.push(stored);
            Entry { fingerprint, domain, kind, codec, plain_len, range, children_len, checksum }
        };
        (Self(blocks.into_iter().map(entry).map(Some).collect()), pieces)
    }

    pub fn entry(&self, address: &Address) -> Result<&Entry> {
        let entry = self.0.get(address.number as usize).and_then(Option::as_ref);
        entry.filter(|entry| entry.fingerprint == address.fingerprint).ok_or_else(|| {
            Error::Damaged(format!("run {} does not hold block {}", address.run, address.number))
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = (u32, &Entry)> {
        (0..).zip(&self.0).filter_map(|(number, entry)| Some((number, entry.as_ref()?)))
    }

    /// Drops the other blocks, and tells how many bytes of the body they and their entries take.
    pub fn retain(&mut self, keeps: impl Fn(u32) -> bool) -> u64 {
        const ENTRY_BYTES: usize = 56;
        let dropped = (0..).zip(&mut self.0).filter_map(|(number, entry)| entry.take_if(|_| !keeps(number)));
        dropped.map(|entry| (entry.range.len() + ENTRY_BYTES) as u64).sum()
    }

    /// Closes the gaps between the blocks, and returns the pieces of the new body, cut from the `old`.
    pub fn pack(&mut self, old: impl Fn(Range<u32>) -> Bytes) -> Vec<Bytes> {
        let mut end = 0;
        let shift = |entry: &mut Entry| {
            let range = end..end + entry.range.len() as u32;
            end = range.end;
            old(std::mem::replace(&mut entry.range, range))
        };
        self.0.iter_mut().flatten().map(shift).collect()
    }

    /// The blocks that belong in the dedup index. OMT nodes never repeat.
    pub fn addresses(&self, run: RunId) -> Vec<Address> {
        let indexed = self.entries().filter(|(_, entry)| entry.kind != Kind::Node);
        indexed.map(|(number, entry)| Address { run, number, fingerprint: entry.fingerprint }).collect()
    }
}

impl Entry {
    pub fn matches(&self, stored: &[u8]) -> bool {
        checksum(stored) == self.checksum
    }

    pub fn block(&self, mut stored: Bytes) -> Result<Block> {
        let Self { fingerprint, domain, kind, codec, plain_len, .. } = *self;
        let children = match self.children_len {
            0 => Vec::new(),
            len => Children::decode(&stored.split_to(len as usize))?.0,
        };
        Ok(Block { domain, kind, fingerprint, children, codec, plain_len, body: stored })
    }
}
