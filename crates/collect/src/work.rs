//! One walk over the store as its leader runs it: its progress, and its pace.
//!
//! While clients are active, each step is followed by a rest several times as long. That bounds the walk's
//! share of whatever limits the step, be it disks, network or processors.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::{NodeId, Result};
use onefold_control::{Phase, Progress};
use onefold_engine::Span;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::crew::Role;
use crate::{Collector, Task, unavailable};

/// A step that took very long was waiting, not working.
const LONGEST_REST: Duration = Duration::from_secs(5);
/// How long an answer about clients' activity is relied on.
const PULSE_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Work {
    pub collector: Arc<Collector>,
    pub progress: Arc<Mutex<Progress>>,
    /// It does not rest, because the disks are nearly full.
    pub is_urgent: bool,
    /// How many times as long as a step it rests.
    pub rest: u32,
    clients: tokio::sync::Mutex<Clients>,
}

struct Clients {
    asked: Instant,
    calls: u64,
    are_active: bool,
}

impl Collector {
    async fn client_calls(self: &Arc<Self>) -> u64 {
        self.pulses().await.values().map(|pulse| pulse.calls).sum()
    }
}

impl Work {
    pub async fn begin(collector: &Arc<Collector>, progress: Arc<Mutex<Progress>>, is_urgent: bool) -> Self {
        let clients =
            Clients { calls: collector.client_calls().await, asked: Instant::now(), are_active: false };
        Self {
            collector: collector.clone(),
            progress,
            is_urgent,
            rest: collector.pace.rest,
            clients: clients.into(),
        }
    }

    pub fn enter(&self, phase: Phase, total: Option<u64>) {
        *self.progress.lock() = Progress { phase, done: 0, total };
    }

    pub fn advance(&self, by: u64) {
        self.progress.lock().done += by;
    }

    pub async fn paced<T>(&self, step: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = step.await;
        let rest = LONGEST_REST.min(self.rest * began.elapsed());
        if !self.is_urgent && self.collector.parts.control.state().full.is_empty() && self.has_clients().await
        {
            sleep(rest).await;
        }
        outcome
    }

    async fn has_clients(&self) -> bool {
        let mut clients = self.clients.lock().await;
        if clients.asked.elapsed() >= PULSE_INTERVAL {
            let calls = self.collector.client_calls().await;
            *clients = Clients { asked: Instant::now(), calls, are_active: calls != clients.calls };
        }
        clients.are_active
    }

    /// Takes every run through a task that may be repeated.
    pub async fn over_runs<T: Serialize + DeserializeOwned>(
        &self,
        phase: Phase,
        task: impl Fn(Span) -> Task,
        take: impl Fn(T),
    ) -> Result<()> {
        self.enter(phase, None);
        let step = |node, span| {
            let task = task(span);
            let turn = self.collector.crew(Role::Storage).iter().position(|&other| other == node);
            async move { self.collector.ask_any(Role::Storage, turn.unwrap_or(0), &task).await }
        };
        self.over_stretches(1, step, take).await
    }

    /// Takes every run through a `step` on a node that leads its group, `each` at a time on every node.
    pub async fn over_stretches<T, F: Future<Output = Result<(T, Option<Span>)>>>(
        &self,
        each: usize,
        step: impl Fn(NodeId, Span) -> F,
        take: impl Fn(T),
    ) -> Result<()> {
        let dealt =
            Span::deal(&self.collector.parts.control.state(), &self.collector.crew(Role::Storage), each);
        if dealt.is_empty() {
            return Err(unavailable("no storage node is up"));
        }
        self.progress.lock().total = Some(dealt.values().flatten().map(|span| span.share()).sum());
        let (step, take) = (&step, &take);
        let cover = |node, span| async move {
            let mut next = Some(span);
            while let Some(span) = next {
                let (found, rest) = self.paced(step(node, span)).await?;
                take(found);
                self.advance(span.share() - rest.map_or(0, Span::share));
                next = rest;
            }
            Ok(())
        };
        let mut leads = Vec::new();
        for (node, spans) in dealt {
            let stretches: Vec<_> = spans.into_iter().map(|span| cover(node, span)).collect();
            leads.push(stream::iter(stretches).buffer_unordered(each).try_collect::<()>());
        }
        try_join_all(leads).await.map(drop)
    }
}
