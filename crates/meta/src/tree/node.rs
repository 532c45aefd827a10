//! A node of the OMT, in memory and as a block.
//!
//! Leaves and inner nodes have one layout. An inner node's entry holds a child's least key, the sum of its
//! tallies and its address. Every address is kept in the block's children, where GC finds it, and nowhere
//! else. A node is never empty.

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Address, Block, Content, Domain, Error, Kind, Result};
use onefold_reduce::{Plain, unpack};
use serde::{Deserialize, Serialize};

use crate::{Tally, Value};

pub struct Node {
    /// Zero for a leaf.
    pub height: u8,
    slots: Vec<Slot>,
    /// Each entry's key and then its bytes. Readers get slices of it.
    data: Bytes,
    addresses: Vec<Address>,
}

/// Where an entry's parts are.
struct Slot {
    start: u32,
    key_end: u32,
    end: u32,
    /// An index into the addresses, or past them if the entry has none.
    address: u32,
    tally: Tally,
}

/// An entry on its way into a new node.
pub struct Entry {
    pub key: Bytes,
    pub bytes: Bytes,
    pub address: Option<Address>,
    pub tally: Tally,
}

/// The block's plain bytes. Lengths compress better than offsets would.
#[derive(Serialize, Deserialize)]
struct Stored {
    height: u8,
    shapes: Vec<Shape>,
    data: Bytes,
}

#[derive(Serialize, Deserialize)]
struct Shape {
    key_len: u32,
    bytes_len: u32,
    /// Whether the next of the block's children is this entry's.
    has_address: bool,
    tally: Tally,
}

impl Record for Stored {
    const NAME: &'static str = "a metadata tree node";
    const VERSION: u8 = 1;
}

impl Node {
    pub fn build(height: u8, entries: &[Entry]) -> Result<(Self, Block)> {
        let mut data =
            Vec::with_capacity(entries.iter().map(|entry| entry.key.len() + entry.bytes.len()).sum());
        let mut shapes = Vec::with_capacity(entries.len());
        for Entry { key, bytes, address, tally } in entries {
            data.extend_from_slice(key);
            data.extend_from_slice(bytes);
            let (key_len, bytes_len) = (key.len() as u32, bytes.len() as u32);
            shapes.push(Shape { key_len, bytes_len, has_address: address.is_some(), tally: *tally });
        }
        let addresses: Vec<Address> = entries.iter().filter_map(|entry| entry.address).collect();
        let stored = Stored { height, shapes, data: data.into() };
        let block = Plain::new(&Domain::SYSTEM, Kind::Node, addresses.clone(), stored.encode().into()).pack();
        Ok((Self::index(stored, addresses)?, block))
    }

    /// The node shares no memory with the block.
    pub fn decode(block: Block) -> Result<Self> {
        if block.kind != Kind::Node {
            return Err(Error::Damaged(format!("block {:?} is not a tree node", block.fingerprint)));
        }
        Self::index(Stored::decode(&unpack(&block)?)?, block.children)
    }

    fn index(Stored { height, shapes, data }: Stored, mut addresses: Vec<Address>) -> Result<Self> {
        let mut slots = Vec::with_capacity(shapes.len());
        let (mut end, mut linked) = (0u32, 0u32);
        for Shape { key_len, bytes_len, has_address, tally } in shapes {
            let (start, key_end) = (end, end.saturating_add(key_len));
            end = key_end.saturating_add(bytes_len);
            slots.push(Slot {
                start,
                key_end,
                end,
                address: if has_address { linked } else { u32::MAX },
                tally,
            });
            linked += u32::from(has_address);
        }
        let whole = end as usize == data.len() && linked as usize == addresses.len();
        if !whole || slots.is_empty() || (height > 0 && addresses.len() != slots.len()) {
            return Err(Error::Damaged(format!("{} does not match its lengths", Stored::NAME)));
        }
        addresses.shrink_to_fit();
        Ok(Self { height, slots, data, addresses })
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.slots[..]) + self.data.len() + size_of_val(&self.addresses[..])
    }

    pub fn key(&self, at: usize) -> &[u8] {
        self.key_in(&self.slots[at])
    }

    pub fn shared_key(&self, at: usize) -> Bytes {
        let slot = &self.slots[at];
        self.data.slice(slot.start as usize..slot.key_end as usize)
    }

    pub fn value(&self, at: usize) -> Value {
        let slot = &self.slots[at];
        let content = self.address_in(slot).map_or(Content::Empty, Content::Stored);
        Value { bytes: self.bytes_in(slot), content, tally: slot.tally }
    }

    pub fn entry(&self, at: usize) -> Entry {
        let slot = &self.slots[at];
        let (key, bytes) = (self.shared_key(at), self.bytes_in(slot));
        Entry { key, bytes, address: self.address_in(slot), tally: slot.tally }
    }

    /// A parent's entry for this node.
    pub fn link(&self, address: Address) -> Entry {
        let (key, tally) = (Bytes::copy_from_slice(self.key(0)), self.tally(self.len()));
        Entry { key, bytes: Bytes::new(), address: Some(address), tally }
    }

    /// The address of an inner node's child.
    pub fn child(&self, at: usize) -> Address {
        self.addresses[at]
    }

    /// How many of its keys are less than `key`.
    pub fn rank(&self, key: &[u8]) -> usize {
        self.slots.partition_point(|slot| self.key_in(slot) < key)
    }

    /// The child that `key` belongs in.
    pub fn child_for(&self, key: &[u8]) -> usize {
        self.slots.partition_point(|slot| self.key_in(slot) <= key).saturating_sub(1)
    }

    /// The sum over its first `count` entries.
    pub fn tally(&self, count: usize) -> Tally {
        self.slots[..count].iter().map(|slot| slot.tally).sum()
    }

    fn key_in(&self, slot: &Slot) -> &[u8] {
        &self.data[slot.start as usize..slot.key_end as usize]
    }

    fn bytes_in(&self, slot: &Slot) -> Bytes {
        self.data.slice(slot.key_end as usize..slot.end as usize)
    }

    fn address_in(&self, slot: &Slot) -> Option<Address> {
        self.addresses.get(slot.address as usize).copied()
    }
}
