//! Changing a bucket's settings.

use std::sync::Arc;

use crate::catalog::{Edit, State};
use crate::{Bucket, Objects, Refusal, Result};

impl Objects {
    /// The bucket's settings for the answer to an operation on one of its keys, which has brought the cache up
    /// to date.
    pub fn settings(&self, bucket: Arc<Bucket>) -> Arc<Bucket> {
        self.cached_bucket(&bucket.name).filter(|cached| cached.owner == bucket.owner).unwrap_or(bucket)
    }

    /// Applies `change` to the bucket as it is now, perhaps more than once, and returns once every owner
    /// enforces the outcome.
    pub async fn configure_bucket(
        &self,
        bucket: &Bucket,
        change: impl Fn(&mut Bucket) -> Result<(), Refusal>,
    ) -> Result<Arc<Bucket>> {
        let decide = |state: &State| {
            let old = self.bucket_in(state, bucket)?;
            let mut new = Bucket::clone(&old);
            change(&mut new)?;
            if new == *old {
                return Ok((Vec::new(), old));
            }
            let new = Arc::new(new);
            Ok((vec![Edit::PutBucket(new.clone())], new))
        };
        self.ranges.change_catalog(decide).await
    }
}
