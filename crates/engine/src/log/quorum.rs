//! The disks of one generation of a log, and calls that need a majority of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use onefold_block::{DiskId, Error, RecordNumber, Result};
use onefold_derrick::{Home, tolerance};
use onefold_disk::{Disk, LogId, Payload};

use crate::fleet::View;

pub(super) struct Quorum {
    pub log: LogId,
    pub disks: Vec<DiskId>,
}

impl View {
    /// Whether the owner of some log is about to take it to other disks.
    pub fn has_log_to_move(&self) -> bool {
        let (state, lost) = (&self.state, self.state.lost_logs());
        let held = state
            .ranges
            .iter()
            .filter(|(_, range)| state.is_up(range.owner) && !lost.contains_key(&range.log));
        held.filter_map(|(_, range)| state.logs.get_key_value(&range.log)).any(|(&owner, log)| {
            Quorum { log: LogId { owner, generation: log.generation }, disks: log.disks.clone() }
                .could_be_safer(self)
        })
    }
}

impl Quorum {
    /// Up to 2N+1 disks, taken from each node in turn, and those in service first. A node that is down
    /// keeps its turn: without it another would hold a majority, and losing that one would lose the log.
    /// Logs start at different disks.
    pub fn choose(view: &View, log: LogId) -> Self {
        let mut homes = view.state.staying();
        let start = (log.owner.0.wrapping_add(log.generation) % homes.len().max(1) as u64) as usize;
        homes.rotate_left(start);
        homes.sort_by_cached_key(|home| !view.is_up(home));
        let mut taken = BTreeMap::new();
        let mut turn = |home: &Home| *taken.entry(home.node).and_modify(|count| *count += 1).or_insert(0);
        let mut ranked: Vec<(usize, Home)> = homes.into_iter().map(|home| (turn(&home), home)).collect();
        ranked.sort_by_key(|(turn, _)| *turn);
        let mut rack_turn = view.state.rack_turns();
        ranked.sort_by_cached_key(|&(turn, home)| (turn, !view.is_up(&home), rack_turn(home.node)));

        let most = ranked.len().min(2 * view.state.survive as usize + 1);
        let first = |count| Self { log, disks: ranked[..count].iter().map(|(_, home)| home.disk).collect() };
        (1..=most).map(first).max_by_key(|quorum| quorum.safety(view)).unwrap_or(first(0))
    }

    pub fn majority(&self) -> usize {
        self.disks.len() / 2 + 1
    }

    /// Whether it works now, what it survives once every disk is back, and what it survives now.
    fn safety(&self, view: &View) -> (bool, [Option<(u32, u32)>; 2]) {
        let homes: Vec<Home> = self.disks.iter().filter_map(|&disk| view.state.home(disk)).collect();
        let (whole, now) = (tolerance(&homes, self.majority()), view.majority_survives(&self.disks));
        (now.is_some(), [whole, now].map(|survives| survives.map(|left| (left.nodes, left.disks))))
    }

    pub fn could_be_safer(&self, view: &View) -> bool {
        let stays = |disk: &DiskId| view.state.disks.get(disk).is_none_or(|disk| !disk.leaving);
        let rank = |quorum: &Self| {
            let (works, survives) = quorum.safety(view);
            let nodes = quorum.disks.iter().filter_map(|&disk| Some(view.state.home(disk)?.node));
            let survives_rack = view.state.vital_racks(nodes, quorum.majority()).is_empty();
            (works, quorum.disks.iter().all(stays), survives, survives_rack, quorum.disks.len())
        };
        view.majority_survives(&self.disks).is_some() && rank(&Self::choose(view, self.log)) > rank(self)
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
