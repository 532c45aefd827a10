//! The whole map as trees of blocks, for garbage collection and for walks over every object.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::{Address, Epoch, Hold};
use onefold_meta::Cursor;
use serde::{Deserialize, Serialize};

use crate::layout::{self, Place, Space, end_of};
use crate::sweep::{Task, Tree};
use crate::{BucketId, Objects, Result};

const BUCKETS_AT_ONCE: usize = 16;

/// Every range's tree at some moment after it was asked for, kept from being collected.
pub struct Inventory {
    objects: Objects,
    trees: Vec<Tree>,
    hold: Arc<dyn Hold>,
    pub buckets: BTreeMap<BucketId, String>,
}

/// A version of an object, or an entry of an unfinished upload.
pub struct Item {
    pub bucket: BucketId,
    pub key: Bytes,
    pub is_version: bool,
    pub size: u64,
    pub root: Option<Address>,
}

#[derive(Serialize, Deserialize)]
pub struct BucketUsage {
    pub name: String,
    pub objects: u64,
    /// Of objects, and of the parts of unfinished uploads.
    pub logical_bytes: u64,
}

fn roots(trees: &[Tree]) -> Vec<Address> {
    trees.iter().filter_map(|tree| tree.root).collect()
}

impl Objects {
    /// Has every owner learn of `epoch`, finish the updates that it has admitted, and merge its log.
    pub async fn roots(&self, epoch: Epoch) -> Result<Vec<Address>> {
        Ok(roots(&self.trees(epoch).await?))
    }

    pub async fn inventory(&self) -> Result<Inventory> {
        let (trees, hold) = self.look_up_held(|| self.trees(Epoch::default()), |trees| roots(trees)).await?;
        let buckets =
            self.read_fresh(|state| state.buckets.values().map(|it| (it.id, it.name.clone())).collect());
        Ok(Inventory { objects: self.clone(), trees, hold, buckets: buckets.await? })
    }

    /// Of every account, in order of name. The trees carry these sums, so no object is read.
    pub async fn bucket_usage(&self) -> Result<Vec<BucketUsage>> {
        let buckets: Vec<_> = self
            .read_fresh(|state| state.buckets.values().map(|it| (it.id, it.name.clone())).collect())
            .await?;
        let measure = |(id, name)| async move {
            let tally = self.ranges.sweep(Space::objects(id).span(), Task::Measure).await?.tally;
            Ok(BucketUsage { name, objects: tally.objects, logical_bytes: tally.bytes })
        };
        stream::iter(buckets).map(measure).buffered(BUCKETS_AT_ONCE).boxed().try_collect().await
    }

    async fn trees(&self, epoch: Epoch) -> Result<Vec<Tree>> {
        Ok(self.ranges.sweep(Bytes::new()..Bytes::from_static(layout::END), Task::Settle(epoch)).await?.trees)
    }
}

impl Inventory {
    /// The items of each range, in key order. A stream ends at its first error.
    pub fn ranges(&self) -> Vec<BoxStream<'static, onefold_block::Result<Item>>> {
        let (first, end) = (Bytes::from_static(layout::OBJECTS), end_of(layout::OBJECTS));
        let items = |Tree { span, root }: &Tree| {
            let (from, to) = ((&span.start).max(&first), (&span.end).min(&end));
            let entries = self.objects.ranges.maps.view(root.filter(|_| from < to)).scan(from, to);
            stream::try_unfold(entries, next_item).boxed()
        };
        self.trees.iter().map(items).collect()
    }

    pub fn roots(&self) -> Vec<Address> {
        roots(&self.trees)
    }

    /// Fails if blocks may have been collected from under it.
    pub async fn confirm(&self) -> onefold_block::Result<()> {
        self.objects.ranges.control.current().await?;
        self.hold.claim().map(drop)
    }
}

async fn next_item(mut entries: Cursor) -> onefold_block::Result<Option<(Item, Cursor)>> {
    let Some((entry, value)) = entries.next().await? else { return Ok(None) };
    let (place, root) = (Place::new(entry)?, value.content.addresses().first().copied());
    let (bucket, key, is_version) = (place.bucket(), place.key(), place.is_version());
    Ok(Some((Item { bucket, key, is_version, size: value.tally.bytes, root }, entries)))
}
