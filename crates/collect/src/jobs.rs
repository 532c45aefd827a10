//! Inquiries that take too long for one request. An access node runs each, and remembers the latest.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use onefold_block::{NodeId, Result};
use onefold_control::Progress;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::task::stored;
use crate::work::Work;
use crate::{Accepted, Collector, Usage, Verification, unavailable};

/// Each running job keeps marks for the whole store.
const MOST_RUNNING: usize = 4;
const MOST_REMEMBERED: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Inquiry {
    Usage {
        bucket: String,
        prefix: Vec<u8>,
    },
    Verify,
    /// With `forget`, keys that are absent from lost key ranges no longer count as lost.
    AcceptLoss {
        forget: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    Usage(Usage),
    Verified(Verification),
    Accepted(Accepted),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub progress: Progress,
    /// None while it runs.
    pub outcome: Option<Result<Finding, String>>,
}

/// Names a job anywhere in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub(crate) node: NodeId,
    number: u32,
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:08x}", self.node, self.number)
    }
}

impl FromStr for Ticket {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (node, number) = text.split_once('-').unwrap_or_default();
        Ok(Self { node: NodeId(u64::from_str_radix(node, 16)?), number: u32::from_str_radix(number, 16)? })
    }
}

struct Entry {
    ticket: Ticket,
    progress: Arc<Mutex<Progress>>,
    outcome: OnceLock<Result<Finding, String>>,
}

/// The oldest first.
#[derive(Default)]
pub(crate) struct Jobs(Mutex<VecDeque<Arc<Entry>>>);

impl Jobs {
    pub fn poll(&self, ticket: Ticket) -> Option<Job> {
        let entry = self.0.lock().iter().find(|entry| entry.ticket == ticket)?.clone();
        Some(Job { progress: *entry.progress.lock(), outcome: entry.outcome.get().cloned() })
    }

    fn admit(&self, ticket: Ticket) -> Result<Arc<Entry>> {
        let mut jobs = self.0.lock();
        if jobs.iter().filter(|entry| entry.outcome.get().is_none()).count() >= MOST_RUNNING {
            return Err(unavailable(format!("{MOST_RUNNING} jobs are running already")));
        }
        let oldest_ended = jobs.iter().position(|entry| entry.outcome.get().is_some());
        if let Some(at) = oldest_ended.filter(|_| jobs.len() >= MOST_REMEMBERED) {
            jobs.remove(at);
        }
        let entry = Arc::new(Entry { ticket, progress: Arc::default(), outcome: OnceLock::new() });
        jobs.push_back(entry.clone());
        Ok(entry)
    }
}

impl Collector {
    pub(crate) fn begin_job(self: &Arc<Self>, inquiry: Inquiry) -> Result<Ticket> {
        let ticket = Ticket { node: self.parts.node, number: self.parts.env.random.u64() as u32 };
        let (collector, entry) = (self.clone(), self.jobs.admit(ticket)?);
        self.spawn(async move {
            let outcome = collector.investigate(inquiry, entry.progress.clone()).await;
            entry.outcome.get_or_init(|| outcome.unwrap_or_else(|error| Err(error.to_string())));
        });
        Ok(ticket)
    }

    /// The inner error is the asker's mistake.
    async fn investigate(
        self: &Arc<Self>,
        inquiry: Inquiry,
        progress: Arc<Mutex<Progress>>,
    ) -> Result<Result<Finding, String>> {
        let work = Work::begin(self, progress, false).await;
        match inquiry {
            Inquiry::Verify => Ok(Ok(Finding::Verified(work.verify().await?.0))),
            Inquiry::AcceptLoss { forget } => Ok(work.accept_loss(forget).await.map(Finding::Accepted)),
            Inquiry::Usage { bucket, prefix } => {
                let inventory = self.objects()?.inventory().await.map_err(stored)?;
                let Some((&id, _)) = inventory.buckets.iter().find(|(_, name)| **name == bucket) else {
                    return Ok(Err(format!("there is no bucket {bucket:?}")));
                };
                let usage = work.usage(&inventory, id, &prefix).await;
                // Otherwise blocks that were rightly collected could pass for damage.
                inventory.confirm().await?;
                Ok(Ok(Finding::Usage(usage?)))
            }
        }
    }
}
