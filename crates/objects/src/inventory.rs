//! The whole map as trees of blocks, for garbage collection and for walks over every object.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::record::Record;
use onefold_block::{Address, Epoch, Error::Damaged, Hold};
use onefold_control::State;
use onefold_meta::Cursor;
use serde::{Deserialize, Serialize};

use crate::layout::{self, Place, Space, overlap};
use crate::sweep::{Task, Tree};
use crate::{Bucket, BucketId, Error, LostKeys, Object, Objects, Rank, Result, Summary, VersionId};

const BUCKETS_AT_ONCE: usize = 16;

/// Every range's tree at some moment after it was asked for, kept from being collected.
pub struct Inventory {
    objects: Objects,
    trees: Vec<Tree>,
    hold: Arc<dyn Hold>,
    pub buckets: BTreeMap<BucketId, String>,
    /// Where the trees have lost nodes, in order.
    gaps: Vec<Range<Bytes>>,
    /// Why the latest updates of some ranges are not in it.
    pub unmerged: BTreeSet<String>,
}

/// A version of an object, or an entry that is none: a delete marker, an unfinished upload or a part.
pub struct Item {
    pub bucket: BucketId,
    pub key: Bytes,
    pub is_version: bool,
    /// Of a version, unless that is `null`.
    pub id: Option<VersionId>,
    pub size: u64,
    pub root: Option<Address>,
}

#[derive(Serialize, Deserialize)]
pub struct BucketUsage {
    pub name: String,
    /// The name of its owner.
    pub account: String,
    pub quota: Option<u64>,
    pub objects: u64,
    /// Of objects, and of the parts of unfinished uploads.
    pub logical_bytes: u64,
}

fn roots(trees: &[Tree]) -> Vec<Address> {
    trees.iter().filter_map(|tree| tree.root).collect()
}

/// The trees of the ranges within `span`, without what their logs hold.
pub(crate) fn checkpoints(state: &State, span: Range<Bytes>) -> Vec<Tree> {
    let tree = |(start, range): (&[u8], onefold_control::Range)| {
        let end = state.ranges.next_start(start).unwrap_or(layout::END);
        let span = overlap(&span, &(Bytes::copy_from_slice(start)..Bytes::copy_from_slice(end)))?;
        Some(Tree { span, root: state.logs.get(&range.log)?.root })
    };
    state.ranges.iter().filter_map(tree).collect()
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
        let (gaps, unmerged) = Default::default();
        Ok(Inventory { objects: self.clone(), trees, hold, buckets: buckets.await?, gaps, unmerged })
    }

    /// As much as damage allows. It reads every node, to learn which are lost.
    pub async fn inventory_of_remains(&self) -> Result<Inventory> {
        let look_up = || async {
            let ranges = checkpoints(&*self.ranges.control.current().await?, layout::everything());
            let found = try_join_all(ranges.into_iter().map(|range| self.remains(range.span))).await?;
            let (trees, whys): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            Ok((trees.into_iter().flatten().collect::<Vec<_>>(), whys.into_iter().flatten().collect()))
        };
        let ((trees, unmerged), hold) = self.look_up_held(look_up, |(trees, _)| roots(trees)).await?;
        let (mut gaps, buckets) = (Vec::new(), BTreeMap::new());
        for Tree { span, root } in &trees {
            gaps.extend(self.ranges.maps.gaps(*root, span.clone()).await?.into_iter().map(|gap| gap.span));
        }
        let mut inventory = Inventory { objects: self.clone(), trees, hold, buckets, gaps, unmerged };
        let name = |bucket: &Bucket| (bucket.id, bucket.name.clone());
        if inventory.has_lost_catalog() {
            inventory.buckets =
                self.ranges.catalog.read(|it| it.buckets.values().map(|it| name(it)).collect());
        }
        for mut entries in inventory.scan(layout::under(layout::BUCKETS)) {
            while let Some((_, value)) = entries.next().await? {
                inventory.buckets.extend([name(&Bucket::decode(&value.bytes)?)]);
            }
        }
        Ok(inventory)
    }

    /// The trees of `span`, and why they lack its latest updates if they do.
    async fn remains(&self, span: Range<Bytes>) -> Result<(Vec<Tree>, Option<String>)> {
        let error = match self.ranges.sweep(span.clone(), Task::Settle(Epoch::default())).await {
            Err(Error::Store(error)) => error,
            found => return Ok((found?.trees, None)),
        };
        let state = self.ranges.control.current().await?;
        let why = match error {
            Damaged(why) => why,
            _ if !state.lost_logs().is_empty() => "a log is lost".into(),
            passing => return Err(passing.into()),
        };
        Ok((checkpoints(&state, span), Some(why)))
    }

    /// Of every account, in order of name. The trees carry these sums, so no object is read.
    pub async fn bucket_usage(&self) -> Result<Vec<BucketUsage>> {
        let buckets: Vec<_> = self.read_fresh(|state| state.buckets.values().cloned().collect()).await?;
        let measure = |bucket: Arc<Bucket>| async move {
            let tally = self.ranges.sweep(Space::objects(bucket.id).span(), Task::Measure).await?.tally;
            let account = self.cached_account(bucket.owner).map(|it| it.name.clone()).unwrap_or_default();
            let (name, quota) = (bucket.name.clone(), bucket.quota);
            Ok(BucketUsage { name, account, quota, objects: tally.objects, logical_bytes: tally.bytes })
        };
        stream::iter(buckets).map(measure).buffered(BUCKETS_AT_ONCE).boxed().try_collect().await
    }

    async fn trees(&self, epoch: Epoch) -> Result<Vec<Tree>> {
        Ok(self.ranges.sweep(layout::everything(), Task::Settle(epoch)).await?.trees)
    }
}

impl Inventory {
    /// The items of each range, or of each stretch between its gaps, in key order. A stream ends at its first
    /// error.
    pub fn ranges(&self) -> Vec<BoxStream<'static, onefold_block::Result<Item>>> {
        let items = |entries| stream::try_unfold(entries, next_item).boxed();
        self.scan(layout::under(layout::OBJECTS)).into_iter().map(items).collect()
    }

    pub fn has_lost_nodes(&self) -> bool {
        !self.gaps.is_empty()
    }

    pub fn has_lost_catalog(&self) -> bool {
        self.gaps.iter().any(layout::reaches_catalog)
    }

    /// Both those that have been given up and those that have not.
    pub fn lost_keys(&self) -> BTreeSet<LostKeys> {
        let accepted = self.objects.ranges.control.state().losses.gaps.clone();
        let accepted = accepted.into_iter().map(|gap| gap.start.into()..gap.end.into());
        accepted.chain(self.gaps.iter().cloned()).flat_map(|gap| LostKeys::of(gap, &self.buckets)).collect()
    }

    /// The buckets under whose ids there are entries, whether or not the catalog knows them.
    pub(crate) async fn buckets_in_use(&self) -> Result<BTreeSet<BucketId>> {
        let mut ids = BTreeSet::new();
        for mut entries in self.scan(layout::under(layout::OBJECTS)) {
            while let Some((entry, _)) = entries.next().await? {
                let id = Place::new(entry)?.bucket();
                entries.seek(&Space::objects(id).span().end);
                ids.insert(id);
            }
        }
        Ok(ids)
    }

    /// Whether the entries under a bucket's id show that it had versioning.
    pub(crate) async fn has_versions(&self, id: BucketId) -> Result<bool> {
        for mut entries in self.scan(Space::objects(id).span()) {
            while let Some((entry, value)) = entries.next().await? {
                let Some(rank) = Place::new(entry)?.rank() else { continue };
                if rank != Rank::UNVERSIONED || Object::from_value(value)?.details.description.has_lock() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(crate) fn scan(&self, wanted: Range<Bytes>) -> Vec<Cursor> {
        let mut cursors = Vec::new();
        for Tree { span, root } in &self.trees {
            let Some(span) = overlap(span, &wanted) else { continue };
            let (view, mut from) = (self.objects.ranges.maps.view(*root), span.start.clone());
            for gap in self.gaps.iter().filter_map(|gap| overlap(gap, &span)) {
                cursors.push(view.scan(&std::mem::replace(&mut from, gap.end), &gap.start));
            }
            cursors.push(view.scan(&from, &span.end));
        }
        cursors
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
    let (bucket, key, is_version) = (place.bucket(), place.key(), value.tally.objects > 0);
    let id = is_version.then(|| Summary::of(&value)).transpose()?.map(|summary| summary.id);
    let id = id.filter(|&id| id != VersionId::Null);
    Ok(Some((Item { bucket, key, is_version, id, size: value.tally.bytes, root }, entries)))
}
