//! How much the cluster holds. Only an access node can tell, so a storage node asks one.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::select_ok;
use onefold_block::record::Record;
use onefold_block::{Error, Handler, Messenger, Peer, Result, Topic};
use onefold_control::Control;
use onefold_objects::Objects;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::Node;
use crate::fleet::peer;

const PATIENCE: Duration = Duration::from_secs(5);
/// More than one, so that a node that has just died does not hide the answer.
const NODES_ASKED: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Totals {
    pub buckets: u64,
    pub objects: u64,
    pub logical_bytes: u64,
    /// Of small objects that are still in a log and not yet in a run.
    pub carried_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Answer(Result<Totals>);

impl Record for Answer {
    const NAME: &'static str = "a count of objects";
    const VERSION: u8 = 1;
}

pub(crate) struct Counter(pub Objects);

fn unavailable(why: impl ToString) -> Error {
    Error::Unavailable(why.to_string())
}

async fn count(objects: &Objects) -> Result<Totals> {
    let usage = timeout(PATIENCE, objects.usage()).await.map_err(unavailable)?.map_err(unavailable)?;
    let onefold_objects::Usage { buckets, objects, logical_bytes, carried_bytes } = usage;
    Ok(Totals { buckets, objects, logical_bytes, carried_bytes })
}

#[async_trait]
impl Handler for Counter {
    async fn handle(&self, _: Bytes) -> Result<Bytes> {
        Ok(Answer(count(&self.0).await).encode().into())
    }
}

impl Node {
    /// None while no access node is up.
    pub async fn totals(&self) -> Option<Result<Totals>> {
        if let Some(objects) = &self.objects {
            return Some(count(objects).await);
        }
        let (state, client) = (self.control.state(), &self.rpc.as_ref()?.client);
        let ask = |peer: Peer| async move {
            let answer =
                client.call(&peer, Topic::Status, Bytes::new(), PATIENCE).await.map_err(unavailable)?;
            Answer::decode(&answer)?.0
        };
        let access = state.nodes.iter().filter(|(_, info)| info.access);
        let peers = access.filter_map(|(&node, _)| peer(&state, node)).take(NODES_ASKED);
        let calls: Vec<_> = peers.map(ask).map(Box::pin).collect();
        if calls.is_empty() { None } else { Some(select_ok(calls).await.map(|(totals, _)| totals)) }
    }
}
