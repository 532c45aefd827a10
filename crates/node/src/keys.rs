//! An operator's orders about encryption's keys. Only an access node can obey them, so a storage node asks one.

use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{Error, Messenger, Result, Topic};
use onefold_control::Control;
use onefold_objects::{KeyAnswer, KeyOrder};

use crate::Node;
use crate::errand::{Answer, Desk, Errand};
use crate::fleet::peer;

const PATIENCE: Duration = Duration::from_secs(15);

/// The inner error is a refusal.
type Outcome = Result<Result<KeyAnswer, String>>;

fn unavailable(why: &str) -> Error {
    Error::Unavailable(why.into())
}

impl Desk {
    /// It goes on if the caller gives up.
    pub async fn order_keys(&self, order: KeyOrder) -> Outcome {
        let objects = self.objects.clone().ok_or_else(|| unavailable("this is no access node"))?;
        let obeying =
            self.stop.clone().run_until_cancelled_owned(async move { objects.order_keys(order).await });
        tokio::spawn(obeying).await.ok().flatten().unwrap_or_else(|| Err(Error::stopping()))
    }
}

impl Node {
    pub async fn order_keys(&self, order: KeyOrder) -> Outcome {
        if self.objects.is_some() {
            return self.desk.order_keys(order).await;
        }
        let state = self.control.state();
        let access =
            state.nodes.iter().filter(|(_, info)| info.access).find_map(|(&node, _)| peer(&state, node));
        let (access, rpc) =
            access.zip(self.rpc.as_ref()).ok_or_else(|| unavailable("no access node is up"))?;
        let answer =
            rpc.client.call(&access, Topic::Status, Errand::Keys(order).encode().into(), PATIENCE).await;
        Answer::<Outcome>::decode(&answer.map_err(|error| unavailable(&error.to_string()))?)?.0
    }
}
