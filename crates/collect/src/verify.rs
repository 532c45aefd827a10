//! Checking that every object reads back, in time linear in what is stored, however much is shared.
//!
//! Storage nodes read every run once, and vouch for the sound data blocks. Then each object's tree is
//! walked, remembering the subtrees seen. Whatever nobody vouched for is read as a client would read it.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use onefold_block::{Address, Error, Result, RunId};
use onefold_control::{MOST_SPOILT, Phase};
use onefold_engine::{Checked, Engine, Marks};
use onefold_objects::{Inventory, Item, LostKeys};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Task;
use crate::task::stored;
use crate::work::Work;

const OBJECTS_AT_ONCE: usize = 16;
/// With keys of up to 1 KiB, this many fit in a message.
const MOST_NAMED: usize = 20_000;
const MOST_RANGES: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    pub objects: u64,
    /// Runs in which parity undid damage.
    pub repaired: u64,
    /// Objects and parts of unfinished uploads.
    pub damaged_objects: u64,
    /// The first of them, as `BUCKET/KEY`.
    pub damaged: Vec<String>,
    /// Some range cannot be served in full, so objects may not have been reached.
    pub damaged_metadata: bool,
    /// A sentence on each way in which it is.
    pub problems: Vec<String>,
    pub lost_ranges: Vec<LostKeys>,
}

struct Walk<'a> {
    engine: &'a Engine,
    /// Blocks whose whole subtrees are sound, and those whose are not.
    whole: Mutex<Marks>,
    broken: Mutex<Marks>,
    /// The pointer blocks that cannot be read themselves.
    lost: Mutex<Marks>,
    spoilt: Mutex<BTreeSet<RunId>>,
}

impl Work {
    /// Also gives the pointer blocks that are lost.
    pub async fn verify(&self) -> Result<(Verification, Marks)> {
        let inventory = self.collector.objects()?.inventory_of_remains().await.map_err(stored)?;
        let (engine, (whole, broken, lost, spoilt)) = (&self.collector.parts.engine, Default::default());
        let walk = Walk { engine, whole, broken, lost, spoilt };
        let found = self.check_objects(&inventory, &walk).await;
        // Otherwise blocks that were rightly collected could pass for damage.
        inventory.confirm().await?;
        engine.report_spoilt(walk.spoilt.into_inner().into_iter().collect()).await?;
        Ok((found?, walk.lost.into_inner()))
    }

    async fn check_objects(&self, inventory: &Inventory, walk: &Walk<'_>) -> Result<Verification> {
        let found = Mutex::new(Verification::of_metadata(inventory));
        let take = |checked: Checked| {
            walk.whole.lock().merge(&checked.sound);
            found.lock().repaired += checked.repaired;
        };
        self.over_runs(Phase::CheckingRuns, Task::Check, take).await?;

        self.enter(Phase::WalkingObjects, None);
        let mut found = found.into_inner();
        for range in inventory.ranges() {
            let mut items = range.map_ok(|item| walk.judge(item)).try_buffered(OBJECTS_AT_ONCE).boxed();
            while let Some((item, is_sound)) = items.try_next().await? {
                found.count(inventory, &item, is_sound);
                self.advance(1);
            }
        }
        Ok(found)
    }
}

impl Verification {
    fn of_metadata(inventory: &Inventory) -> Self {
        let unmerged = |why| format!("The latest updates of a key range could not be checked ({why})");
        let mut problems: Vec<String> = inventory.unmerged.iter().map(unmerged).collect();
        problems.extend(inventory.has_lost_nodes().then(|| "Nodes of the metadata tree are lost".into()));
        problems.extend(inventory.has_lost_catalog().then(|| "They held accounts and buckets".into()));
        let lost_ranges = inventory.lost_keys().into_iter().take(MOST_RANGES).collect();
        Self { damaged_metadata: !problems.is_empty(), problems, lost_ranges, ..Self::default() }
    }

    fn count(&mut self, inventory: &Inventory, item: &Item, is_sound: bool) {
        self.objects += u64::from(item.is_version);
        self.damaged_objects += u64::from(!is_sound);
        if !is_sound && self.damaged.len() < MOST_NAMED {
            let bucket = inventory.buckets.get(&item.bucket).map_or("(an unknown bucket)", String::as_str);
            let note = match item.id {
                Some(id) => format!(" (version {id})"),
                None if item.is_version => String::new(),
                None => " (a part of an unfinished upload)".into(),
            };
            self.damaged.push(format!("{bucket}/{}{note}", String::from_utf8_lossy(&item.key)));
        }
    }
}

impl Walk<'_> {
    async fn judge(&self, item: Item) -> Result<(Item, bool)> {
        match item.root {
            Some(root) => self.is_sound(root).await.map(|is_sound| (item, is_sound)),
            None => Ok((item, true)),
        }
    }

    async fn is_sound(&self, block: Address) -> Result<bool> {
        if self.whole.lock().contains(block.run, block.number) {
            return Ok(true);
        } else if self.broken.lock().contains(block.run, block.number) {
            return Ok(false);
        }
        let is_sound = self.read_subtree(block).await?;
        if is_sound { &self.whole } else { &self.broken }.lock().insert(&block);
        Ok(is_sound)
    }

    fn read_subtree(&self, block: Address) -> BoxFuture<'_, Result<bool>> {
        let read = async move {
            let children = match self.engine.check_block(block).await {
                Err(Error::Damaged(_)) => {
                    self.note_loss(block);
                    return Ok(false);
                }
                children => children?,
            };
            let mut is_sound = true;
            for child in children {
                // One lost chunk settles it, but garbage collection must know of every lost pointer block.
                if is_sound || child.run.is_tree() {
                    is_sound &= self.is_sound(child).await?;
                }
            }
            Ok(is_sound)
        };
        read.boxed()
    }

    fn note_loss(&self, block: Address) {
        if block.run.is_tree() {
            self.lost.lock().insert(&block);
        }
        let mut spoilt = self.spoilt.lock();
        if spoilt.len() < MOST_SPOILT {
            spoilt.insert(block.run);
        }
    }
}
