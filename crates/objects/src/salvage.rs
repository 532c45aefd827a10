//! Giving up the metadata that is lost beyond repair, so that every range serves and merges again.
//!
//! It works on the control state and on checkpointed trees, since a damaged range may not open. Each step
//! begins a new tenure, whose owner replays the log onto what is left. All of it may be repeated.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::{DiskId, Epoch, Error::Deposed, OwnerId};
use onefold_control::{Acceptance, Change, Loss};
use onefold_meta::{Gap, Pruned};
use tokio::time::{Instant, sleep};

use crate::catalog::{Edit, State, unissued_id};
use crate::inventory::{Inventory, checkpoints};
use crate::layout::{self, Place, Space, overlap};
use crate::ranges::unavailable;
use crate::sweep::{Task, Tree};
use crate::{AccountId, Bucket, BucketId, Error, Object, Objects, Result, Versioning};

/// How long the ranges may take to open, or to find that their logs are lost.
const OPENING: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(250);
/// A merge or a cycle of collection may come between writing a tree and committing it.
const ATTEMPTS: usize = 20;

const KEYS_DROPPED: &str = "Any encryption keys recorded there are gone, unless a node had them in memory: \
    run `nodectl secrets import` with the latest export before writing encrypted objects";

impl Objects {
    /// `disks` are those that stay, all in service. Adds a sentence to `told` for each thing given up.
    pub async fn salvage(&self, disks: &BTreeSet<DiskId>, told: &mut Vec<String>) -> Result<()> {
        let control = &self.ranges.control;
        for Tree { span, root } in checkpoints(&*control.current().await?, layout::everything()) {
            let suspects = self.ranges.maps.gaps(root, span.clone()).await?;
            self.prune(disks, span, suspects, told).await?;
        }
        let mut deadline = Instant::now() + OPENING;
        // Calling on a range is what makes its owner find out that the log is lost.
        while let Err(error) = self.roots(Epoch::default()).await {
            for (log, _) in control.current().await?.lost_logs().into_iter().filter(|(_, accepted)| !accepted)
            {
                control.change(Change::Loss(Loss::Accept(disks.clone(), Acceptance::Log(log)))).await?;
                told.push(format!(
                    "Log {log} was reopened from the disks that are left. Writes and deletes of the last \
                     seconds before the failure may be undone"
                ));
                told.extend((log == OwnerId(0)).then(|| KEYS_DROPPED.into()));
                deadline = Instant::now() + OPENING;
            }
            if Instant::now() > deadline {
                return Err(error);
            }
            sleep(RETRY).await;
        }
        if control.current().await?.losses.accepted > 0 { self.adopt_orphans(told).await } else { Ok(()) }
    }

    /// The ranges may have been split or joined since `suspects` were found in `span`.
    async fn prune(
        &self,
        disks: &BTreeSet<DiskId>,
        span: Range<Bytes>,
        suspects: Vec<Gap>,
        told: &mut Vec<String>,
    ) -> Result<()> {
        let (mut from, mut attempts) = (span.start, 0);
        while from < span.end && !suspects.is_empty() {
            match self.prune_range(disks, &from, &suspects, told).await {
                Ok(end) => from = end,
                Err(Error::Store(Deposed)) if attempts < ATTEMPTS => attempts += 1,
                Err(Error::Store(Deposed)) => {
                    return Err(unavailable("the metadata or the set of disks keeps changing").into());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Prunes the range that holds `key`, and returns its end.
    async fn prune_range(
        &self,
        disks: &BTreeSet<DiskId>,
        key: &Bytes,
        suspects: &[Gap],
        told: &mut Vec<String>,
    ) -> Result<Bytes> {
        let state = self.ranges.control.current().await?;
        let mut trees = checkpoints(&state, layout::everything()).into_iter();
        let (range, Tree { span, root }) =
            state.ranges.holding(key).zip(trees.find(|tree| tree.span.contains(key))).ok_or(Deposed)?;
        let pruned = self.ranges.maps.prune(root, span.clone(), suspects).await?;
        let Some((old, Pruned { root: new, gaps })) = root.zip(pruned) else { return Ok(span.end) };

        // Buckets that are made from now on have lost nothing.
        let limit = Space::objects(BucketId(unissued_id(state.losses.accepted + 1))).span().start;
        let kept = gaps.iter().map(|gap| gap.span.start.to_vec()..(&gap.span.end).min(&limit).to_vec());
        let kept = kept.filter(|gap| !gap.is_empty()).collect();
        let tree =
            Acceptance::Tree { tenure: range.tenure, epoch: state.collection.epoch, old, new, gaps: kept };
        self.ranges.control.change(Change::Loss(Loss::Accept(disks.clone(), tree))).await?;

        told.push(match gaps.iter().map(|gap| gap.objects).sum::<Option<u64>>() {
            _ if gaps.is_empty() => "Lost nodes of the metadata tree were stored again from memory".into(),
            Some(objects) => format!("Nodes of the metadata tree were dropped. Objects in them: {objects}"),
            None => "The whole metadata tree of a key range was dropped".into(),
        });
        if gaps.iter().any(|gap| layout::reaches_catalog(&gap.span)) {
            told.push(
                "Accounts and buckets recorded there are gone, unless a node had them in memory".into(),
            );
        }
        let keys = layout::under(layout::KEYRING).start..layout::under(layout::NAMED_KEYS).end;
        told.extend(gaps.iter().any(|gap| overlap(&gap.span, &keys).is_some()).then(|| KEYS_DROPPED.into()));
        Ok(span.end)
    }

    /// Gives the root account the buckets that have lost their account, and the objects that have lost their
    /// bucket.
    pub(crate) async fn adopt_orphans(&self, told: &mut Vec<String>) -> Result<()> {
        let inventory = self.inventory().await?;
        let mut nameless = inventory.buckets_in_use().await?;
        self.read_fresh(|state| {
            state.buckets.values().for_each(|bucket| _ = nameless.remove(&bucket.id));
            nameless.retain(|&id| state.deletion(id).is_none());
        })
        .await?;
        for id in nameless {
            // A bucket that was deleted since the inventory has nothing left by now.
            if self.ranges.sweep(Space::objects(id).span(), Task::Measure).await?.tally == Default::default()
            {
                continue;
            }
            let object_lock = has_locks(&inventory, id).await?;
            let versioning = if object_lock || inventory.has_versions(id).await? {
                Versioning::Enabled
            } else {
                Versioning::Off
            };
            let adopt = |state: &State| {
                if state.buckets.values().any(|bucket| bucket.id == id) {
                    return Ok((Vec::new(), None));
                }
                let mut name = format!("lost-{}", id.0);
                while state.buckets.contains_key(&name) {
                    name.push('x');
                }
                let bucket = Arc::unwrap_or_clone(self.new_bucket(id, AccountId::ROOT, &name, ""));
                Ok((vec![Edit::PutBucket(Bucket { versioning, object_lock, ..bucket }.into())], Some(name)))
            };
            let name = self.ranges.change_catalog(adopt).await?;
            told.extend(
                name.map(|name| format!("The objects of a lost bucket are now in root's bucket {name}")),
            );
        }

        let adopt = |state: &State| {
            let has_owner = |bucket: &Bucket| {
                bucket.owner == AccountId::ROOT || state.accounts.contains_key(&bucket.owner)
            };
            let edit = |bucket: &Arc<Bucket>| {
                let adopted = Bucket { owner: AccountId::ROOT, ..Bucket::clone(bucket) };
                let news = format!("Bucket {} has lost its account, and is now root's", bucket.name);
                (Edit::PutBucket(adopted.into()), news)
            };
            Ok(state.buckets.values().filter(|bucket| !has_owner(bucket)).map(edit).unzip())
        };
        let news: Vec<String> = self.ranges.change_catalog(adopt).await?;
        told.extend(news);
        Ok(())
    }
}

/// Whether the versions under a bucket's id show that it had Object Lock.
async fn has_locks(inventory: &Inventory, id: BucketId) -> Result<bool> {
    for mut entries in inventory.scan(Space::objects(id).span()) {
        while let Some((entry, value)) = entries.next().await? {
            if Place::new(entry)?.is_version() && Object::from_value(value)?.details.description.has_lock() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
