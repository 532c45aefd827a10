//! The operator's word after more failures than were to be survived: give up what is lost, and serve the rest.
//!
//! Metadata comes first, since that ends the outage. Then `verify` finds the lost pointer blocks, which
//! garbage collection may pass over from then on. Nothing is deleted here, and all of it may be repeated.

use std::collections::BTreeSet;

use onefold_block::{DiskId, Error, Result};
use onefold_control::{Acceptance, Change, Loss, Phase};
use onefold_engine::Marks;
use serde::{Deserialize, Serialize};

use crate::task::stored;
use crate::work::Work;
use crate::{Verification, unavailable};

/// A cycle of collection may begin between writing the marks and committing them.
const ATTEMPTS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    /// A sentence for each thing that was given up. There is none if nothing was lost.
    pub given_up: Vec<String>,
    /// What is left.
    pub found: Verification,
}

impl Work {
    /// An error also tells what had been given up by then.
    pub async fn accept_loss(&self, forget: bool) -> Result<Accepted, String> {
        let disks = self.require_every_disk().await?;
        let mut given_up = Vec::new();
        let outcome = self.give_up(&disks, forget, &mut given_up).await;
        given_up.iter().for_each(|what| tracing::warn!(what, "accepted a loss"));
        match outcome {
            Ok(found) => Ok(Accepted { given_up, found }),
            Err(error) if given_up.is_empty() => Err(format!("{error}; nothing was given up")),
            Err(error) => Err(format!("{error}; run it again. So far: {}", given_up.join(". "))),
        }
    }

    /// Gives the disks that stay.
    async fn require_every_disk(&self) -> Result<BTreeSet<DiskId>, String> {
        let parts = &self.collector.parts;
        let state = parts.control.current().await.map_err(|error| error.to_string())?;
        let up = parts.engine.report().await.usage;
        let down = state.disks.iter().filter(|(disk, info)| !up.contains_key(disk) && !info.leaving);
        let node = |id| state.nodes.get(id).map_or("", |node| &node.name);
        let down: Vec<_> = down.map(|(_, info)| format!("{} on {}", info.path, node(&info.node))).collect();
        if down.is_empty() {
            return Ok(state.staying_disks());
        }
        Err(format!(
            "nothing is given up while a disk is down and may come back ({}). Bring it back, or say that it \
             is gone with `nodectl disk remove --force` or `nodectl node remove --force`",
            down.join(", ")
        ))
    }

    async fn give_up(
        &self,
        disks: &BTreeSet<DiskId>,
        forget: bool,
        told: &mut Vec<String>,
    ) -> Result<Verification> {
        let (control, engine) = (&self.collector.parts.control, &self.collector.parts.engine);
        self.enter(Phase::SalvagingMetadata, None);
        let (state, down) = (control.current().await?, engine.down());
        let is_overrun = !down.is_empty() && (!state.outlives(&down) || !engine.is_available());
        if is_overrun {
            control.change(Change::Loss(Loss::Accept(disks.clone(), Acceptance::Disks))).await?;
            told.push(format!("Removed disks that are down are no longer waited for: {}", down.len()));
        }
        self.collector.objects()?.salvage(disks, told).await.map_err(stored)?;
        let (found, lost) = self.verify().await?;
        if found.damaged_metadata {
            return Err(unavailable(found.problems.join(". ")));
        }

        let state = control.current().await?;
        let is_noted = state.losses.blocks.is_some() || state.upkeep.lost_data || state.upkeep.overrun;
        if is_noted || lost.count() > 0 || !told.is_empty() {
            self.give_up_blocks(disks, &lost).await?;
            // The verdict may be lost too, and nothing deduplicates until there is a new one.
            self.collector.request().await?;
        }
        if lost.count() > 0 {
            told.push(format!("Garbage collection passes over lost pointer blocks: {}", lost.count()));
        }
        if forget && !state.losses.gaps.is_empty() {
            control.change(Change::Loss(Loss::Accept(disks.clone(), Acceptance::Forget))).await?;
            told.push("The lost key ranges are forgotten: their keys now count as deleted".into());
        }
        Ok(found)
    }

    async fn give_up_blocks(&self, disks: &BTreeSet<DiskId>, lost: &Marks) -> Result<()> {
        let (control, engine) = (&self.collector.parts.control, &self.collector.parts.engine);
        for _ in 0..ATTEMPTS {
            let epoch = control.current().await?.collection.epoch;
            let root = if lost.count() > 0 { Some(engine.publish(lost).await?) } else { None };
            let accept = Loss::Accept(disks.clone(), Acceptance::Blocks { epoch, root });
            match control.change(Change::Loss(accept)).await {
                Err(Error::Deposed) => {}
                outcome => return outcome.map(drop),
            }
        }
        Err(unavailable("the set of disks has changed"))
    }
}
