//! A disk of this node.

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{Error, RecordNumber, Result, RunId};
use onefold_env::Pool;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::appender::{Appender, Book};
use crate::fragments::{self, Fragments};
use crate::fs::FileSystem;
use crate::index::Index;
use crate::logs::{self, Logs};
use crate::segments::{Segments, Service};
use crate::slots::Slots;
use crate::{Check, Disk, Fragment, FragmentHead, FragmentKey, Label, LogId, LogTail, Payload, Usage};

/// Fragments leave this much of the file system to logs, indexes and the control state.
const HEADROOM: u64 = 64 << 20;
/// Calls that may wait on one disk at once. A disk that hangs must not take all the pool's threads.
const JOBS: usize = 32;
const HANG_SECONDS: u32 = 30;

#[derive(Clone)]
pub struct Options {
    /// What messages call the disk.
    pub name: String,
    /// The most that fragments may take.
    pub cap: Option<u64>,
    pub segment_bytes: u64,
}

impl Options {
    pub fn new(name: String, cap: Option<u64>) -> Self {
        Self { name, cap, segment_bytes: 128 << 20 }
    }
}

#[derive(Clone)]
pub struct LocalDisk(Arc<Parts>);

struct Parts {
    label: Label,
    cap: Option<u64>,
    io: Pool,
    jobs: Arc<Semaphore>,
    fs: Arc<dyn FileSystem>,
    service: Arc<Service>,
    fragments: Arc<Appender<Fragments>>,
    logs: Arc<Appender<Logs>>,
    control: Mutex<(Slots, Option<Vec<u8>>)>,
}

impl LocalDisk {
    /// Replays what the index lacks. It waits for the disk.
    pub fn open(
        fs: Arc<dyn FileSystem>,
        index: Arc<dyn Index>,
        label: Label,
        io: Pool,
        options: Options,
    ) -> io::Result<Self> {
        let Options { name, cap, segment_bytes } = options;
        let service = Arc::new(Service { name, failure: OnceLock::new() });
        let segments = |suffix| Segments::list(fs.clone(), service.clone(), label.salt, suffix);
        fs.sync()?;
        let (book, first) = Fragments::recover(segments(fragments::SUFFIX)?, index)?;
        let fragments = Appender::new(book, io.clone(), first, segment_bytes);
        let (book, first) = Logs::recover(segments(logs::SUFFIX)?)?;
        let logs = Appender::new(book, io.clone(), first, segment_bytes / 16);
        let control = Mutex::new(Slots::open(&*fs, "control")?);
        Ok(Self(Arc::new(Parts {
            label,
            cap,
            io,
            jobs: Semaphore::new(JOBS).into(),
            fs,
            service,
            fragments,
            logs,
            control,
        })))
    }

    pub fn label(&self) -> Label {
        self.0.label
    }

    /// Why the disk is out of service, if it is.
    pub fn failure(&self) -> Option<String> {
        self.0.service.failure.get().cloned()
    }

    /// Takes the disk out of service if its folder is no longer what it was.
    pub async fn probe(&self) -> Result<()> {
        self.run(|disk| Label::check_present(&*disk.fs)).await
    }

    /// This disk's copy of the node's control state.
    pub fn control(&self) -> Option<Vec<u8>> {
        self.0.control.lock().1.clone()
    }

    /// Control waits for every disk in service, so one that hangs is taken out of it.
    pub async fn write_control(&self, value: Vec<u8>) -> Result<()> {
        let mut write = pin!(self.run(move |disk| {
            let (slots, latest) = &mut *disk.control.lock();
            slots.write(&*disk.fs, &value).map(|()| *latest = Some(value))
        }));
        // Counted a second at a time, so that a pause of this process is not held against the disk.
        for _ in 0..HANG_SECONDS {
            if let Ok(result) = timeout(Duration::from_secs(1), &mut write).await {
                return result;
            }
        }
        Err(self.0.service.fail(io::Error::other(format!("a write has taken over {HANG_SECONDS} seconds"))))
    }

    /// Ends the logs with an empty frame, so that later damage to the last record is not taken for a tear.
    pub async fn close(&self) -> Result<()> {
        self.0.logs.append(Vec::new()).await
    }

    /// Runs a job whose failure takes the disk out of service.
    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Parts) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.wait_for(|disk| job(disk).map_err(|error| disk.service.fail(error))).await
    }

    async fn wait_for<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Parts) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.service.check()?;
        let (disk, turn) = (self.0.clone(), self.0.jobs.clone().acquire_owned().await);
        let run = move || {
            let _turn = turn;
            job(&disk)
        };
        self.0.io.run(run).await
    }

    fn free_bytes(&self) -> Result<u64> {
        let free =
            self.0.fs.space().map_err(|error| self.0.service.fail(error))?.free.saturating_sub(HEADROOM);
        let raw = self.0.fragments.book.totals.lock().raw.max(0) as u64;
        Ok(self.0.cap.map_or(free, |cap| free.min(cap.saturating_sub(raw))))
    }
}

#[async_trait]
impl Disk for LocalDisk {
    fn is_up(&self) -> bool {
        self.0.service.failure.get().is_none()
    }

    async fn usage(&self) -> Result<Usage> {
        self.0.service.check()?;
        let totals = *self.0.fragments.book.totals.lock();
        let raw_bytes = totals.raw.max(0) as u64 + self.0.logs.book.bytes();
        Ok(Usage { stored_bytes: totals.stored.max(0) as u64, raw_bytes, free_bytes: self.free_bytes()? })
    }

    async fn write(&self, fragments: Vec<Fragment>) -> Result<()> {
        if fragments.iter().map(|fragment| fragment.payload.bytes.len() as u64).sum::<u64>()
            > self.free_bytes()?
        {
            return Err(Error::Full);
        }
        let item = |Fragment { head, payload }| (fragments::Entry::Put(head), payload);
        self.0.fragments.append(fragments.into_iter().map(item).collect()).await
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
        {
            return Ok(Some(bytes));
        }
        self.wait_for(move |disk| {
            let book = &disk.fragments.book;
            let location = book.locate(&key).map_err(|error| disk.service.fail(error))?;
            let read = |location: Arc<fragments::Location>| match check {
                Check::Caller => book.segments().read(&location.extent, range),
                Check::Disk => book.segments().read_checked(&location.extent, range),
            };
            location.map(read).transpose()
        })
        .await
    }

    async fn discard(&self, keys: Vec<FragmentKey>) -> Result<()> {
        let items = keys.iter().map(|&key| (fragments::Entry::Discard(key), Payload::default())).collect();
        let locate = move |disk: &Parts| keys.iter().map(|key| disk.fragments.book.locate(key)).collect();
        let locations: Vec<_> = self.run(locate).await?;
        self.0.fragments.append(items).await?;
        self.wait_for(move |disk| {
            // Not every file system can punch holes, and the fragments are gone either way.
            if let Err(error) =
                locations.iter().flatten().try_for_each(|at| disk.fragments.book.release(&at.extent))
            {
                tracing::debug!(disk = disk.service.name, %error, "discarded fragments keep their space");
            }
            Ok(())
        })
        .await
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
            self.0.logs.append(items)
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
        self.0.logs.append(vec![(logs::Entry::Fence(log), Payload::default())]).await?;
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
        self.run(move |disk| disk.logs.book.trim(log, next)).await
    }
}
