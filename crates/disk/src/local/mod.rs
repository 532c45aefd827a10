//! A disk of this node.

mod calls;
mod compaction;
mod depth;
mod plan;
mod room;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use onefold_block::Result;
use onefold_block::record::Record;
use onefold_env::{Pool, waking_time};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::plan::SegmentId;
pub use self::room::full_margin;

use self::depth::Depth;
use crate::appender::Appender;
use crate::fragments::{self, Fragments};
use crate::fs::FileSystem;
use crate::index::Index;
use crate::logs::{self, Logs};
use crate::reserve::{Claim, Reserve};
use crate::segments::Segments;
use crate::service::Service;
use crate::slots::Slots;
use crate::{Floor, Label};

/// Calls that may wait on one disk at once. A disk that hangs must not take all the pool's threads.
const JOBS: usize = 32;
const HANG: Duration = Duration::from_secs(30);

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
    segment_bytes: u64,
    io: Pool,
    jobs: Arc<Semaphore>,
    depth: Depth,
    fs: Arc<dyn FileSystem>,
    service: Arc<Service>,
    reserve: Arc<Reserve>,
    fragments: Arc<Appender<Fragments>>,
    logs: Arc<Appender<Logs>>,
    control: Mutex<(Slots, Option<Vec<u8>>)>,
    /// An order is queued under this lock.
    floor: Mutex<Floor>,
    floor_slots: Mutex<Slots>,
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
        let reserve = Arc::new(Reserve::open(fs.clone())?);
        let (book, first) = Fragments::recover(segments(fragments::SUFFIX)?, index)?;
        let fragments = Appender::new(book, io.clone(), reserve.clone(), first, segment_bytes);
        let (book, first) = Logs::recover(segments(logs::SUFFIX)?)?;
        let logs = Appender::new(book, io.clone(), reserve.clone(), first, segment_bytes / 16);
        let control = Mutex::new(Slots::open(&*fs, "control")?);
        let (floor_slots, floor) = Slots::open(&*fs, "floor")?;
        let floor = floor.map(|bytes| Floor::decode(&bytes)).transpose().map_err(io::Error::other)?;
        Ok(Self(Arc::new(Parts {
            label,
            cap,
            segment_bytes,
            io,
            jobs: Semaphore::new(JOBS).into(),
            depth: Depth::of(fs.device()?),
            fs,
            service,
            reserve,
            fragments,
            logs,
            control,
            floor: Mutex::new(floor.unwrap_or_default()),
            floor_slots: Mutex::new(floor_slots),
        })))
    }

    pub fn label(&self) -> Label {
        self.0.label
    }

    /// Why the disk is out of service, if it is.
    pub fn failure(&self) -> Option<String> {
        self.0.service.failure.get().cloned()
    }

    /// Takes the disk out of service if its folder is no longer what it was, and tops up its reserve.
    pub async fn probe(&self) -> Result<()> {
        self.run(|disk| Label::check_present(&*disk.fs).and_then(|()| disk.reserve.top_up())).await
    }

    /// This disk's copy of the node's control state.
    pub fn control(&self) -> Option<Vec<u8>> {
        self.0.control.lock().1.clone()
    }

    /// Control waits for every disk in service, so one that hangs is taken out of it.
    pub async fn write_control(&self, value: Vec<u8>) -> Result<()> {
        let write = self.run(move |disk| {
            let (slots, latest) = &mut *disk.control.lock();
            disk.reserve
                .spend(Claim::All, value.len() as u64, || slots.write(&*disk.fs, &value))
                .map(|()| *latest = Some(value))
        });
        tokio::select! {
            biased;
            result = write => result,
            () = waking_time(HANG) => Err(self.0.service.fail(io::Error::other(format!("a write has taken over {HANG:?}")))),
        }
    }

    /// Ends the logs with an empty frame, so that later damage to the last record is not taken for a tear.
    pub async fn close(&self) -> Result<()> {
        self.0.logs.append(Vec::new(), Claim::All).await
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
}
