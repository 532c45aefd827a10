//! The `Node` and `Dedup` services.

use bytes::Bytes;
use futures::future::OptionFuture;
use onefold_block::{Address, Fingerprint, Topic};
use tonic::{Request, Response, Status};

use super::Served;
use crate::convert::{Wire, each, required};
use crate::framing::Bulk;
use crate::proto::dedup_server::Dedup;
use crate::proto::node_server::Node;
use crate::proto::{Empty, ExchangeReply, ExchangeRequest, Offer, Opaque};
use crate::status::{not_delivered, of_store};

pub(super) type Reply<T> = Result<Response<T>, Status>;

pub(super) fn with_bulk<T>(message: T, bulk: Bytes) -> Response<T> {
    let mut response = Response::new(message);
    response.extensions_mut().insert(Bulk(vec![bulk]));
    response
}

impl Served {
    async fn deliver(&self, topic: Topic, mut request: Request<Opaque>) -> Reply<Opaque> {
        let handler = self.handlers.read().get(&topic).cloned();
        let handler = handler.ok_or_else(|| not_delivered(format!("it takes no {topic:?} messages now")))?;
        match handler.handle(Bulk::arrived(request.extensions_mut())).await {
            Ok(answer) => Ok(with_bulk(Opaque::default(), answer)),
            Err(error) => {
                Err(Status::invalid_argument(format!("it did not understand the message: {error}")))
            }
        }
    }
}

#[tonic::async_trait]
impl Node for Served {
    async fn hello(&self, _: Request<Empty>) -> Reply<Offer> {
        let disks = self.disks.read().iter().filter(|(_, disk)| disk.is_up()).map(|(id, _)| id.0).collect();
        Ok(Response::new(Offer { disks }))
    }

    async fn raft(&self, request: Request<Opaque>) -> Reply<Opaque> {
        self.deliver(Topic::Raft, request).await
    }

    async fn control(&self, request: Request<Opaque>) -> Reply<Opaque> {
        self.deliver(Topic::Control, request).await
    }

    async fn metadata(&self, request: Request<Opaque>) -> Reply<Opaque> {
        self.deliver(Topic::Metadata, request).await
    }

    async fn status(&self, request: Request<Opaque>) -> Reply<Opaque> {
        self.deliver(Topic::Status, request).await
    }

    async fn collection(&self, request: Request<Opaque>) -> Reply<Opaque> {
        self.deliver(Topic::Collection, request).await
    }
}

#[tonic::async_trait]
impl Dedup for Served {
    async fn exchange(&self, request: Request<ExchangeRequest>) -> Reply<ExchangeReply> {
        let shard = self.shard.read().clone().ok_or_else(|| not_delivered("it has no dedup index now"))?;
        let ExchangeRequest { look_up, insert, remove } = request.into_inner();
        let look_up: Vec<Fingerprint> = required(Some(look_up))?;
        let insert: Vec<Address> = each(insert)?;
        let remove: Vec<Fingerprint> = required(Some(remove))?;
        let (found, inserted, removed) = futures::join!(
            OptionFuture::from((!look_up.is_empty()).then(|| shard.look_up(look_up))),
            OptionFuture::from((!insert.is_empty()).then(|| shard.insert(insert))),
            OptionFuture::from((!remove.is_empty()).then(|| shard.remove(remove))),
        );
        inserted.into_iter().chain(removed).collect::<Result<(), _>>().map_err(of_store)?;
        let found = found.transpose().map_err(of_store)?.unwrap_or_default();
        Ok(Response::new(ExchangeReply { found: found.iter().flatten().map(Wire::to_wire).collect() }))
    }
}
