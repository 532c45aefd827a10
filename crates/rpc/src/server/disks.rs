//! The `Disks` service: each call goes to the disk that it names.

use std::sync::Arc;

use onefold_block::{DiskId, OwnerId, RecordNumber};
use onefold_disk::{Check, Disk, Floor, Fragment, FragmentHead, LogId, LogTail, Purpose, Usage};
use tonic::{Request, Response, Status};

use super::Served;
use super::services::{Reply, with_bulk};
use crate::convert::{Wire, each, malformed, required, unpack};
use crate::framing::Bulk;
use crate::proto::disks_server::Disks;
use crate::proto::{
    self, DiscardRequest, Empty, FenceReply, ListReply, ListRequest, LogRequest, RaiseRequest, ReadReply,
    ReadRequest, UsageReply, UsageRequest, WriteRequest,
};
use crate::status::{not_delivered, of_store};

impl Served {
    fn disk(&self, id: u64) -> Result<Arc<dyn Disk>, Status> {
        let id = DiskId(id);
        self.disks.read().get(&id).cloned().ok_or_else(|| not_delivered(format!("it has no disk {id} now")))
    }

    fn log(&self, request: &LogRequest) -> Result<(Arc<dyn Disk>, LogId, RecordNumber), Status> {
        let log = LogId { owner: OwnerId(request.owner), generation: request.generation };
        Ok((self.disk(request.disk)?, log, RecordNumber(request.number)))
    }
}

fn done(result: onefold_block::Result<()>) -> Reply<Empty> {
    result.map(|()| Response::new(Empty {})).map_err(of_store)
}

#[tonic::async_trait]
impl Disks for Served {
    async fn usage(&self, request: Request<UsageRequest>) -> Reply<UsageReply> {
        let usage = self.disk(request.get_ref().disk)?.usage().await;
        let Usage { stored_bytes, raw_bytes, free_bytes } = usage.map_err(of_store)?;
        Ok(Response::new(UsageReply { stored_bytes, raw_bytes, free_bytes }))
    }

    async fn raise(&self, request: Request<RaiseRequest>) -> Reply<Empty> {
        let RaiseRequest { disk, map, survey } = request.into_inner();
        done(self.disk(disk)?.raise(Floor { map, survey }).await)
    }

    async fn write(&self, mut request: Request<WriteRequest>) -> Reply<Empty> {
        let bulk = Bulk::arrived(request.extensions_mut());
        let purpose = match request.get_ref().purpose() {
            proto::Purpose::Client => Purpose::Client,
            proto::Purpose::Upkeep => Purpose::Upkeep,
        };
        let WriteRequest { disk, heads, payloads, map, .. } = request.into_inner();
        let (heads, payloads) = (each::<FragmentHead>(heads)?, unpack(payloads, bulk)?);
        if heads.len() != payloads.len() {
            return Err(malformed());
        }
        let fragments = heads.into_iter().zip(payloads).map(|(head, payload)| Fragment { head, payload });
        done(self.disk(disk)?.write(fragments.collect(), purpose, map).await)
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<ListReply> {
        let ListRequest { disk, from, last, limit } = request.into_inner();
        let heads = self.disk(disk)?.list(required(from)?, required(last)?, limit as usize).await;
        Ok(Response::new(ListReply { heads: heads.map_err(of_store)?.iter().map(Wire::to_wire).collect() }))
    }

    async fn read(&self, request: Request<ReadRequest>) -> Reply<ReadReply> {
        let ReadRequest { disk, key, start, end, caller_checks } = request.into_inner();
        if start > end {
            return Err(malformed());
        }
        let check = if caller_checks { Check::Caller } else { Check::Disk };
        let bytes = self.disk(disk)?.read(required(key)?, start..end, check).await.map_err(of_store)?;
        Ok(with_bulk(
            ReadReply { absent: bytes.is_none(), ..ReadReply::default() },
            bytes.unwrap_or_default(),
        ))
    }

    async fn discard(&self, request: Request<DiscardRequest>) -> Reply<Empty> {
        let DiscardRequest { disk, keys, survey } = request.into_inner();
        done(self.disk(disk)?.discard(each(keys)?, survey).await)
    }

    async fn append(&self, mut request: Request<LogRequest>) -> Reply<Empty> {
        let bulk = Bulk::arrived(request.extensions_mut());
        let (disk, log, first) = self.log(request.get_ref())?;
        done(disk.append(log, first, unpack(request.into_inner().records, bulk)?).await)
    }

    async fn confirm(&self, request: Request<LogRequest>) -> Reply<Empty> {
        let (disk, log, _) = self.log(request.get_ref())?;
        done(disk.confirm(log).await)
    }

    async fn fence(&self, request: Request<LogRequest>) -> Reply<FenceReply> {
        let (disk, log, _) = self.log(request.get_ref())?;
        let LogTail { numbers, doubtful } = disk.fence(log).await.map_err(of_store)?;
        Ok(Response::new(FenceReply { numbers: numbers.iter().map(|number| number.0).collect(), doubtful }))
    }

    async fn read_record(&self, request: Request<LogRequest>) -> Reply<ReadReply> {
        let (disk, log, number) = self.log(request.get_ref())?;
        Ok(with_bulk(ReadReply::default(), disk.read_record(log, number).await.map_err(of_store)?))
    }

    async fn trim(&self, request: Request<LogRequest>) -> Reply<Empty> {
        let (disk, log, next) = self.log(request.get_ref())?;
        done(disk.trim(log, next).await)
    }
}
