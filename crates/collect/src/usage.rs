//! What deleting the objects under a prefix would free: mark all else, then weigh what only they reach.

use futures::TryStreamExt;
use onefold_block::{Address, Result};
use onefold_control::Phase;
use onefold_engine::Marks;
use onefold_objects::{BucketId, Inventory, Item};
use serde::{Deserialize, Serialize};

use crate::work::Work;

/// Objects whose trees are walked together.
const ROOTS_AT_ONCE: usize = 4096;
const BLOCKS_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub objects: u64,
    pub logical_bytes: u64,
    /// Of the blocks that nothing else refers to: after reduction, before parity.
    pub freeable_bytes: u64,
}

impl Work {
    pub async fn usage(&self, inventory: &Inventory, bucket: BucketId, prefix: &[u8]) -> Result<Usage> {
        // Deleting objects leaves unfinished uploads as they are.
        let is_chosen =
            |item: &Item| item.is_version && item.bucket == bucket && item.key.starts_with(prefix);
        let (mut marks, mut usage) = (Marks::default(), Usage::default());
        for chosen in [false, true] {
            self.enter(if chosen { Phase::WalkingObjects } else { Phase::Marking }, None);
            for range in inventory.ranges() {
                let mut batches = range.try_chunks(ROOTS_AT_ONCE);
                while let Some(mut items) = batches.try_next().await.map_err(|error| error.1)? {
                    items.retain(|item| is_chosen(item) == chosen);
                    let roots: Vec<Address> = items.iter().filter_map(|item| item.root).collect();
                    if chosen {
                        usage.objects += items.len() as u64;
                        usage.logical_bytes += items.iter().map(|item| item.size).sum::<u64>();
                        usage.freeable_bytes += self.weigh_unmarked(&mut marks, roots).await?;
                        self.advance(items.len() as u64);
                    } else {
                        self.mark(&mut marks, &roots).await?;
                    }
                }
            }
        }
        Ok(usage)
    }

    /// Marks what it weighs, so that a block counts once.
    async fn weigh_unmarked(&self, marks: &mut Marks, mut unweighed: Vec<Address>) -> Result<u64> {
        let (engine, mut bytes) = (&self.collector.parts.engine, 0);
        unweighed.retain(|block| marks.insert(block));
        while !unweighed.is_empty() {
            let batch = unweighed.split_off(unweighed.len().saturating_sub(BLOCKS_AT_ONCE));
            let step = futures::future::try_join(engine.weigh(batch.clone()), engine.children(batch));
            let (weight, children) = self.paced(step).await?;
            bytes += weight;
            unweighed.extend(children.into_iter().flatten().filter(|block| marks.insert(block)));
        }
        Ok(bytes)
    }
}
