//! A planted fault: a disk that tells a deposed owner that all is well.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{Error, RecordNumber, Result, RunId};
use onefold_disk::{
    Check, Disk, Floor, Fragment, FragmentHead, FragmentKey, LogId, LogTail, Payload, Purpose, Usage,
};

pub struct Unfenced(pub Arc<dyn Disk>);

fn forgiving(result: Result<()>) -> Result<()> {
    if result == Err(Error::Deposed) { Ok(()) } else { result }
}

#[async_trait]
impl Disk for Unfenced {
    async fn append(&self, log: LogId, first: RecordNumber, records: Vec<Payload>) -> Result<()> {
        forgiving(self.0.append(log, first, records).await)
    }

    async fn confirm(&self, log: LogId) -> Result<()> {
        forgiving(self.0.confirm(log).await)
    }

    fn is_up(&self) -> bool {
        self.0.is_up()
    }

    async fn usage(&self) -> Result<Usage> {
        self.0.usage().await
    }

    async fn raise(&self, floor: Floor) -> Result<()> {
        self.0.raise(floor).await
    }

    async fn write(&self, fragments: Vec<Fragment>, purpose: Purpose, map: u64) -> Result<()> {
        self.0.write(fragments, purpose, map).await
    }

    async fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> Result<Vec<FragmentHead>> {
        self.0.list(from, last, limit).await
    }

    async fn read(&self, key: FragmentKey, range: Range<u32>, check: Check) -> Result<Option<Bytes>> {
        self.0.read(key, range, check).await
    }

    async fn discard(&self, keys: Vec<FragmentKey>, survey: Option<u64>) -> Result<()> {
        self.0.discard(keys, survey).await
    }

    async fn fence(&self, log: LogId) -> Result<LogTail> {
        self.0.fence(log).await
    }

    async fn read_record(&self, log: LogId, number: RecordNumber) -> Result<Bytes> {
        self.0.read_record(log, number).await
    }

    async fn trim(&self, log: LogId, next: RecordNumber) -> Result<()> {
        self.0.trim(log, next).await
    }
}
