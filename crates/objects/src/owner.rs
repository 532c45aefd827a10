//! The seam between the node that takes a request and the owner of its key.
//!
//! All that crosses it is an [`Update`] or a [`Query`] and its answer: small, serializable values. Data
//! never does, except a root small enough to ride in the log.

use std::sync::Arc;

use bytes::Bytes;
use onefold_env::Env;
use onefold_meta::{Map, Tally};
use tokio::sync::RwLock;

use crate::catalog::{Catalog, Edit};
use crate::layout::{self, Place, Space, end_of};
use crate::query::Query;
use crate::update::Update;
use crate::{BucketId, Refusal, Result, Summary, Timestamp};

pub struct Owner {
    map: Map,
    catalog: Arc<Catalog>,
    env: Env,
    /// An update holds its bucket's gate shared until it has committed. Deleting the bucket holds it alone.
    gates: [RwLock<()>; 64],
}

impl Owner {
    pub fn new(map: Map, catalog: Arc<Catalog>, env: Env) -> Self {
        Self { map, catalog, env, gates: std::array::from_fn(|_| RwLock::default()) }
    }

    /// Applies `update` under its key's lock, and tells which version it made, if any.
    pub async fn update(&self, update: Update) -> Result<Option<Summary>> {
        let _open = self.gate(update.bucket).read().await;
        let bucket = self.catalog.read(|state| state.bucket(update.bucket)).await??;
        let family = update.family();
        let mut transaction = self.map.lock(family.prefix()).await?;
        let now = Timestamp::now(&self.env);
        let outcome = update.change.apply(&mut transaction, &bucket, &family, now).await;
        // A refusal has written nothing, and its commit proves that what it read was current.
        transaction.commit().await?;
        outcome
    }

    pub async fn ask<Q: Query>(&self, bucket: BucketId, query: Q) -> Result<Q::Answer> {
        let view = self.map.snapshot().await?;
        // Looked up second: if the bucket is there now, it was there in the view.
        let bucket = self.catalog.read(|state| state.bucket(bucket)).await??;
        query.answer(&view, &bucket).await
    }

    /// What the objects and parts of all buckets add up to.
    pub async fn tally(&self) -> Result<Tally> {
        Ok(self.map.snapshot().await?.tally(layout::OBJECTS, &end_of(layout::OBJECTS)).await?)
    }

    /// Deletes a bucket that has no versions, along with its unfinished uploads.
    pub async fn delete_bucket(&self, id: BucketId) -> Result<()> {
        // The first look keeps a hopeless request from holding up the bucket's writers.
        self.require_empty(id).await?;
        let _closed = self.gate(id).write().await;
        self.flush(id).await?;
        self.require_empty(id).await?;
        // The name goes last, so that a crash leaves no entry that nothing leads to.
        for space in [Space::objects(id), Space::upload_index(id)] {
            let from = Bytes::from(space.prefix(b""));
            let mut transaction = self.map.lock(&from).await?;
            transaction.delete_range(from.clone(), end_of(&from));
            transaction.commit().await?;
        }
        self.catalog.change(|state| Ok((Edit::RemoveBucket(state.bucket(id)?), ()))).await
    }

    /// An update whose caller gave up has left the gate, but may still be on its way into the log. The log
    /// keeps order, so a commit that changes nothing waits for it.
    async fn flush(&self, id: BucketId) -> Result<()> {
        let unused = Bytes::from(Space::objects(id).prefix(b""));
        let mut transaction = self.map.lock(&unused).await?;
        transaction.delete(unused);
        Ok(transaction.commit().await?)
    }

    async fn require_empty(&self, id: BucketId) -> Result<()> {
        let from = Space::objects(id).prefix(b"");
        let mut entries = self.map.snapshot().await?.scan(&from, &end_of(&from));
        while let Some((entry, _)) = entries.next().await? {
            let place = Place::new(entry)?;
            if place.is_version() {
                return Err(Refusal::BucketNotEmpty.into());
            }
            entries.seek(&end_of(place.family()));
        }
        Ok(())
    }

    fn gate(&self, bucket: BucketId) -> &RwLock<()> {
        &self.gates[bucket.0 as usize % self.gates.len()]
    }
}
