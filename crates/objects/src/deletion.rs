//! Deleting a bucket while other nodes write to it.
//!
//! The bucket is closed, and once every owner enforces that, searched for versions. If there are none, it is
//! removed on condition that it is still closed. A writer that has waited long enough reopens it, so a deleter
//! that dies or stalls leaves it usable. Entries are dropped only after the removal, when no write can follow.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::catalog::{Deletion, Edit, State};
use crate::layout::Space;
use crate::ranges::{Ranges, unavailable};
use crate::sweep::Task;
use crate::{Bucket, BucketId, Objects, Refusal, Result};

/// How long a closed bucket holds a writer back.
const CLOSED_FOR: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);
const ATTEMPTS: usize = 4;

impl Objects {
    /// A racing write either comes first and keeps the bucket, or is refused. Unfinished uploads go with it.
    pub async fn delete_bucket(&self, bucket: &Bucket) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let id = self.ranges.fresh(|state| self.bucket_in(state, bucket)).await??.id;
            // The first look keeps a hopeless request from holding up the bucket's writers.
            if self.ranges.has_version(id).await? {
                return Err(Refusal::BucketNotEmpty.into());
            }
            let close = |state: &State| {
                let bucket = self.bucket_in(state, bucket)?;
                let closed = state.deletion(bucket.id).unwrap_or(Deletion::Closed(state.version));
                Ok((vec![Edit::SetDeletion(bucket.id, Some(closed))], (bucket, closed)))
            };
            let (bucket, closed) = self.ranges.change_catalog(close).await?;
            if self.ranges.has_version(bucket.id).await? {
                self.ranges.end_deletion(bucket.id, closed).await?;
                return Err(Refusal::BucketNotEmpty.into());
            }
            let remove = |state: &State| {
                if state.deletion(bucket.id) != Some(closed) {
                    return Ok((Vec::new(), false));
                }
                let removed = Edit::SetDeletion(bucket.id, Some(Deletion::Removed));
                Ok((vec![Edit::RemoveBucket(bucket.clone()), removed], true))
            };
            if self.ranges.change_catalog(remove).await? {
                self.ranges.purge(bucket.id).await;
                return Ok(());
            }
        }
        Err(unavailable("writers keep reopening the bucket").into())
    }
}

impl Ranges {
    /// Returns once this closing of the bucket is over.
    pub(crate) async fn outwait(&self, id: BucketId, closed: Deletion) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < CLOSED_FOR {
            self.catch_up().await?;
            if self.catalog.read(|state| state.deletion(id)) != Some(closed) {
                return Ok(());
            }
            sleep(POLL).await;
        }
        self.end_deletion(id, closed).await
    }

    /// Drops what is left of a removed bucket. After a failure the catalog's owner tries again.
    pub(crate) async fn purge(&self, id: BucketId) {
        let purge = async {
            // An owner that has not heard of the removal would answer as if the bucket were empty.
            self.fresh(|_| ()).await?;
            for space in [Space::objects(id), Space::upload_index(id)] {
                self.sweep(space.span(), Task::Delete).await?;
            }
            self.end_deletion(id, Deletion::Removed).await
        };
        if let Err(error) = purge.await {
            tracing::debug!(%error, bucket = id.0, "a deleted bucket's uploads remain for now");
        }
    }

    async fn end_deletion(&self, id: BucketId, stage: Deletion) -> Result<()> {
        let edit = |state: &State| (state.deletion(id) == Some(stage)).then_some(Edit::SetDeletion(id, None));
        self.change_catalog(|state| Ok((Vec::from_iter(edit(state)), ()))).await
    }

    async fn has_version(&self, id: BucketId) -> Result<bool> {
        Ok(self.sweep(Space::objects(id).span(), Task::FindVersion).await?.has_version)
    }
}
