//! What one node asks of another on behalf of an operator.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{DiskId, Handler, Messenger, NodeId, Topic};
use onefold_control::{Control, State};
use onefold_objects::{KeyOrder, Objects};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::Node;
use crate::fleet::peer;
use crate::steward::Steward;

const ADD_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    Count,
    AddDisk { path: String, cap: Option<u64> },
    Keys(KeyOrder),
}

impl Record for Errand {
    const NAME: &'static str = "an errand";
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer<T>(pub T);

impl<T: Serialize + DeserializeOwned> Record for Answer<T> {
    const NAME: &'static str = "the answer to an errand";
    const VERSION: u8 = 1;
}

pub(crate) struct Desk {
    pub objects: Option<Objects>,
    pub steward: Arc<Steward>,
    pub stop: CancellationToken,
}

impl Desk {
    /// It goes on if the caller gives up.
    async fn add_disk(&self, path: String, cap: Option<u64>) -> Result<DiskId, String> {
        let steward = self.steward.clone();
        let adding = async move { steward.add(&path, cap).await.map_err(|error| error.to_string()) };
        let added = tokio::spawn(self.stop.clone().run_until_cancelled_owned(adding)).await;
        added.ok().flatten().unwrap_or_else(|| Err("the node has stopped".into()))
    }
}

#[async_trait]
impl Handler for Desk {
    async fn handle(&self, message: Bytes) -> onefold_block::Result<Bytes> {
        Ok(Bytes::from(match Errand::decode(&message)? {
            Errand::Count => Answer(crate::totals::count(self.objects.as_ref()).await).encode(),
            Errand::AddDisk { path, cap } => Answer(self.add_disk(path, cap).await).encode(),
            Errand::Keys(order) => Answer(self.order_keys(order).await).encode(),
        }))
    }
}

/// The storage node of this name, or else the only one.
fn storage_node(state: &State, name: Option<&str>) -> Result<NodeId, String> {
    let mut nodes: Vec<_> =
        state.storage_nodes().into_iter().map(|node| (&*state.nodes[&node].name, node)).collect();
    nodes.retain(|(own, _)| name.is_none_or(|name| name == *own));
    match (&nodes[..], name) {
        ([(_, node)], _) => Ok(*node),
        (_, Some(name)) => Err(format!("no storage node is called {name:?}; `nodectl node list` shows them")),
        (_, None) => Err("the cluster has several storage nodes, so name one before the path".into()),
    }
}

impl Node {
    /// Has a running storage node take a folder into use, as a new disk or in place of the failed one there.
    /// Returns once this node's state has the disk.
    pub async fn add_disk(&self, node: Option<&str>, path: &str, cap: Option<u64>) -> Result<DiskId, String> {
        let state = self.control.state();
        let node = storage_node(&state, node)?;
        if node == self.storage.node {
            return self.desk.add_disk(path.into(), cap).await;
        }
        let (Some(peer), Some(rpc)) = (peer(&state, node), &self.rpc) else {
            return Err(format!("node {:?} is down", state.nodes[&node].name));
        };
        let errand = Errand::AddDisk { path: path.into(), cap }.encode().into();
        let answer = rpc.client.call(&peer, Topic::Status, errand, ADD_PATIENCE).await;
        let answer = answer.map_err(|error| format!("{error}; `nodectl disk list` shows if it was added"))?;
        let Answer::<Result<DiskId, String>>(disk) =
            Answer::decode(&answer).map_err(|error| error.to_string())?;
        if disk.is_ok() {
            drop(self.control.current().await);
        }
        disk
    }
}
