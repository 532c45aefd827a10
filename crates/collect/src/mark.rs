//! Marking all that some roots reach. Storage nodes read the inner blocks, and this node keeps the marks.
//!
//! A marked block's subtree is skipped, so the marks must hold only whole subtrees at the start, and are of
//! no use after an error. It goes depth first, so that what waits to be read stays small.

use std::sync::Arc;

use futures::future::try_join_all;
use onefold_block::{Address, Error, Result};
use onefold_engine::{Expansion, Marks};

use crate::crew::Role;
use crate::work::Work;
use crate::{Collector, Task};

/// Inner blocks in one task.
const BATCH: usize = 256;
const NODES_AT_ONCE: usize = 16;

impl Collector {
    /// The blocks that `roots` reach, which the caller must keep from being collected.
    pub async fn mark(self: &Arc<Self>, roots: &[Address]) -> Result<Marks> {
        let mut marks = Marks::default();
        Work::begin(self, Arc::default(), false).await.mark(&mut marks, roots).await.map(|()| marks)
    }
}

impl Work {
    pub async fn mark(&self, marks: &mut Marks, roots: &[Address]) -> Result<()> {
        let mut found = vec![Expansion::default()];
        found[0].add(roots);
        let (mut unread, mut turn) = (Vec::new(), 0);
        loop {
            for Expansion { data, inner } in found {
                self.advance(marks.merge(&data));
                let before = unread.len();
                unread.extend(inner.into_iter().filter(|block| marks.insert(block)));
                self.advance((unread.len() - before) as u64);
            }
            if unread.is_empty() {
                return Ok(());
            }
            let nodes = self.collector.crew(Role::Storage).len().clamp(1, NODES_AT_ONCE);
            let round = unread.split_off(unread.len().saturating_sub(nodes * BATCH));
            let mut tasks = Vec::new();
            for parents in round.chunks(BATCH) {
                tasks.push(self.expand(turn, parents.to_vec()));
                turn += 1;
            }
            found = self.paced(try_join_all(tasks)).await?;
        }
    }

    async fn expand(&self, turn: usize, parents: Vec<Address>) -> Result<Expansion> {
        self.collector.ask_any(Role::Storage, turn, &Task::Expand(parents)).await.map_err(|error| match error {
            Error::Damaged(why) => Error::Damaged(format!(
                "a pointer block or tree node cannot be read ({why}); `nodectl verify` names what is lost, and \
                 `nodectl accept-loss` gives it up"
            )),
            error => error,
        })
    }
}
