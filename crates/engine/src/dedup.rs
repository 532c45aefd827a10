//! The dedup index: fingerprint to address, in one shard on each storage node.
//!
//! It is only a hint, and may be wrong in any way. A hit counts once the run's manifest has the block, the
//! verdict spares it, and the run is synced on enough disks in service to survive what `status` says.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{Address, Error, Fingerprint, NodeId, Result, RunId, Shard};
use onefold_disk::index::{Edit, Index};
use onefold_env::{Env, Pool};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::Engine;
use crate::fleet::View;
use crate::layout::{PATIENCE, SILENCE};

/// A shard, unless it is down.
type Reached = Result<Arc<dyn Shard>>;

pub struct LocalShard {
    name: u64,
    index: Arc<dyn Index>,
    io: Pool,
}

#[derive(Serialize, Deserialize)]
struct Hint(RunId, u32);

impl Record for Hint {
    const NAME: &'static str = "an entry of the dedup index";
    const VERSION: u8 = 1;
}

/// Half a fingerprint is plenty for a hint.
const KEY_LEN: usize = 16;

fn key(fingerprint: &Fingerprint) -> &[u8] {
    &fingerprint.0[..KEY_LEN]
}

impl LocalShard {
    pub fn open(index: Arc<dyn Index>, env: &Env) -> io::Result<Self> {
        const NAME: &[u8] = b"name";
        let known = index.get(NAME)?.and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes);
        let name = known.unwrap_or_else(|| env.random.u64());
        match index.write(vec![(NAME.into(), Some(name.to_le_bytes().into()))]) {
            // A shard that could not keep its name is filled again after the next start.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            written => written?,
        }
        Ok(Self { name, index, io: env.io.clone() })
    }

    /// Changes when the shard starts empty, which tells the cluster to fill it again.
    pub fn name(&self) -> u64 {
        self.name
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn Index) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let index = self.index.clone();
        self.io
            .run(move || job(&*index))
            .await
            .map_err(|error| Error::Unavailable(format!("dedup index: {error}")))
    }

    /// Up to `limit` hints from the key `from` on, each with half its fingerprint, and the key after them.
    pub(crate) async fn page(&self, from: Vec<u8>, limit: usize) -> Result<(Vec<Address>, Option<Vec<u8>>)> {
        let entries = self.run(move |index| index.scan(&from, &[u8::MAX; KEY_LEN + 1], limit)).await?;
        let hint = |(key, value): &(Vec<u8>, Vec<u8>)| {
            let Hint(run, number) = Hint::decode(value).ok()?;
            let fingerprint = Fingerprint([key, &[0; KEY_LEN][..]].concat().try_into().ok()?);
            Some(Address { run, number, fingerprint })
        };
        let next = entries.get(limit - 1).map(|(last, _)| [last, &[0][..]].concat());
        Ok((entries.iter().filter_map(hint).collect(), next))
    }

    /// Removes these hints, but not those that have taken their places.
    pub(crate) async fn forget(&self, hints: Vec<Address>) -> Result<()> {
        self.run(move |index| {
            let mut edits = Vec::new();
            for Address { run, number, fingerprint } in hints {
                if index.get(key(&fingerprint))? == Some(Hint(run, number).encode()) {
                    edits.push((key(&fingerprint).into(), None));
                }
            }
            index.write(edits)
        })
        .await
    }

    pub(crate) async fn reclaim(&self) -> Result<()> {
        self.run(|index| index.reclaim()).await
    }

    async fn write(&self, edits: Vec<Edit>) -> Result<()> {
        self.run(move |index| index.write(edits)).await
    }
}

#[async_trait]
impl Shard for LocalShard {
    async fn look_up(&self, fingerprints: Vec<Fingerprint>) -> Result<Vec<Option<Address>>> {
        let look_up = |index: &dyn Index, fingerprint| {
            let hint = index.get(key(&fingerprint))?.and_then(|bytes| Hint::decode(&bytes).ok());
            Ok(hint.map(|Hint(run, number)| Address { run, number, fingerprint }))
        };
        self.run(move |index| {
            fingerprints.into_iter().map(|fingerprint| look_up(index, fingerprint)).collect()
        })
        .await
    }

    async fn insert(&self, addresses: Vec<Address>) -> Result<()> {
        let edit = |at: &Address| (key(&at.fingerprint).into(), Some(Hint(at.run, at.number).encode()));
        self.write(addresses.iter().map(edit).collect()).await
    }

    async fn remove(&self, fingerprints: Vec<Fingerprint>) -> Result<()> {
        self.write(fingerprints.iter().map(|fingerprint| (key(fingerprint).into(), None)).collect()).await
    }
}

impl View {
    /// Sorts items by shard. Each fingerprint picks the node that it scores highest with, so a new node
    /// takes over only its own share.
    fn by_shard<T>(&self, items: impl IntoIterator<Item = (Fingerprint, T)>) -> Vec<(Reached, Vec<T>)> {
        let mut shards: BTreeMap<NodeId, Vec<T>> = BTreeMap::new();
        for (fingerprint, item) in items {
            let seed = u64::from_le_bytes(fingerprint.0.as_chunks().0[2]);
            let score = |node: &NodeId| {
                let mixed = (seed ^ node.0).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                (mixed ^ (mixed >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            };
            let nodes =
                self.state.nodes.iter().filter(|(_, info)| info.shard.is_some()).map(|(node, _)| *node);
            nodes
                .max_by_key(score)
                .map(|node| shards.entry(node).or_default().push(item))
                .unwrap_or_default();
        }
        let down = |node| Error::Unavailable(format!("the index shard of node {node} is down"));
        shards
            .into_iter()
            .map(|(node, items)| (self.fleet.shard(node).ok_or_else(|| down(node)), items))
            .collect()
    }

    pub async fn index(&self, addresses: Vec<Address>) -> Result<()> {
        let shards = self.by_shard(addresses.into_iter().map(|address| (address.fingerprint, address)));
        let insert = |(shard, addresses): (Reached, _)| async { shard?.insert(addresses).await };
        join_all(shards.into_iter().map(insert)).await.into_iter().collect()
    }

    pub async fn unindex(&self, addresses: Vec<Address>) -> Result<()> {
        let shards =
            self.by_shard(addresses.into_iter().map(|address| (address.fingerprint, address.fingerprint)));
        let remove = |(shard, fingerprints): (Reached, _)| async { shard?.remove(fingerprints).await };
        join_all(shards.into_iter().map(remove)).await.into_iter().collect()
    }
}

impl Engine {
    /// Indexes new blocks before their write is acknowledged, unless a shard would hold that up.
    pub(crate) async fn index_soon(&self, addresses: Vec<Address>) {
        if addresses.is_empty() {
            return;
        }
        let view = self.view();
        let indexing = tokio::spawn(async move { view.index(addresses).await });
        if let Ok(Ok(Err(error))) = timeout(PATIENCE, indexing).await {
            tracing::debug!(%error, "new blocks were not indexed");
        }
    }

    pub(crate) async fn find_duplicates(
        &self,
        view: &View,
        fingerprints: &[Fingerprint],
    ) -> Vec<Option<Address>> {
        let look_up = |(shard, places): (Reached, Vec<usize>)| async move {
            let asked = places.iter().map(|&at| fingerprints[at]).collect();
            let hints = timeout(SILENCE, shard.ok()?.look_up(asked)).await.ok()?.ok()?;
            Some(places.into_iter().zip(hints))
        };
        let shards = view.by_shard(fingerprints.iter().copied().zip(0..));
        let mut by_run: BTreeMap<RunId, Vec<(usize, Address)>> = BTreeMap::new();
        for (at, hint) in join_all(shards.into_iter().map(look_up)).await.into_iter().flatten().flatten() {
            if let Some(address) = hint.filter(|address| address.fingerprint == fingerprints[at]) {
                by_run.entry(address.run).or_default().push((at, address));
            }
        }

        let mut found = vec![None; fingerprints.len()];
        let confirmed = join_all(by_run.into_iter().map(|(run, hints)| self.confirm(view, run, hints))).await;
        confirmed.into_iter().flatten().for_each(|(at, address)| found[at] = Some(address));
        let hits = found.iter().flatten().count();
        self.0.counters.dedup_hits.fetch_add(hits as u64, Relaxed);
        self.0.counters.dedup_misses.fetch_add((found.len() - hits) as u64, Relaxed);
        found
    }

    async fn confirm(
        &self,
        view: &View,
        run: RunId,
        mut hints: Vec<(usize, Address)>,
    ) -> Vec<(usize, Address)> {
        // A verdict that cannot be read spares nothing.
        let spared = self.spared(view.state.collection.verdict, run).await;
        hints.retain(|(_, address)| spared.as_ref().is_ok_and(|spared| spared.block(address.number)));
        if hints.is_empty() || view.state.losses.spoilt.contains(&run) {
            return Vec::new();
        }
        // A cached layout may predate a repair or a restart, so a weak or old one gets a second look.
        for _ in 0..2 {
            let Ok(layout) = self.layout(run).await else { break };
            if self.0.damaged.lock().contains(&run) {
                break;
            }
            let is_safe =
                layout.spread.survives(view).is_some_and(|survives| survives.covers(view.survives()));
            if is_safe && layout.incarnation >= view.state.incarnation {
                hints.retain(|(_, address)| layout.manifest.entry(address).is_ok());
                return hints;
            }
            self.forget_layout(run);
        }
        Vec::new()
    }
}
