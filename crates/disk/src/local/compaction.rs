//! Emptying one segment: its fragments move to the open one, its discards follow, and the file goes.
//!
//! Each step is synced before the next, so a crash leaves at worst two copies, of which the later counts.
//! The highest-numbered segment is never removed, so no number is used twice.

use std::io;
use std::sync::Arc;

use onefold_block::{Error, Result};

use super::{LocalDisk, Parts, SegmentId};
use crate::Payload;
use crate::appender::Book;
use crate::fragments::Location;
use crate::orders::{Entry, MOST_ORDERS, Order};
use crate::reserve::Claim;

/// Moved at a time. The old copies are punched out after each step, so a full disk needs no more room.
const STEP_BYTES: u64 = 2 << 20;

/// What must outlive a segment.
struct Estate {
    fragments: Vec<Arc<Location>>,
    discards: Vec<(Order, Payload)>,
}

impl Parts {
    fn estate(&self, segment: u64) -> io::Result<Estate> {
        let book = &self.fragments.book;
        let mark = book.marks.lock().get(segment);
        let (mut fragments, mut discards) = (Vec::new(), Vec::new());
        if mark.live.fragments == 0 && mark.discards == 0 {
            return Ok(Estate { fragments, discards });
        }
        for (entry, extent) in book.entries(segment)? {
            match entry {
                Entry::Put(head) => {
                    fragments.extend(book.locate(&head.key)?.filter(|at| at.extent.place == extent.place));
                }
                Entry::Discard { key, segment: named }
                    if named != segment && book.segments().contains(named) =>
                {
                    discards.push((Order::Carry { key, segment: named }, Payload::default()));
                }
                Entry::Discard { .. } => {}
            }
        }
        // The index still knows the fragments of a frame whose table is damaged.
        if (fragments.len() as u64) < book.marks.lock().get(segment).live.fragments {
            fragments = book.find(|other| other == segment)?;
        }
        fragments.sort_by_key(|at| at.extent.place);
        Ok(Estate { fragments, discards })
    }

    /// Reads fragments for moving. One that fails its checksums stays where it is, for repair to deal with.
    fn load(&self, step: Vec<Arc<Location>>) -> Result<Vec<(Arc<Location>, Payload)>> {
        let mut sound = Vec::new();
        for at in step {
            match self.fragments.book.segments().read_checked(&at.extent, 0..at.extent.len as usize) {
                Ok(bytes) => {
                    sound.push((at.clone(), Payload { bytes, checksums: at.extent.checksums.clone() }))
                }
                Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(sound)
    }
}

impl LocalDisk {
    /// Compacts a segment of the plan, and tells how many bytes that gave back. A segment that holds a
    /// damaged fragment stays until the fragment is discarded.
    pub async fn compact(&self, SegmentId(segment): SegmentId) -> Result<u64> {
        let (book, mut moved) = (&self.0.fragments.book, 0);
        let measure = move |disk: &Parts| disk.fragments.book.segments().measure(segment);
        let is_closed = book.segments().numbers().last().is_some_and(|&newest| segment < newest);
        let Some(before) = self.run(measure).await?.filter(|_| is_closed) else { return Ok(0) };
        let estate = move |disk: &Parts| match disk.estate(segment) {
            // Another compaction of the same segment has finished.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            estate => estate.map(Some),
        };
        let Some(Estate { fragments, mut discards }) = self.run(estate).await? else { return Ok(0) };

        for step in steps(fragments) {
            moved += self.move_out(step).await?;
        }
        if book.marks.lock().get(segment).live.fragments > 0 {
            tracing::warn!(disk = self.0.service.name, segment, "a damaged fragment holds up a compaction");
            let after = self.run(measure).await?.map_or(0, |after| after.allocated);
            return Ok(before.allocated.saturating_sub(after + moved));
        }
        while !discards.is_empty() {
            let orders = discards.split_off(discards.len().saturating_sub(MOST_ORDERS));
            self.0.fragments.append(orders, Claim::All).await?;
        }
        self.run(move |disk| {
            disk.fragments.book.segments().remove(segment)?;
            disk.fragments.book.marks.lock().forget(segment);
            disk.reserve.top_up()
        })
        .await?;
        Ok(before.allocated.saturating_sub(moved))
    }

    /// Tells how many bytes it wrote.
    async fn move_out(&self, step: Vec<Arc<Location>>) -> Result<u64> {
        let sound = self.wait_for(move |disk| disk.load(step)).await?;
        let order =
            |(at, payload): (Arc<Location>, _)| ((Order::Move(at.head, at.extent.place), payload), at);
        let (orders, old): (Vec<_>, Vec<_>) = sound.into_iter().map(order).unzip();
        let bytes = old.iter().map(|at| u64::from(at.extent.len)).sum();
        if !orders.is_empty() {
            self.0.fragments.append(orders, Claim::Most).await?;
            self.release(old).await?;
        }
        Ok(bytes)
    }

    /// Gives back the space of copies whose discarding or replacing is synced.
    pub(super) async fn release(&self, dead: Vec<Arc<Location>>) -> Result<()> {
        self.run(move |disk| {
            disk.fragments
                .book
                .segments()
                .punch(dead.iter().map(|at| (at.extent.place, at.extent.len)).collect());
            disk.reserve.top_up()
        })
        .await
    }
}

fn steps(fragments: Vec<Arc<Location>>) -> Vec<Vec<Arc<Location>>> {
    let (mut steps, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for at in fragments {
        bytes += u64::from(at.extent.len);
        match steps.last_mut() {
            Some(step) if bytes <= STEP_BYTES && step.len() < MOST_ORDERS => step.push(at),
            _ => {
                bytes = at.extent.len.into();
                steps.push(vec![at]);
            }
        }
    }
    steps
}
