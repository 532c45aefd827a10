//! Checking that every object reads back, in time linear in what is stored, however much is shared.
//!
//! Storage nodes read every run once, and vouch for the sound data blocks. Then each object's tree is
//! walked, remembering the subtrees seen. Whatever nobody vouched for is read as a client would read it.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use onefold_block::{Address, Error, Result};
use onefold_control::Phase;
use onefold_engine::{Checked, Engine, Marks};
use onefold_objects::{Inventory, Item};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Task;
use crate::work::Work;

const OBJECTS_AT_ONCE: usize = 16;
/// With keys of up to 1 KiB, this many fit in a message.
const MOST_NAMED: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    pub objects: u64,
    /// Runs in which parity undid damage.
    pub repaired: u64,
    /// Objects and parts of unfinished uploads.
    pub damaged_objects: u64,
    /// The first of them, as `BUCKET/KEY`.
    pub damaged: Vec<String>,
    /// A node of the metadata tree cannot be read, so some objects may not have been reached.
    pub damaged_metadata: bool,
}

struct Walk<'a> {
    engine: &'a Engine,
    /// Blocks whose whole subtrees are sound, and those whose are not.
    whole: Mutex<Marks>,
    broken: Mutex<Marks>,
}

impl Work {
    pub async fn verify(&self, inventory: &Inventory) -> Result<Verification> {
        let walk =
            Walk { engine: &self.collector.parts.engine, whole: Mutex::default(), broken: Mutex::default() };
        let found = Mutex::new(Verification::default());
        let take = |checked: Checked| {
            walk.whole.lock().merge(&checked.sound);
            found.lock().repaired += checked.repaired;
        };
        self.over_runs(Phase::CheckingRuns, Task::Check, take).await?;

        self.enter(Phase::WalkingObjects, None);
        let mut found = found.into_inner();
        for range in inventory.ranges() {
            let mut items = range.map_ok(|item| walk.judge(item)).try_buffered(OBJECTS_AT_ONCE).boxed();
            while let Some(judged) = items.next().await {
                match judged {
                    Ok((item, is_sound)) => found.count(inventory, &item, is_sound),
                    Err(Error::Damaged(_)) => found.damaged_metadata = true,
                    Err(error) => return Err(error),
                }
                self.advance(1);
            }
        }
        // The listing may have come from cached nodes.
        for root in inventory.roots() {
            found.damaged_metadata |= found.damaged_objects == 0 && !walk.is_sound(root).await?;
        }
        Ok(found)
    }
}

impl Verification {
    fn count(&mut self, inventory: &Inventory, item: &Item, is_sound: bool) {
        self.objects += u64::from(item.is_version);
        self.damaged_objects += u64::from(!is_sound);
        if !is_sound && self.damaged.len() < MOST_NAMED {
            let bucket = inventory.buckets.get(&item.bucket).map_or("(a deleted bucket)", String::as_str);
            let note = if item.is_version { "" } else { " (a part of an unfinished upload)" };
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
                Err(Error::Damaged(_)) => return Ok(false),
                children => children?,
            };
            for child in children {
                if !self.is_sound(child).await? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        read.boxed()
    }
}
