//! The operations on accounts, buckets and whole objects. Whether a caller may do them is not decided here.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use onefold_content::Contents;
use onefold_env::Env;
use onefold_meta::Map;
use tokio::task::coop::unconstrained;

use crate::catalog::{Catalog, Edit, State};
use crate::owner::Owner;
use crate::query::{GetObject, ListObjects};
use crate::update::{Change, Update};
use crate::version::Draft;
use crate::{
    Account, AccountId, Algorithm, Attributes, Bucket, BucketId, Checksum, Conditions, Data, Details, ETag,
    KeyPair, Listing, Object, Page, Refusal, Result, Role, Scope, Summary, Timestamp, Versioning,
};

/// Every bucket is held in memory, so there must be a bound. It is AWS's default.
const BUCKETS_PER_ACCOUNT: usize = 10_000;

#[derive(Clone)]
pub struct Objects {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) owner: Arc<Owner>,
    pub(crate) contents: Contents,
    pub(crate) env: Env,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub buckets: u64,
    pub objects: u64,
    /// Of objects, and of the parts of unfinished uploads.
    pub logical_bytes: u64,
}

impl Objects {
    pub async fn open(map: Map, contents: Contents, env: Env) -> Result<Self> {
        let catalog = Arc::new(Catalog::open(map.clone()).await?);
        let owner = Arc::new(Owner::new(map, catalog.clone(), env.clone()));
        Ok(Self { catalog, owner, contents, env })
    }

    pub async fn usage(&self) -> Result<Usage> {
        let tally = self.owner.tally().await?;
        let buckets = self.catalog.read(|state| state.buckets.len() as u64).await?;
        Ok(Usage { buckets, objects: tally.objects, logical_bytes: tally.bytes })
    }

    pub async fn root_key(&self) -> Result<Option<KeyPair>> {
        self.catalog.read(|state| state.accounts.get(&AccountId::ROOT)?.keys.first().cloned()).await
    }

    /// Creates the root account, or replaces its key and keeps all else.
    pub async fn set_root_key(&self, key: KeyPair) -> Result<()> {
        let root = |state: &State| match state.accounts.get(&AccountId::ROOT) {
            Some(root) => Account { keys: vec![key], ..Account::clone(root) },
            None => Account::new(AccountId::ROOT, "root", key, &self.env.random),
        };
        self.put_account(root).await.map(drop)
    }

    pub async fn create_account(&self, name: &str, key: KeyPair) -> Result<Arc<Account>> {
        self.put_account(|state| Account::new(AccountId(state.next_id()), name, key, &self.env.random)).await
    }

    async fn put_account(&self, make: impl FnOnce(&State) -> Account) -> Result<Arc<Account>> {
        let decide = |state: &State| {
            let account = Arc::new(make(state));
            let mut holders = account.keys.iter().filter_map(|key| state.by_access_key.get(&key.access_key));
            if holders.any(|holder| holder.id != account.id) {
                return Err(Refusal::AccessKeyTaken);
            }
            Ok((Edit::PutAccount(account.clone()), account))
        };
        self.catalog.change(decide).await
    }

    pub async fn account_with_key(&self, access_key: &str) -> Result<Option<Arc<Account>>> {
        self.catalog.read(|state| state.by_access_key.get(access_key).cloned()).await
    }

    pub async fn bucket(&self, name: &str) -> Result<Arc<Bucket>> {
        Ok(self.catalog.read(|state| state.buckets.get(name).cloned()).await?.ok_or(Refusal::NoSuchBucket)?)
    }

    /// In order of name.
    pub async fn buckets(&self, owner: AccountId) -> Result<Vec<Arc<Bucket>>> {
        self.catalog.read(|state| state.buckets_of(owner).cloned().collect()).await
    }

    pub async fn create_bucket(&self, owner: AccountId, name: &str, region: &str) -> Result<Arc<Bucket>> {
        let decide = |state: &State| {
            match state.buckets.get(name) {
                Some(bucket) if bucket.owner == owner => return Err(Refusal::BucketExists),
                Some(_) => return Err(Refusal::BucketTaken),
                None if state.buckets_of(owner).count() >= BUCKETS_PER_ACCOUNT => {
                    return Err(Refusal::TooManyBuckets);
                }
                None => {}
            }
            let bucket = Arc::new(Bucket {
                id: BucketId(state.next_id()),
                name: name.into(),
                owner,
                created: Timestamp::now(&self.env),
                region: region.into(),
                versioning: Versioning::Off,
                object_lock: false,
                default_retention: None,
            });
            Ok((Edit::PutBucket(bucket.clone()), bucket))
        };
        self.catalog.change(decide).await
    }

    /// A racing write either comes first and keeps the bucket, or is refused. Unfinished uploads go with it.
    pub async fn delete_bucket(&self, bucket: &Bucket) -> Result<()> {
        self.owner.delete_bucket(bucket.id).await
    }

    pub async fn get(&self, bucket: &Bucket, key: Bytes) -> Result<Object> {
        self.owner.ask(bucket.id, GetObject { key }).await
    }

    pub async fn list(&self, bucket: &Bucket, listing: Listing) -> Result<Page<Summary>> {
        self.owner.ask(bucket.id, ListObjects(listing)).await
    }

    pub async fn put(
        &self,
        bucket: &Bucket,
        key: Bytes,
        data: Data,
        attributes: Attributes,
        conditions: Conditions,
    ) -> Result<Summary> {
        let draft = Draft {
            size: data.size,
            etag: ETag::whole(data.md5),
            checksum: data.digest.map(Checksum::full),
            details: Details { domain: data.domain, attributes, ..Details::default() },
            content: data.content,
        };
        self.make_version(bucket, key, Change::Put { draft, conditions }).await
    }

    /// Within a dedup domain the copy shares the source's tree, ETag and parts; across domains it is
    /// written anew. It has a checksum by `algorithm`, or else by the source's.
    pub async fn copy(
        &self,
        source: Object,
        bucket: &Bucket,
        key: Bytes,
        attributes: Attributes,
        algorithm: Option<Algorithm>,
        conditions: Conditions,
    ) -> Result<Summary> {
        let Summary { size, etag, mut checksum, .. } = source.summary;
        let domain = self.domain(bucket).await?.id;
        if source.details.domain != domain {
            let algorithm = algorithm.or(checksum.map(|checksum| checksum.digest.algorithm()));
            let mut writer = self.writer(bucket, size, algorithm).await?;
            writer.write_range_of(self, &source, 0..size).await?;
            return self.put(bucket, key, writer.finish(Role::Object).await?, attributes, conditions).await;
        }
        let mut segments = source.details.segments.clone();
        if let Some(algorithm) = algorithm
            && checksum.is_none_or(|old| old.scope == Scope::Composite || old.digest.algorithm() != algorithm)
        {
            checksum = Some(Checksum::full(self.digest(&source, algorithm).await?));
            segments.iter_mut().for_each(|segment| segment.digest = None);
        }
        let details = Details { domain, attributes, segments, ..Details::default() };
        let draft = Draft { size, etag, checksum, details, content: source.content };
        self.make_version(bucket, key, Change::Put { draft, conditions }).await
    }

    /// Without conditions, deleting a key that is not there succeeds.
    pub async fn delete(&self, bucket: &Bucket, key: Bytes, conditions: Conditions) -> Result<()> {
        self.change(bucket, key, Change::Delete { conditions }).await
    }

    /// Deletes each key on its own, but all at once, so that they share syncs of the log.
    pub async fn delete_all(&self, bucket: &Bucket, keys: Vec<(Bytes, Conditions)>) -> Vec<Result<()>> {
        let deletes = keys.into_iter().map(|(key, conditions)| self.delete(bucket, key, conditions));
        // Within tokio's budget for one turn, only some dozens would reach the log together.
        unconstrained(join_all(deletes)).await
    }

    pub(crate) async fn change(&self, bucket: &Bucket, key: Bytes, change: Change) -> Result<()> {
        self.owner.update(Update { bucket: bucket.id, key, change }).await.map(drop)
    }

    pub(crate) async fn make_version(&self, bucket: &Bucket, key: Bytes, change: Change) -> Result<Summary> {
        let made = self.owner.update(Update { bucket: bucket.id, key, change }).await?;
        Ok(made.expect("a put or a completion makes a version"))
    }
}
