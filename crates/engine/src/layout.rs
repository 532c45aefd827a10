//! Finding a run: which generation is decodable, which disks hold it, and its manifest.
//!
//! Nothing but the disks knows. Those that the map names for the run's group are asked first, and all of
//! them if this node's map is behind. A cached layout may be stale; reads find out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use onefold_block::record::Record;
use onefold_block::{Error, Generation, Result, RunId};
use onefold_derrick::{Home, Survives, tolerance};
use onefold_disk::{Check, FragmentHead, FragmentKey, Shape};
use onefold_env::{Cache, weighted_cache};
use quick_cache::Weighter;

use crate::Engine;
use crate::fleet::View;
use crate::manifest::{Entry, Manifest};

/// How long a disk may lag behind the others before a read goes on without it.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
/// How long a disk that is needed may say nothing.
pub(crate) const SILENCE: Duration = Duration::from_secs(5);

/// The fragments of one generation of a run.
#[derive(Clone, Debug)]
pub(crate) struct Spread {
    pub run: RunId,
    pub generation: Generation,
    pub shape: Shape,
    /// Each fragment found, with its index.
    pub holders: Vec<(u8, Home)>,
    /// A disk that did not answer may have more.
    pub is_partial: bool,
}

impl Spread {
    /// A run's generations, highest first.
    pub fn of(fragments: impl IntoIterator<Item = (Home, FragmentHead)>) -> Vec<Self> {
        let mut generations = BTreeMap::new();
        for (home, FragmentHead { key: FragmentKey { run, generation, index }, shape }) in fragments {
            let spread = generations.entry(generation).or_insert(Self {
                run,
                generation,
                shape,
                holders: Vec::new(),
                is_partial: false,
            });
            spread.holders.push((index, home));
        }
        generations.into_values().rev().collect()
    }

    pub fn key(&self, index: u8) -> FragmentKey {
        FragmentKey { run: self.run, generation: self.generation, index }
    }

    /// What the fragments that were found count for, before parity.
    pub fn stored_bytes(&self) -> u64 {
        let share =
            |&(index, _): &(u8, Home)| FragmentHead { key: self.key(index), shape: self.shape }.share();
        self.holders.iter().map(share).sum()
    }

    /// A disk in service that holds the fragment.
    pub fn holder(&self, index: u8, view: &View) -> Option<Home> {
        self.holders.iter().find(|(held, home)| *held == index && view.is_up(home)).map(|(_, home)| *home)
    }

    /// None if it cannot be decoded from the disks in service.
    pub fn survives(&self, view: &View) -> Option<Survives> {
        let homes: Vec<Home> =
            (0..self.shape.fragments() as u8).filter_map(|index| self.holder(index, view)).collect();
        tolerance(&homes, self.shape.data.into())
    }
}

pub(crate) struct Layout {
    pub spread: Spread,
    pub manifest: Manifest,
    /// The cluster's incarnation when the disks said so. A node that has started since may have less.
    pub incarnation: u32,
}

#[derive(Clone)]
pub(crate) struct LayoutBytes;

impl Weighter<RunId, Arc<Layout>> for LayoutBytes {
    fn weight(&self, _: &RunId, layout: &Arc<Layout>) -> u64 {
        (512 + layout.manifest.0.len() * size_of::<Entry>()) as u64
    }
}

pub(crate) struct Layouts(pub Cache<RunId, Arc<Layout>, LayoutBytes>);

impl Layouts {
    pub fn new(bytes: usize) -> Self {
        Self(weighted_cache(bytes / 4096, bytes, LayoutBytes))
    }
}

/// What some disks said of a run.
#[derive(Default)]
pub(crate) struct Answers {
    pub fragments: Vec<(Home, FragmentHead)>,
    /// Some disk was down, failed or was too slow.
    pub incomplete: bool,
}

impl Answers {
    pub fn best(&self, view: &View) -> Option<Spread> {
        let best = Spread::of(self.fragments.iter().copied())
            .into_iter()
            .find(|spread| spread.survives(view).is_some())?;
        let lacks = |index| best.holders.iter().all(|(held, _)| *held != index);
        Some(Spread { is_partial: self.incomplete && (0..best.shape.fragments() as u8).any(lacks), ..best })
    }
}

impl View {
    pub async fn ask(&self, run: RunId, homes: impl IntoIterator<Item = Home>) -> Answers {
        const MOST_FRAGMENTS: usize = 256;
        let from = FragmentKey { run, ..FragmentKey::default() };
        let list = |home: Home| async move {
            Ok((home, self.disk(home.disk)?.list(from, run, MOST_FRAGMENTS).await?))
        };
        let mut asked: FuturesUnordered<_> =
            homes.into_iter().collect::<BTreeSet<_>>().into_iter().map(list).collect();
        let (mut answers, started) = (Answers::default(), tokio::time::Instant::now());
        while !asked.is_empty() {
            let answer: Result<Option<Result<_>>, _> = tokio::time::timeout(PATIENCE, asked.next()).await;
            match answer {
                Ok(Some(Ok((home, heads)))) => {
                    answers.fragments.extend(heads.into_iter().map(|head| (home, head)))
                }
                Ok(_) => answers.incomplete = true,
                Err(_) if started.elapsed() > SILENCE || answers.best(self).is_some() => {
                    return Answers { incomplete: true, ..answers };
                }
                Err(_) => {}
            }
        }
        answers
    }

    pub async fn find(&self, run: RunId) -> Result<Spread> {
        let is_awaited = |home: &Home| !self.state.is_gone(home.disk);
        if let Some(spread) =
            self.ask(run, self.state.holders(run.position).into_iter().filter(is_awaited)).await.best(self)
        {
            return Ok(spread);
        }
        // This also catches a recoding that the first round saw half of.
        let answers = self.ask(run, self.state.homes().into_iter().filter(is_awaited)).await;
        answers.best(self).ok_or_else(|| match answers.incomplete {
            true => Error::Unavailable(format!("too few fragments of run {run} are within reach")),
            false => Error::Damaged(format!("too few fragments of run {run} are left")),
        })
    }
}

impl Engine {
    pub(crate) async fn layout(&self, run: RunId) -> Result<Arc<Layout>> {
        if let Some(layout) = self.0.layouts.0.get(&run) {
            return Ok(layout);
        }
        // In a task, since other readers wait for this load, and a download whose client stalls is not polled.
        let engine = self.clone();
        let loading = tokio::spawn(async move {
            let view = engine.view();
            let load = async { engine.load_layout(&view, view.find(run).await?).await.map(Arc::new) };
            engine.0.layouts.0.get_or_insert_async(&run, load).await
        });
        loading.await.unwrap_or_else(|_| Err(Error::stopping()))
    }

    pub(crate) async fn load_layout(&self, view: &View, spread: Spread) -> Result<Layout> {
        let Shape { body_len, manifest_len, manifest_checksum, .. } = spread.shape;
        let range = body_len - manifest_len..body_len;
        let matches = |bytes: &[u8]| onefold_disk::checksum(bytes) == manifest_checksum;
        let read = self.read_body(view, &spread, range.clone(), Check::Caller).await?.slice(range.clone());
        let bytes =
            if matches(&read) { read } else { self.read_suspect(view, &spread, range, matches).await? };
        Ok(Layout { manifest: Manifest::decode(&bytes)?, spread, incarnation: view.state.incarnation })
    }

    pub(crate) fn forget_layout(&self, run: RunId) {
        self.0.layouts.0.remove(&run);
    }
}
