//! Reading runs whole, in the order of their ids, to learn which blocks are sound.
//!
//! A block that this does not vouch for may still be readable. Only reading it by its address tells.

use futures::future::join_all;
use onefold_block::{Address, Block, Error, Result, RunId};
use onefold_control::{Change, Loss};
use onefold_disk::Check;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::sweep::STEP;
use super::{Marks, Span};
use crate::Engine;
use crate::fleet::View;
use crate::layout::{Layout, Spread};
use crate::mend::Found;

#[derive(Default, Serialize, Deserialize)]
pub struct Checked {
    /// Data blocks that match their checksums and unpack.
    pub sound: Marks,
    /// Runs that were damaged and are whole again.
    pub repaired: u64,
}

impl Engine {
    /// Checks the runs at the start of `span`, and returns the rest of it.
    pub async fn check_runs(&self, span: Span) -> Result<(Checked, Option<Span>)> {
        let (view, mut checked) = (self.view(), Checked::default());
        let (runs, rest) = view.runs(span).await?;
        let began = Instant::now();
        for (at, generations) in runs.into_iter().enumerate() {
            let run = generations[0].run;
            if at > 0 && began.elapsed() > STEP {
                return Ok((checked, Some(span.starting_at(run))));
            }
            let Some(spread) = generations.into_iter().find(|spread| spread.survives(&view).is_some()) else {
                continue;
            };
            match self.check_run(&view, spread).await {
                Ok(sound) => checked.sound.insert_all(&sound),
                Err(Error::Damaged(_)) => {
                    checked.repaired += u64::from(self.mend_or_note(run).await == Some(true));
                }
                Err(error) => tracing::debug!(%run, %error, "a run was not checked"),
            }
        }
        Ok((checked, rest))
    }

    /// It fails with `Damaged` if any fragment is, parity included.
    async fn check_run(&self, view: &View, spread: Spread) -> Result<Vec<Address>> {
        let (run, shape) = (spread.run, spread.shape);
        let read = |index: u8| {
            let (key, home) = (spread.key(index), spread.holder(index, view));
            async move {
                let Some(home) = home else { return Ok(None) };
                view.disk(home.disk)?.read(key, 0..shape.fragment_len, Check::Disk).await
            }
        };
        let fragments = join_all((0..shape.data + shape.parity).map(read)).await;
        let fragments: Vec<_> = fragments.into_iter().collect::<Result<_>>()?;
        if run.is_tree() {
            return Ok(Vec::new());
        }
        let data: Option<Vec<_>> = fragments.into_iter().take(shape.data.into()).collect();
        let pieces = match data {
            Some(pieces) => pieces,
            None => self.read_body(view, &spread, 0..shape.body_len, Check::Disk).await?.pieces,
        };
        let Layout { manifest, .. } = self.load_layout(view, spread).await?;
        let check = move || {
            let body = bytes::Bytes::from(pieces.concat());
            let sound = manifest.entries().filter(|(_, entry)| {
                let stored = body.slice(entry.range.start as usize..entry.range.end as usize);
                entry.matches(&stored) && entry.block(stored).is_ok_and(|block| unpacks(&block).is_ok())
            });
            sound.map(|(number, entry)| Address { run, number, fingerprint: entry.fingerprint }).collect()
        };
        Ok(self.0.env.cpu.run_sized(shape.body_len as usize, check).await)
    }

    /// Whether the damaged run is whole again. None if that must wait, in which case it is tried again later.
    pub async fn mend_or_note(&self, run: RunId) -> Option<bool> {
        let mended = self.mend(&self.view(), run).await.ok();
        if mended.is_none() {
            self.0.damaged.lock().insert(run);
        }
        mended.map(|found| found == Found::Sound)
    }

    /// Tells every node that these runs are beyond repair, whatever its hints and cached layouts say.
    pub async fn report_spoilt(&self, runs: Vec<RunId>) -> Result<()> {
        if !runs.iter().all(|run| self.0.control.state().losses.spoilt.contains(run)) {
            self.0.control.change(Change::Loss(Loss::Runs(runs))).await?;
        }
        Ok(())
    }

    /// Reads one block as a client would, and returns its children.
    pub async fn check_block(&self, address: Address) -> Result<Vec<Address>> {
        let block = self.read_blocks(&[address]).await?.remove(0);
        let check = move || unpacks(&block).map(|()| block.children);
        self.0.env.cpu.run(check).await
    }
}

fn unpacks(block: &Block) -> Result<()> {
    onefold_reduce::check(block)
}
