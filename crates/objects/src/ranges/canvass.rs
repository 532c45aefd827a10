//! Asking every access node about its master keys.

use std::time::Duration;

use futures::future::join_all;

use super::{Ranges, candidates};
use crate::keys::Canvass;

const DEADLINE: Duration = Duration::from_secs(2);

impl Ranges {
    /// The name of each that is up, and the ids that it has answered with.
    pub async fn canvass(&self, canvass: &Canvass) -> Vec<(String, Vec<u64>)> {
        let state = &self.control.state();
        let ask = |node| async move {
            let ids = match node == self.node {
                true => self.answer_canvass(canvass).await,
                false => self.tell(node, canvass, DEADLINE).await,
            };
            (state.nodes[&node].name.clone(), ids.unwrap_or_default())
        };
        join_all(candidates(state).map(ask)).await
    }
}
