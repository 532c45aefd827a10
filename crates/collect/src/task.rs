//! What one node asks of another, and how each is done. Every task but a survey's may be repeated.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use futures::future::BoxFuture;
use onefold_block::record::Record;
use onefold_block::{Address, DiskId, Epoch, Error, Result, RunId};
use onefold_control::{Survey, Verdict};
use onefold_disk::Disk;
use onefold_engine::{Expansion, Pass, Span};
use onefold_objects::{Instruction, Objects};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Collector, Inquiry, Ticket, unavailable};

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    /// For access nodes: how busy clients keep this one.
    Pulse,
    /// The root of every range, whoever owns it, once its owner knows of the epoch and has merged.
    Roots(Epoch),
    Census(Epoch),
    Buckets,
    CarryOut(Box<Instruction>),
    Inquire(Inquiry),
    Poll(Ticket),

    /// For any storage node: the children of these blocks.
    Expand(Vec<Address>),
    /// Each of these four does the start of its span, and answers with the rest.
    Discard(Verdict, Span),
    CompactRuns(Verdict, u32, Span),
    Check(Span),
    Survey(Survey, Pass, Span),
    Mend(RunId),

    /// For each storage node: choose segments, and tell how many.
    PlanSegments,
    /// The next of those.
    CompactSegment,
    /// One page of its shard of the dedup index.
    Purge(Verdict, Vec<u8>),
    /// The next fragments of one of its disks.
    Scrub(DiskId, RunId),
}

impl Record for Task {
    const NAME: &'static str = "a task of garbage collection";
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer<T>(pub Result<T>);

impl<T: Serialize + DeserializeOwned> Record for Answer<T> {
    const NAME: &'static str = "the answer to a task of garbage collection";
    const VERSION: u8 = 1;
}

/// Counts that only rise while a process lasts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pulse {
    pub calls: u64,
    pub runs: u64,
}

pub(crate) fn stored(error: onefold_objects::Error) -> Error {
    match error {
        onefold_objects::Error::Store(error) => error,
        refusal => unavailable(refusal),
    }
}

fn answer<T: Serialize + DeserializeOwned>(result: Result<T>) -> Vec<u8> {
    Answer(result).encode()
}

impl Collector {
    /// Boxed, since an inquiry is a task that sends tasks.
    pub(crate) fn perform(self: &Arc<Self>, task: Task) -> BoxFuture<'_, Vec<u8>> {
        let (engine, counters) = (&self.parts.engine, self.parts.engine.counters());
        let perform = async move {
            match task {
                Task::Pulse => answer(Ok(Pulse {
                    calls: counters.client_calls.load(Relaxed),
                    runs: counters.client_runs.load(Relaxed),
                })),
                Task::Roots(epoch) => {
                    answer(async { self.objects()?.roots(epoch).await.map_err(stored) }.await)
                }
                Task::Census(epoch) => answer(engine.census(epoch).await),
                Task::Buckets => answer(async { self.objects()?.bucket_usage().await.map_err(stored) }.await),
                Task::CarryOut(instruction) => answer(self.carry_out(&instruction).await),
                Task::Inquire(inquiry) => answer(self.begin_job(inquiry)),
                Task::Poll(ticket) => answer(Ok(self.jobs.poll(ticket))),
                Task::Expand(parents) => answer(self.expand(parents).await),
                Task::Discard(verdict, span) => answer(engine.discard_dead(verdict, span).await),
                Task::CompactRuns(verdict, odds, span) => {
                    answer(engine.compact_runs(verdict, odds, span).await)
                }
                Task::Check(span) => answer(engine.check_runs(span).await),
                Task::Survey(survey, pass, span) => answer(engine.survey(&survey, pass, span).await),
                Task::Mend(run) => answer(Ok(engine.mend_or_note(run).await)),
                Task::Scrub(disk, from) => answer(self.scrub_disk(disk, from).await),
                Task::PlanSegments => answer(self.plan_segments().await),
                Task::CompactSegment => answer(self.compact_segment().map(Ok).await),
                Task::Purge(verdict, from) => match self.shard() {
                    Some(shard) => answer(engine.purge(&shard, verdict, from).await),
                    None => answer(Ok(None::<Vec<u8>>)),
                },
            }
        };
        perform.boxed()
    }

    pub(crate) fn objects(&self) -> Result<&Objects> {
        self.parts.objects.as_ref().ok_or_else(|| unavailable("this is no access node"))
    }

    async fn expand(&self, parents: Vec<Address>) -> Result<Expansion> {
        let mut expansion = Expansion::default();
        self.parts.engine.children(parents).await?.iter().for_each(|children| expansion.add(children));
        Ok(expansion)
    }

    async fn plan_segments(&self) -> Result<u64> {
        let mut plan = Vec::new();
        let disks = self.disks.lock().clone();
        for disk in disks.iter().filter(|disk| disk.is_up()) {
            let segments = disk.compaction_plan().await?.into_iter().enumerate();
            plan.extend(segments.map(|(rank, segment)| (rank, disk.clone(), segment)));
        }
        // Every disk's best comes first, since one full disk is enough to stop writes.
        plan.sort_by_key(|(rank, ..)| *rank);
        let mut own = self.plan.lock();
        *own = plan.into_iter().map(|(_, disk, segment)| (disk, segment)).collect();
        Ok(own.len() as u64)
    }

    async fn compact_segment(&self) {
        let next = self.plan.lock().pop_front();
        if let Some((disk, segment)) = next
            && let Err(error) = disk.compact(segment).await
        {
            tracing::warn!(disk = %disk.label().disk, %error, "a segment was not compacted");
        }
    }
}
