//! Writes objects, reads them back, and compares what each node served with what round-robin would have had
//! it serve.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::{Content, Domain, NodeId, Result};
use onefold_content::{Contents, Root};
use onefold_control::Control;
use onefold_derrick::{Chooser, Class, ReadLoad, plan};
use onefold_disk::FragmentKey;
use onefold_engine::{Counters, Engine};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::cluster::{Cluster, NODES};

const PARTS_AT_ONCE: usize = 8;

pub struct Trial {
    pub cluster: Arc<Cluster>,
    engine: Engine,
    contents: Contents,
    objects: Vec<(Content, u64)>,
    _stop: DropGuard,
}

/// Means over the objects, for one way of placing them.
#[derive(Debug, Default)]
pub struct Balance {
    /// In percent.
    pub gap: f64,
    /// The seconds that the node which takes longest needs for its share.
    pub time: f64,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// The percent of blocks that were stored already.
    pub duplicates: f64,
    pub live: Balance,
    /// The same runs, given to the groups in turn.
    pub in_turn: Balance,
    /// The time that reading the objects took, one after the other.
    pub elapsed: Duration,
}

pub fn noise(seed: u64, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub async fn write(contents: &Contents, object: u128, bytes: Bytes) -> Result<(Content, u64)> {
    let mut writer = contents.writer(&Domain::SYSTEM, bytes.len() as u64);
    writer.share_object(object);
    writer.write(bytes).await?;
    writer.finish(Root::Carried).await.map(|written| (written.content, written.len))
}

impl Trial {
    /// The access node knows of the links only from having read another object `readings` times.
    pub async fn new(slowest: u64, readings: usize) -> Result<Self> {
        let (cluster, stop) = (Cluster::new(slowest), CancellationToken::new());
        cluster.set_slowest(slowest);
        let (engine, contents) = cluster.access(&stop);
        let mut trial = Self { cluster, engine, contents, objects: Vec::new(), _stop: stop.drop_guard() };
        if readings > 0 {
            trial.objects.push(write(&trial.contents, 0, noise(u64::MAX, 64 << 20)).await?);
        }
        for _ in 0..readings {
            trial.read_all().await?;
        }
        trial.objects.clear();
        trial.engine.counters().dedup_misses.store(0, Relaxed);
        Ok(trial)
    }

    /// As a multipart upload, if it is longer than `part`.
    pub async fn put(&mut self, bytes: Bytes, part: usize) -> Result<()> {
        let object = self.objects.len() as u128 + 1;
        let parts = bytes.chunks(part).map(|part| write(&self.contents, object, bytes.slice_ref(part)));
        let parts = stream::iter(parts).buffered(PARTS_AT_ONCE).try_collect().await?;
        self.objects.push((self.contents.concat(&Domain::SYSTEM, parts).await?, bytes.len() as u64));
        Ok(())
    }

    pub async fn read_all(&self) -> Result<Outcome> {
        let (mut objects, start) = (Vec::new(), Instant::now());
        for (content, len) in &self.objects {
            self.contents.read(content.clone(), 0..*len).try_for_each(async |_| Ok(())).await?;
            objects.push(self.take_reads());
        }
        let state = self.cluster.state();
        let (layout, asked) = (state.layout(), state.map.asked());
        let runs: BTreeSet<_> = objects.iter().flatten().map(|(_, key, _)| key.run.serial).collect();
        let plans = layout.iter().filter_map(|group| plan(group, asked, Class::Data));
        let turns: BTreeMap<_, _> = runs.into_iter().zip(plans.cycle()).collect();
        let Counters { dedup_hits, dedup_misses, .. } = self.engine.counters();
        let [hits, misses] = [dedup_hits, dedup_misses].map(|count| count.load(Relaxed) as f64);
        Ok(Outcome {
            duplicates: 100.0 * hits / (hits + misses),
            live: self.balance(&objects, |node, _| node),
            in_turn: self
                .balance(&objects, |_, key| turns[&key.run.serial].homes[usize::from(key.index)].node),
            elapsed: start.elapsed(),
        })
    }

    /// Those of data runs, since the last call.
    fn take_reads(&self) -> Vec<Read> {
        let reads = (0..NODES).map(NodeId).zip(&self.cluster.links).flat_map(|(node, link)| {
            std::mem::take(&mut *link.reads.lock()).into_iter().map(move |(key, bytes)| (node, key, bytes))
        });
        reads.filter(|(_, key, _)| !key.run.is_tree()).collect()
    }

    fn balance(&self, objects: &[Vec<Read>], server: impl Fn(NodeId, FragmentKey) -> NodeId) -> Balance {
        let speeds = (0..NODES).map(NodeId).zip(self.cluster.links.iter().map(|link| *link.speed.lock()));
        let (state, speeds) = (self.cluster.state(), speeds.collect());
        let (mut judge, mut mean) = (Chooser::new(&state.layout(), state.map.asked(), 0), Balance::default());
        judge.set_speeds(&speeds);
        for reads in objects {
            let mut load = ReadLoad::default();
            reads.iter().for_each(|&(node, key, bytes)| load.add(server(node, key), bytes));
            let times = speeds.iter().map(|(&node, &speed)| load.on(node) as f64 / speed as f64);
            mean.gap += f64::from(judge.gap(&load)) / 1e4 / objects.len() as f64;
            mean.time += times.fold(0.0, f64::max) / objects.len() as f64;
        }
        mean
    }
}

/// The node that served it, and its bytes.
type Read = (NodeId, FragmentKey, u64);
