//! The disks of one generation of a log, and calls that need a majority of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use onefold_block::{DiskId, Error, RecordNumber, Result};
use onefold_derrick::Home;
use onefold_disk::{Disk, LogId, Payload};

use crate::fleet::View;

pub(super) struct Quorum {
    pub log: LogId,
    pub disks: Vec<DiskId>,
}

impl Quorum {
    /// Up to 2N+1 disks in service, on as many nodes as there are. Logs start at different disks.
    pub fn choose(view: &View, log: LogId) -> Self {
        let mut up = view.up();
        let start = (log.owner.0.wrapping_add(log.generation) % up.len().max(1) as u64) as usize;
        up.rotate_left(start);
        let mut taken = BTreeMap::new();
        let mut turn = |home: &Home| *taken.entry(home.node).and_modify(|count| *count += 1).or_insert(0);
        let mut ranked: Vec<(usize, Home)> = up.into_iter().map(|home| (turn(&home), home)).collect();
        ranked.sort_by_key(|(turn, _)| *turn);
        let disks =
            ranked.iter().take(2 * view.state.survive as usize + 1).map(|(_, home)| home.disk).collect();
        Self { log, disks }
    }

    pub fn majority(&self) -> usize {
        self.disks.len() / 2 + 1
    }

    pub fn could_be_safer(&self, view: &View) -> bool {
        let best = Self::choose(view, self.log);
        match (view.majority_survives(&self.disks), view.majority_survives(&best.disks)) {
            (Some(now), Some(then)) if now == then => best.disks.len() > self.disks.len(),
            (Some(now), Some(then)) => then.covers(now),
            _ => false,
        }
    }

    pub async fn append(&self, view: &View, first: RecordNumber, records: Vec<Payload>) -> Result<()> {
        let (log, records) = (self.log, &records);
        let append = |disk: Arc<dyn Disk>| -> BoxFuture<'static, _> {
            let records = records.clone();
            Box::pin(async move { disk.append(log, first, records).await })
        };
        let mut calls: FuturesUnordered<_> =
            self.disks.iter().filter_map(|&id| view.fleet.disk(id)).map(append).collect();
        let result = self.await_majority(&mut calls).await;
        // The slower disks should get the record too.
        if !calls.is_empty() {
            tokio::spawn(calls.count());
        }
        result
    }

    pub async fn confirm(&self, view: &View) -> Result<()> {
        let confirm = |disk: Arc<dyn Disk>| async move { disk.confirm(self.log).await };
        self.await_majority(
            &mut self.disks.iter().filter_map(|&id| view.fleet.disk(id)).map(confirm).collect(),
        )
        .await
    }

    async fn await_majority(
        &self,
        calls: &mut FuturesUnordered<impl Future<Output = Result<()>>>,
    ) -> Result<()> {
        let (mut needed, mut cause) = (self.majority(), None);
        while needed > 0 && calls.len() >= needed {
            match calls.next().await {
                Some(Ok(())) => needed -= 1,
                Some(Err(Error::Deposed)) => return Err(Error::Deposed),
                Some(Err(error)) => cause = Some(error),
                None => break,
            }
        }
        if needed == 0 { Ok(()) } else { Err(cause.unwrap_or_else(no_majority)) }
    }
}

pub(super) fn no_majority() -> Error {
    Error::Unavailable("too few of the log's disks are within reach".into())
}
