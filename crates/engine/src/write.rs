//! Writing one generation of a run: code it for the disks within reach, and sync every fragment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{Block, Error, Generation, Result, RunId};
use onefold_derrick::{Choice, Class, Home, Plan, plan};
use onefold_disk::{Fragment, FragmentHead, Payload, Purpose};

use crate::Engine;
use crate::coding::{Body, encode};
use crate::fleet::View;
use crate::layout::{Layout, Spread};
use crate::manifest::Manifest;

/// After this long the run is coded again without the disk.
const SLOW_WRITE: Duration = Duration::from_secs(20);

impl Engine {
    pub(crate) async fn write_run(
        &self,
        run: RunId,
        class: Class,
        purpose: Purpose,
        blocks: Vec<Block>,
        choice: Choice,
    ) -> Result<()> {
        self.0.counters.client_runs.fetch_add((purpose == Purpose::Client).into(), Relaxed);
        let permit = self.0.writing.acquire().await;
        let bytes = blocks.iter().map(Block::stored_len).sum();
        let (manifest, mut pieces) = self.0.env.cpu.run_sized(bytes, || Manifest::of(blocks)).await;
        pieces.push(manifest.encode().into());
        let incarnation = self.0.control.state().incarnation;
        let spread = self.write_generation(run, 0, Body { class, pieces }, purpose, &choice).await?;
        drop(permit);

        let addresses = manifest.addresses(run);
        self.0.layouts.0.insert(run, Arc::new(Layout { spread, manifest, incarnation }));
        self.0.counters.runs_written.fetch_add(1, Relaxed);
        self.index_soon(addresses).await;
        Ok(())
    }

    /// A generation of `round` or later, leaving out each disk that fails. What failed attempts leave
    /// behind is of lower generations, which a survey clears away.
    pub(crate) async fn write_generation(
        &self,
        run: RunId,
        mut round: u32,
        body: Body,
        purpose: Purpose,
        choice: &Choice,
    ) -> Result<Spread> {
        let (mut failed, mut cause, first_round) = (BTreeSet::new(), None, round);
        loop {
            let view = self.view();
            let components = view.state.components(run);
            let usable = |home: &Home| view.is_up(home) && !failed.contains(home);
            let reachable: Vec<Home> = components.iter().copied().filter(usable).collect();
            let lost = components.iter().copied().filter(|home| !usable(home)).collect::<BTreeSet<_>>();
            let plan = plan(&reachable, view.state.map.asked(), body.class);
            let Some(mut plan) = plan.filter(|_| view.state.serves_without(&lost)) else {
                return Err(cause.unwrap_or_else(|| Error::Unavailable("too many disks are down".into())));
            };
            choice.arrange(&mut plan);

            let (shape, payloads) = self.encode(&body, &plan).await?;
            let generation = Generation { round, serial: self.next_serial(&self.0.generations_named) };
            let spread = Spread {
                run,
                generation,
                shape,
                holders: (0..).zip(plan.homes.iter().copied()).collect(),
                is_partial: false,
            };
            let failures = view.put_all(&spread, &payloads, purpose).await;
            if failures.is_empty() {
                self.note_written(&plan, &lost, round > first_round).await?;
                return Ok(spread);
            }
            let mut is_outdated = false;
            for (home, error) in failures {
                match error {
                    // A full disk is not down, so `status` counts on it: the others may not stand in.
                    Error::Full => return Err(error),
                    Error::Deposed => is_outdated = true,
                    error => (_, cause) = (failed.insert(home), Some(error)),
                }
            }
            if is_outdated && self.0.control.state().map.version == view.state.map.version {
                let current = self.0.control.current().await?;
                if current.map.version == view.state.map.version {
                    return Err(Error::Unavailable("a disk knows of a later map than the voters do".into()));
                }
            }
            round += 1;
        }
    }

    pub(crate) async fn encode(
        &self,
        body: &Body,
        plan: &Plan,
    ) -> Result<(onefold_disk::Shape, Vec<Payload>)> {
        let (body, plan) = (body.clone(), plan.clone());
        self.0
            .env
            .cpu
            .run_sized(body.pieces.iter().map(|piece| piece.len()).sum(), move || encode(&body, &plan))
            .await
    }
}

impl View {
    /// Returns the disks that did not sync their fragments.
    async fn put_all(&self, spread: &Spread, payloads: &[Payload], purpose: Purpose) -> Vec<(Home, Error)> {
        let mut by_home: BTreeMap<Home, Vec<_>> = BTreeMap::new();
        for &(index, home) in &spread.holders {
            by_home.entry(home).or_default().push((index, payloads[usize::from(index)].clone()));
        }
        let put = |(home, fragments)| async move {
            Some((home, self.put(spread, home, fragments, purpose).await.err()?))
        };
        join_all(by_home.into_iter().map(put)).await.into_iter().flatten().collect()
    }

    pub async fn put(
        &self,
        spread: &Spread,
        home: Home,
        fragments: Vec<(u8, Payload)>,
        purpose: Purpose,
    ) -> Result<()> {
        let fragment = |(index, payload)| Fragment {
            head: FragmentHead { key: spread.key(index), shape: spread.shape },
            payload,
        };
        let (disk, fragments) = (self.disk(home.disk)?, fragments.into_iter().map(fragment).collect());
        let slow = |_| Err(Error::Unavailable(format!("disk {} is too slow", home.disk)));
        tokio::time::timeout(SLOW_WRITE, disk.write(fragments, purpose, self.state.map.version))
            .await
            .unwrap_or_else(slow)
    }
}
