//! How a disk of this node answers the engine.
//!
//! A discard or a move may take a fragment's bytes from under a read. It changes the fragment's location
//! first, so a read counts only if the location is the same afterwards.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Error, RecordNumber, Result, RunId};

use super::{LocalDisk, Parts};
use crate::appender::Book;
use crate::frame::Extent;
use crate::logs;
use crate::orders::{MOST_ORDERS, Order};
use crate::reserve::Claim;
use crate::segments::Segments;
use crate::{
    Check, Disk, Floor, Fragment, FragmentHead, FragmentKey, LogId, LogTail, Payload, Purpose, Usage,
};

impl Parts {
    /// Queues the orders if the floor `admits` them, with no rise in between.
    fn order(
        &self,
        orders: Vec<(Order, Payload)>,
        claim: Claim,
        admits: impl FnOnce(&Floor) -> bool,
    ) -> Result<impl Future<Output = Result<()>> + 'static> {
        let floor = self.floor.lock();
        admits(&floor).then(|| self.fragments.append(orders, claim)).ok_or(Error::Deposed)
    }

    fn read(
        &self,
        key: &FragmentKey,
        read: impl Fn(&Segments, &Extent) -> Result<Bytes>,
    ) -> Result<Option<Bytes>> {
        let book = &self.fragments.book;
        let locate = || book.locate(key).map_err(|error| self.service.fail(error));
        let mut location = locate()?;
        while let Some(before) = location {
            let bytes = read(book.segments(), &before.extent);
            location = locate()?;
            if location.as_ref().is_some_and(|after| after.extent.place == before.extent.place) {
                return bytes.map(Some);
            }
        }
        Ok(None)
    }
}

impl LocalDisk {
    /// Reads the fragment from the device, and fails with `Damaged` if it has rotted. One that is gone passes.
    pub async fn check(&self, head: &FragmentHead) -> Result<()> {
        self.0.service.check()?;
        let (key, turn) = (head.key, self.0.depth.enter(head.shape.fragment_len as usize).await);
        self.wait_for(move |disk| {
            let _turn = turn;
            disk.read(&key, Segments::check).map(drop)
        })
        .await
    }
}

#[async_trait]
impl Disk for LocalDisk {
    fn is_up(&self) -> bool {
        self.0.service.failure.get().is_none()
    }

    async fn usage(&self) -> Result<Usage> {
        self.0.service.check()?;
        let live = self.0.fragments.book.marks.lock().total();
        let (raw_bytes, free_bytes) = (live.raw + self.0.logs.book.bytes(), self.room(Purpose::Client)?);
        Ok(Usage { stored_bytes: live.stored, raw_bytes, free_bytes })
    }

    async fn raise(&self, floor: Floor) -> Result<()> {
        let rise = |own: &mut Floor| (own.survey <= floor.survey).then(|| *own = floor).ok_or(Error::Deposed);
        rise(&mut self.0.floor.lock())?;
        self.run(|disk| {
            let mut slots = disk.floor_slots.lock();
            let value = disk.floor.lock().encode();
            disk.reserve.spend(Claim::All, value.len() as u64, || slots.write(&*disk.fs, &value))
        })
        .await?;
        if self.0.fragments.pending() > 0 {
            self.0.fragments.append(Vec::new(), Claim::All).await
        } else {
            Ok(())
        }
    }

    async fn write(&self, fragments: Vec<Fragment>, purpose: Purpose, map: u64) -> Result<()> {
        let bytes: u64 = fragments.iter().map(|fragment| fragment.payload.bytes.len() as u64).sum();
        if bytes > self.room(purpose)? {
            return Err(Error::Full);
        }
        let claim = match purpose {
            Purpose::Client => Claim::Nothing,
            Purpose::Upkeep => Claim::Most,
        };
        let item = |Fragment { head, payload }| (Order::Put(head), payload);
        self.0.order(fragments.into_iter().map(item).collect(), claim, |floor| map >= floor.map)?.await
    }

    async fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> Result<Vec<FragmentHead>> {
        self.run(move |disk| disk.fragments.book.list(from, last, limit)).await
    }

    async fn read(&self, key: FragmentKey, range: Range<u32>, check: Check) -> Result<Option<Bytes>> {
        self.0.service.check()?;
        let (book, range) = (&self.0.fragments.book, range.start as usize..range.end as usize);
        if check == Check::Caller
            && let Some(location) = book.cached(&key)
            && let Some(bytes) = book.segments().read_cached(&location.extent, &range)
            && book.cached(&key).is_some_and(|after| after.extent.place == location.extent.place)
        {
            return Ok(Some(bytes));
        }
        // The job has the turn, so that a caller which stops waiting neither keeps it nor frees it early.
        let turn = self.0.depth.enter(range.len()).await;
        self.wait_for(move |disk| {
            let _turn = turn;
            disk.read(&key, |segments, extent| match check {
                Check::Caller => segments.read(extent, range.clone()),
                Check::Disk => segments.read_checked(extent, range.clone()),
            })
        })
        .await
    }

    async fn discard(&self, keys: Vec<FragmentKey>, survey: Option<u64>) -> Result<()> {
        for keys in keys.chunks(MOST_ORDERS).map(<[_]>::to_vec) {
            let locate = move |disk: &Parts| {
                keys.iter().filter_map(|key| disk.fragments.book.locate(key).transpose()).collect()
            };
            let held: Vec<_> = self.run(locate).await?;
            if !held.is_empty() {
                let orders = held.iter().map(|at| (Order::Discard(at.head.key), Payload::default()));
                let admits = |floor: &Floor| survey.is_none_or(|term| term >= floor.survey);
                self.0.order(orders.collect(), Claim::All, admits)?.await?;
                self.release(held).await?;
            }
        }
        Ok(())
    }

    async fn append(&self, log: LogId, first: RecordNumber, records: Vec<Payload>) -> Result<()> {
        let numbered = |(at, payload)| (logs::Entry::Record(log, first.plus(at)), payload);
        let mut items: Vec<_> = records.into_iter().enumerate().map(numbered).collect();
        if items.is_empty() {
            items.push((logs::Entry::Begin(log), Payload::default()));
        }
        let synced = {
            let fences = self.0.logs.book.fences.lock();
            fences.check(log)?;
            self.0.logs.append(items, Claim::Most)
        };
        synced.await
    }

    async fn confirm(&self, log: LogId) -> Result<()> {
        self.0.service.check()?;
        self.0.logs.book.fences.lock().check(log)
    }

    async fn fence(&self, log: LogId) -> Result<LogTail> {
        // Every append that got past the fence is queued before this entry, so the tail is final.
        self.0.logs.book.fences.lock().raise(log);
        self.0.logs.append(vec![(logs::Entry::Fence(log), Payload::default())], Claim::All).await?;
        Ok(self.0.logs.book.tail(log))
    }

    async fn read_record(&self, log: LogId, number: RecordNumber) -> Result<Bytes> {
        self.wait_for(move |disk| {
            let gone =
                || Error::Unavailable(format!("disk {} lacks log record {}", disk.service.name, number.0));
            let extent = disk.logs.book.locate(log, number).ok_or_else(gone)?;
            let record = disk.logs.book.segments().read_checked(&extent, 0..extent.len as usize)?;
            Ok(Bytes::copy_from_slice(&record))
        })
        .await
    }

    async fn trim(&self, log: LogId, next: RecordNumber) -> Result<()> {
        self.run(move |disk| {
            disk.logs.book.trim(log, next);
            disk.logs.book.remove_dead_segments()?;
            disk.reserve.top_up()
        })
        .await?;
        // On a full disk the logs live on the reserve, and cannot wait for their segment to fill.
        if self.0.reserve.is_short() { self.reclaim_logs().await } else { Ok(()) }
    }
}
