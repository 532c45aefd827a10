//! Stands between a node and the collector's tasks, to stop a cycle at a chosen moment or plant a fault.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Handler, Result};
use onefold_collect::Task;
use onefold_engine::Census;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Which task to hold up, until the stall is taken away.
#[derive(Clone, Copy)]
pub struct Stall {
    pub matches: fn(usize, &Task) -> bool,
    /// How many of those to let through first.
    pub skip: usize,
    /// The task is done, and only its answer is held up.
    pub after: bool,
    pub is_reached: bool,
}

pub struct Meddling {
    pub handler: Arc<dyn Handler>,
    pub host: usize,
    pub stall: Arc<Mutex<Option<Stall>>>,
    /// A planted fault: the census finds nothing.
    pub hides_holds: bool,
}

#[derive(Serialize, Deserialize)]
struct Counted(Result<Census>);

impl Record for Counted {
    const NAME: &'static str = "a census";
    const VERSION: u8 = 1;
}

impl Meddling {
    async fn wait(&self, task: &Task, after: bool) {
        match &mut *self.stall.lock() {
            Some(stall) if stall.after != after || !(stall.matches)(self.host, task) => return,
            Some(stall) if stall.skip > 0 => return stall.skip -= 1,
            Some(stall) => stall.is_reached = true,
            None => return,
        }
        while self.stall.lock().is_some() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

#[async_trait]
impl Handler for Meddling {
    async fn handle(&self, message: Bytes) -> Result<Bytes> {
        let task = Task::decode(&message)?;
        self.wait(&task, false).await;
        let answer = self.handler.handle(message).await?;
        self.wait(&task, true).await;
        if !self.hides_holds || !matches!(task, Task::Census(_)) {
            return Ok(answer);
        }
        let hide = |Census { incarnation, .. }| Census { incarnation, ..Census::default() };
        Ok(Counted(Counted::decode(&answer)?.0.map(hide)).encode().into())
    }
}
