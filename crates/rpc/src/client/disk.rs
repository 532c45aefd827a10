//! A disk of another node.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{DiskId, RecordNumber, Result, RunId};
use onefold_disk::{
    Check, Disk, Floor, Fragment, FragmentHead, FragmentKey, LogId, LogTail, Payload, Purpose, Usage,
};
use tonic::Status;

use super::channel::{Channel, with_bulk};
use super::link::Link;
use crate::convert::{Wire, each, pack};
use crate::framing::{Bulk, LONGEST_MESSAGE};
use crate::proto::disks_client::DisksClient;
use crate::proto::{self, LogRequest};
use crate::status;

/// For a disk that hangs on a node that lives. The engine works around slow disks long before this.
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct RemoteDisk {
    pub link: Arc<Link>,
    pub id: DiskId,
}

impl RemoteDisk {
    async fn call<T, F>(&self, send: impl FnOnce(DisksClient<Channel>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let send = |channel| send(DisksClient::new(channel).max_decoding_message_size(LONGEST_MESSAGE));
        let result = self.link.call(DEADLINE, send).await;
        result.map_err(|failure| status::to_store(&failure, &self.link.peer.address))
    }

    fn about(&self, log: LogId, number: RecordNumber) -> LogRequest {
        let (disk, owner, generation) = (self.id.0, log.owner.0, log.generation);
        LogRequest { disk, owner, generation, number: number.0, ..LogRequest::default() }
    }
}

#[async_trait]
impl Disk for RemoteDisk {
    fn is_up(&self) -> bool {
        self.link.offers(self.id)
    }

    async fn usage(&self) -> Result<Usage> {
        let request = proto::UsageRequest { disk: self.id.0 };
        let reply = self.call(|mut disks| async move { disks.usage(request).await }).await?;
        let proto::UsageReply { stored_bytes, raw_bytes, free_bytes } = reply.into_inner();
        Ok(Usage { stored_bytes, raw_bytes, free_bytes })
    }

    async fn raise(&self, Floor { map, survey }: Floor) -> Result<()> {
        let request = proto::RaiseRequest { disk: self.id.0, map, survey };
        self.call(|mut disks| async move { disks.raise(request).await }).await.map(drop)
    }

    async fn write(&self, fragments: Vec<Fragment>, purpose: Purpose, map: u64) -> Result<()> {
        let (heads, payloads) =
            fragments.into_iter().map(|Fragment { head, payload }| (head.to_wire(), payload)).unzip();
        let (payloads, bulk) = pack(payloads);
        let purpose = i32::from(match purpose {
            Purpose::Client => proto::Purpose::Client,
            Purpose::Upkeep => proto::Purpose::Upkeep,
        });
        let request =
            proto::WriteRequest { disk: self.id.0, heads, payloads, purpose, map, bulk: Bytes::new() };
        self.call(|mut disks| async move { disks.write(with_bulk(request, bulk)).await }).await.map(drop)
    }

    async fn list(&self, from: FragmentKey, last: RunId, limit: usize) -> Result<Vec<FragmentHead>> {
        let (from, last) = (Some(from.to_wire()), Some(last.to_wire()));
        let request = proto::ListRequest { disk: self.id.0, from, last, limit: limit as u64 };
        self.call(|mut disks| async move { each(disks.list(request).await?.into_inner().heads) }).await
    }

    async fn read(&self, key: FragmentKey, range: Range<u32>, check: Check) -> Result<Option<Bytes>> {
        let (key, Range { start, end }, caller_checks) = (Some(key.to_wire()), range, check == Check::Caller);
        let request = proto::ReadRequest { disk: self.id.0, key, start, end, caller_checks };
        let mut reply = self.call(|mut disks| async move { disks.read(request).await }).await?;
        Ok((!reply.get_ref().absent).then(|| Bulk::arrived(reply.extensions_mut())))
    }

    async fn discard(&self, keys: Vec<FragmentKey>, survey: Option<u64>) -> Result<()> {
        let request =
            proto::DiscardRequest { disk: self.id.0, keys: keys.iter().map(Wire::to_wire).collect(), survey };
        self.call(|mut disks| async move { disks.discard(request).await }).await.map(drop)
    }

    async fn append(&self, log: LogId, first: RecordNumber, records: Vec<Payload>) -> Result<()> {
        let (records, bulk) = pack(records);
        let request = with_bulk(LogRequest { records, ..self.about(log, first) }, bulk);
        self.call(|mut disks| async move { disks.append(request).await }).await.map(drop)
    }

    async fn confirm(&self, log: LogId) -> Result<()> {
        let request = self.about(log, RecordNumber(0));
        self.call(|mut disks| async move { disks.confirm(request).await }).await.map(drop)
    }

    async fn fence(&self, log: LogId) -> Result<LogTail> {
        let request = self.about(log, RecordNumber(0));
        let reply = self.call(|mut disks| async move { disks.fence(request).await }).await?;
        let proto::FenceReply { numbers, doubtful } = reply.into_inner();
        Ok(LogTail { numbers: numbers.into_iter().map(RecordNumber).collect(), doubtful })
    }

    async fn read_record(&self, log: LogId, number: RecordNumber) -> Result<Bytes> {
        let request = self.about(log, number);
        let mut reply = self.call(|mut disks| async move { disks.read_record(request).await }).await?;
        Ok(Bulk::arrived(reply.extensions_mut()))
    }

    async fn trim(&self, log: LogId, next: RecordNumber) -> Result<()> {
        let request = self.about(log, next);
        self.call(|mut disks| async move { disks.trim(request).await }).await.map(drop)
    }
}
