//! Changing a bucket's settings.

use std::sync::Arc;

use crate::catalog::{Edit, State};
use crate::{Bucket, Objects, Refusal, Result};

impl Objects {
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
            new.revision += 1;
            let new = Arc::new(new);
            Ok((vec![Edit::PutBucket(new.clone())], new))
        };
        self.ranges.change_catalog(decide).await
    }
}
