//! What may be asked of the writer of fragments, and what it records for each.
//!
//! An order becomes entries just before its frame is written, by the one writer. So a move never undoes a
//! discard or a write that overtook it, and a discard never misses a copy that a move has just made.
//!
//! A scan must not bring back a discarded fragment, whose bytes may be punched out. So a discard names each
//! segment that holds a copy, and compaction carries it forward for as long as that segment exists.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use crate::appender::Book;
use crate::fragments::Fragments;
use crate::frame::Place;
use crate::{FragmentHead, FragmentKey, Payload};

/// In one request, so that its frame fits in the last of the reserve.
pub(crate) const MOST_ORDERS: usize = 4096;

pub(crate) enum Order {
    Put(FragmentHead),
    /// A new copy of a fragment, unless it has left this place meanwhile.
    Move(FragmentHead, Place),
    Discard(FragmentKey),
    /// Repeats a discard from a segment that is about to be removed.
    Carry {
        key: FragmentKey,
        segment: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Entry {
    /// Replaces any earlier copy.
    Put(FragmentHead),
    /// Ends the copies so far in `segment` and those before it, and leaves one in a later segment alone.
    Discard { key: FragmentKey, segment: u64 },
}

/// The entries of one frame in the segment `open`.
pub(crate) fn resolve(
    book: &Fragments,
    open: u64,
    orders: Vec<(Order, Payload)>,
) -> io::Result<Vec<(Entry, Payload)>> {
    // The book does not yet know what this frame does to these.
    let mut changed = BTreeSet::new();
    let mut entries = Vec::with_capacity(orders.len());
    for (order, payload) in orders {
        match order {
            Order::Put(head) => {
                changed.insert(head.key);
                entries.push((Entry::Put(head), payload));
            }
            Order::Move(head, from) => {
                let is_there = book.locate(&head.key)?.is_some_and(|at| at.extent.place == from);
                if is_there && changed.insert(head.key) {
                    entries.push((Entry::Put(head), payload));
                }
            }
            Order::Discard(key) => {
                let location = book.locate(&key)?;
                let copies = location.iter().flat_map(|at| at.segments());
                let named = copies.filter(|&segment| book.segments().contains(segment));
                let named = named.chain((!changed.insert(key)).then_some(open));
                entries.extend(named.map(|segment| (Entry::Discard { key, segment }, Payload::default())));
            }
            Order::Carry { key, segment } => entries.push((Entry::Discard { key, segment }, payload)),
        }
    }
    Ok(entries)
}
