//! How much the cluster holds. Only an access node can tell, so a storage node asks one.

use std::time::Duration;

use futures::future::select_ok;
use onefold_block::record::Record;
use onefold_block::{Error, Messenger, Peer, Result, Topic};
use onefold_control::Control;
use onefold_objects::Objects;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::Node;
use crate::errand::{Answer, Errand};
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

fn unavailable(why: impl ToString) -> Error {
    Error::Unavailable(why.to_string())
}

pub(crate) async fn count(objects: Option<&Objects>) -> Result<Totals> {
    let objects = objects.ok_or_else(|| unavailable("this is no access node"))?;
    let usage = timeout(PATIENCE, objects.usage()).await.map_err(unavailable)?.map_err(unavailable)?;
    let onefold_objects::Usage { buckets, objects, logical_bytes, carried_bytes } = usage;
    Ok(Totals { buckets, objects, logical_bytes, carried_bytes })
}

impl Node {
    /// None while no access node is up.
    pub async fn totals(&self) -> Option<Result<Totals>> {
        if let Some(objects) = &self.objects {
            return Some(count(Some(objects)).await);
        }
        let (state, client) = (self.control.state(), &self.rpc.as_ref()?.client);
        let ask = |peer: Peer| async move {
            let answer = client
                .call(&peer, Topic::Status, Errand::Count.encode().into(), PATIENCE)
                .await
                .map_err(unavailable)?;
            Answer::<Result<Totals>>::decode(&answer)?.0
        };
        let access = state.nodes.iter().filter(|(_, info)| info.access);
        let peers = access.filter_map(|(&node, _)| peer(&state, node)).take(NODES_ASKED);
        let calls: Vec<_> = peers.map(ask).map(Box::pin).collect();
        if calls.is_empty() { None } else { Some(select_ok(calls).await.map(|(totals, _)| totals)) }
    }
}
