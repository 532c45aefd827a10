//! Sharing calls to [`Log::confirm`].
//!
//! A caller is answered only by a round that began after it came. Those who come during a round share the next.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use onefold_block::{Error, Log, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

type Reply = oneshot::Sender<Result<()>>;

#[derive(Clone)]
pub struct Rounds {
    log: Arc<dyn Log>,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    /// Tasks that are running rounds. Nobody waits while there is none.
    runners: usize,
    waiting: Vec<Reply>,
}

impl Rounds {
    pub fn new(log: Arc<dyn Log>) -> Self {
        Self { log, queue: Arc::default() }
    }

    pub async fn confirm(&self) -> Result<()> {
        let answer = match self.join_next() {
            Some(answer) => answer,
            None => {
                let mut round = self.begin();
                if let Some(result) = (&mut round).now_or_never() {
                    return result;
                }
                // A task takes over, so that those who come meanwhile do not depend on this caller staying.
                let (reply, answer) = oneshot::channel();
                self.queue.lock().runners += 1;
                tokio::spawn(self.clone().run(round, vec![reply]));
                answer
            }
        };
        answer.await.unwrap_or_else(|_| Err(Error::Unavailable("the runtime is shutting down".into())))
    }

    fn join_next(&self) -> Option<oneshot::Receiver<Result<()>>> {
        let mut queue = self.queue.lock();
        (queue.runners > 0).then(|| {
            let (reply, answer) = oneshot::channel();
            queue.waiting.push(reply);
            answer
        })
    }

    fn begin(&self) -> BoxFuture<'static, Result<()>> {
        let log = self.log.clone();
        async move { log.confirm().await }.boxed()
    }

    async fn run(self, mut round: BoxFuture<'static, Result<()>>, mut replies: Vec<Reply>) {
        loop {
            let result = round.await;
            replies.into_iter().for_each(|reply| drop(reply.send(result.clone())));
            let mut queue = self.queue.lock();
            if queue.waiting.is_empty() {
                queue.runners -= 1;
                return;
            }
            (round, replies) = (self.begin(), std::mem::take(&mut queue.waiting));
        }
    }
}
