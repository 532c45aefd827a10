//! A node's disk behind a link of a given speed, which notes what passes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use onefold_block::{RecordNumber, Result, RunId};
use onefold_disk::{
    Check, Disk, Floor, Fragment, FragmentHead, FragmentKey, LogId, LogTail, Payload, Purpose, Usage,
};
use parking_lot::Mutex;

pub struct Link {
    disk: Arc<dyn Disk>,
    /// Bytes a second.
    pub speed: Mutex<u64>,
    /// A read holds it while its bytes pass.
    noise: tokio::sync::Mutex<Rng>,
    pub reads: Mutex<Vec<(FragmentKey, u64)>>,
}

impl Link {
    pub fn new(disk: Arc<dyn Disk>, seed: u64) -> Self {
        Self { disk, speed: Mutex::new(1), noise: Rng::with_seed(seed).into(), reads: Mutex::default() }
    }
}

#[async_trait]
impl Disk for Link {
    /// Takes from half to one and a half times as long as the speed says.
    async fn read(&self, key: FragmentKey, range: Range<u32>, check: Check) -> Result<Option<Bytes>> {
        let (bytes, mut noise) = (range.len() as u64, self.noise.lock().await);
        self.reads.lock().push((key, bytes));
        let micros = bytes * noise.u64(500_000..1_500_000) / *self.speed.lock();
        tokio::time::sleep(Duration::from_micros(micros)).await;
        self.disk.read(key, range, check).await
    }

    fn is_up(&self) -> bool {
        self.disk.is_up()
    }

    async fn usage(&self) -> Result<Usage> {
        self.disk.usage().await
    }

    async fn raise(&self, floor: Floor) -> Result<()> {
        self.disk.raise(floor).await
    }

    async fn write(&self, fragments: Vec<Fragment>, purpose: Purpose, map: u64) -> Result<()> {
        self.disk.write(fragments, purpose, map).await
    }

    async fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> Result<Vec<FragmentHead>> {
        self.disk.list(from, last, limit).await
    }

    async fn discard(&self, keys: Vec<FragmentKey>, survey: Option<u64>) -> Result<()> {
        self.disk.discard(keys, survey).await
    }

    async fn append(&self, log: LogId, first: RecordNumber, records: Vec<Payload>) -> Result<()> {
        self.disk.append(log, first, records).await
    }

    async fn confirm(&self, log: LogId) -> Result<()> {
        self.disk.confirm(log).await
    }

    async fn fence(&self, log: LogId) -> Result<LogTail> {
        self.disk.fence(log).await
    }

    async fn read_record(&self, log: LogId, number: RecordNumber) -> Result<Bytes> {
        self.disk.read_record(log, number).await
    }

    async fn trim(&self, log: LogId, next: RecordNumber) -> Result<()> {
        self.disk.trim(log, next).await
    }
}
