//! Another node's shard of the dedup index.
//!
//! Every upload asks every shard, and a call costs far more than an entry. So only a few calls to one peer
//! are in flight, and requests that come meanwhile leave together in the next. An idle link sends at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use onefold_block::{Address, Error, Fingerprint, Result, Shard};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::link::Link;
use crate::convert::{Wire, each};
use crate::proto::ExchangeRequest;
use crate::proto::dedup_client::DedupClient;
use crate::status;

const DEADLINE: Duration = Duration::from_secs(5);
const MOST_IN_FLIGHT: usize = 2;
/// A call stops taking on requests at this many entries, and no request has more.
const MOST_ENTRIES: usize = 8192;

type Hits = Arc<BTreeMap<Fingerprint, Address>>;

#[derive(Default)]
struct Entries {
    look_up: Vec<Fingerprint>,
    insert: Vec<Address>,
    remove: Vec<Fingerprint>,
}

impl Entries {
    fn len(&self) -> usize {
        self.look_up.len() + self.insert.len() + self.remove.len()
    }
}

type Answer = oneshot::Sender<Result<Hits>>;

#[derive(Default)]
pub(super) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    requests: VecDeque<(Entries, Answer)>,
    senders: usize,
}

impl Queue {
    /// Whether the caller must start a sender.
    fn push(&self, entries: Entries, answer: Answer) -> bool {
        let mut waiting = self.0.lock();
        waiting.requests.push_back((entries, answer));
        let start = waiting.senders < MOST_IN_FLIGHT;
        waiting.senders += usize::from(start);
        start
    }

    /// The next call. None tells the sender to end.
    fn merge(&self) -> Option<(Entries, Vec<Answer>)> {
        let mut waiting = self.0.lock();
        let (mut merged, mut answers) = (Entries::default(), Vec::new());
        while merged.len() < MOST_ENTRIES
            && let Some((entries, answer)) = waiting.requests.pop_front()
        {
            if !answer.is_closed() {
                merged.look_up.extend(entries.look_up);
                merged.insert.extend(entries.insert);
                merged.remove.extend(entries.remove);
                answers.push(answer);
            }
        }
        waiting.senders -= usize::from(answers.is_empty());
        (!answers.is_empty()).then_some((merged, answers))
    }
}

async fn send_all(link: Arc<Link>) {
    while let Some((Entries { look_up, insert, remove }, answers)) = link.shard_queue.merge() {
        let insert = insert.iter().map(Wire::to_wire).collect();
        let request = ExchangeRequest { look_up: look_up.to_wire(), insert, remove: remove.to_wire() };
        let send = |channel| async move {
            each::<Address>(DedupClient::new(channel).exchange(request).await?.into_inner().found)
        };
        let hits = match link.call(DEADLINE, send).await {
            Ok(found) => Ok(Arc::new(found.into_iter().map(|hit| (hit.fingerprint, hit)).collect())),
            Err(failure) => Err(status::to_store(&failure, &link.peer.address)),
        };
        for answer in answers {
            answer.send(hits.clone()).ok();
        }
    }
}

pub(super) struct RemoteShard(pub Arc<Link>);

impl RemoteShard {
    async fn exchange(&self, entries: Entries) -> Result<Hits> {
        let (answer, hits) = oneshot::channel();
        if self.0.shard_queue.push(entries, answer) {
            tokio::spawn(send_all(self.0.clone()));
        }
        let late = || Error::Unavailable(format!("{}: its dedup index is too slow", self.0.peer.address));
        timeout(DEADLINE, hits).await.ok().and_then(Result::ok).ok_or_else(late)?
    }
}

#[async_trait]
impl Shard for RemoteShard {
    async fn look_up(&self, fingerprints: Vec<Fingerprint>) -> Result<Vec<Option<Address>>> {
        let mut found = Vec::with_capacity(fingerprints.len());
        for part in fingerprints.chunks(MOST_ENTRIES) {
            let hits = self.exchange(Entries { look_up: part.to_vec(), ..Entries::default() }).await?;
            found.extend(part.iter().map(|fingerprint| hits.get(fingerprint).copied()));
        }
        Ok(found)
    }

    async fn insert(&self, addresses: Vec<Address>) -> Result<()> {
        for part in addresses.chunks(MOST_ENTRIES) {
            self.exchange(Entries { insert: part.to_vec(), ..Entries::default() }).await?;
        }
        Ok(())
    }

    async fn remove(&self, fingerprints: Vec<Fingerprint>) -> Result<()> {
        for part in fingerprints.chunks(MOST_ENTRIES) {
            self.exchange(Entries { remove: part.to_vec(), ..Entries::default() }).await?;
        }
        Ok(())
    }
}
