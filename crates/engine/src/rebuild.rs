//! Gets whole fragments of a generation, each by copying it if some disk has it and by decoding if none does.
//!
//! The sources are read unchecked, since the shape has a digest of each fragment to check the outcome by.

use futures::future::{try_join, try_join_all};
use onefold_block::{Error, Result};
use onefold_disk::{Check, Payload};

use crate::fleet::View;
use crate::layout::Spread;
use crate::{Engine, coding};

impl Engine {
    pub(crate) async fn rebuild(
        &self,
        view: &View,
        spread: &Spread,
        wanted: &[u8],
    ) -> Result<Vec<(u8, Payload)>> {
        let is_right =
            |(index, payload): &(u8, Payload)| payload.digest() == spread.shape.digests[usize::from(*index)];
        if let Ok(fragments) = self.rebuild_unchecked(view, spread, wanted).await
            && fragments.iter().all(is_right)
        {
            return Ok(fragments);
        }
        // Each disk checks its own pages, which tells what to decode around.
        let mut fragments = Vec::new();
        for &index in wanted {
            fragments.push(self.copy(view, spread, index, Check::Disk).await?);
        }
        match fragments.iter().all(is_right) {
            true => Ok(fragments),
            false => {
                Err(Error::Damaged(format!("a fragment of run {} does not match its digest", spread.run)))
            }
        }
    }

    async fn rebuild_unchecked(
        &self,
        view: &View,
        spread: &Spread,
        wanted: &[u8],
    ) -> Result<Vec<(u8, Payload)>> {
        let (held, lost): (Vec<u8>, Vec<u8>) =
            wanted.iter().partition(|&&index| spread.holder(index, view).is_some());
        let copies =
            try_join_all(held.into_iter().map(|index| self.copy(view, spread, index, Check::Caller)));
        let decoded = async {
            let (Some(&first), shape) = (lost.first(), spread.shape) else { return Ok(Vec::new()) };
            let others = self.read_others(view, spread, first, 0..shape.fragment_len, Check::Caller).await?;
            let decode = move |index| Ok((index, coding::rebuild(&shape, index, &others)?));
            self.0.env.cpu.run_sized(shape.body_len as usize, || lost.into_iter().map(decode).collect()).await
        };
        let (copies, decoded) = try_join(copies, decoded).await?;
        Ok([copies, decoded].concat())
    }

    async fn copy(&self, view: &View, spread: &Spread, index: u8, check: Check) -> Result<(u8, Payload)> {
        let bytes = self.read_piece(view, spread, index, 0..spread.shape.fragment_len, check).await?;
        Ok((index, self.0.env.cpu.run_sized(bytes.len(), || Payload::new(bytes)).await))
    }
}
