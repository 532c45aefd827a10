//! The crate's behaviour on the in-memory store.

mod catalog;
mod formats;
mod listings;
mod objects;
mod uploads;

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use onefold_block::{MemoryStore, OwnerId};
use onefold_content::Contents;
use onefold_env::Env;
use onefold_meta::{Config, Map};

use crate::*;

struct Store {
    blocks: MemoryStore,
    map: Map,
    objects: Objects,
    bucket: Arc<Bucket>,
}

impl Store {
    /// With a root account and its bucket.
    async fn new() -> Self {
        Self::open(MemoryStore::default(), Config::default()).await
    }

    async fn open(blocks: MemoryStore, config: Config) -> Self {
        let (env, shared) = (Env::simulated(blocks.block_count() as u64), Arc::new(blocks.clone()));
        let map = Map::open(shared.clone(), shared.clone(), OwnerId(1), env.clone(), config).await.unwrap();
        let objects =
            Objects::open(map.clone(), Contents::new(shared, env.clone(), 64 << 20), env).await.unwrap();
        if objects.root_key().await.unwrap().is_none() {
            objects.set_root_key(key_pair("root")).await.unwrap();
            objects.create_bucket(AccountId::ROOT, "bucket", "").await.unwrap();
        }
        Self { blocks, map, bucket: objects.bucket("bucket").await.unwrap(), objects }
    }

    /// With nothing in the log and nothing cached.
    async fn restart(self) -> Self {
        self.map.merge().await.unwrap();
        Self::open(self.blocks, Config::default()).await
    }

    async fn data(&self, bytes: &[u8], role: Role, algorithm: Option<Algorithm>) -> Data {
        let mut writer = self.objects.writer(&self.bucket, bytes.len() as u64, algorithm).await.unwrap();
        writer.write(Bytes::copy_from_slice(bytes)).await.unwrap();
        writer.finish(role).await.unwrap()
    }

    async fn put_if(&self, name: &str, bytes: &[u8], conditions: Conditions) -> Result<Summary> {
        let data = self.data(bytes, Role::Object, None).await;
        self.objects.put(&self.bucket, key(name), data, Vec::new(), conditions).await
    }

    async fn put(&self, name: &str, bytes: &[u8]) -> Summary {
        self.put_if(name, bytes, Conditions::default()).await.unwrap()
    }

    async fn get(&self, name: &str) -> Result<Object> {
        self.objects.get(&self.bucket, key(name)).await
    }

    async fn bytes(&self, object: &Object) -> Vec<u8> {
        let pieces: Vec<_> = self.objects.read(object, 0..object.summary.size).try_collect().await.unwrap();
        pieces.concat()
    }

    async fn start_upload(&self, name: &str) -> UploadId {
        self.objects.create_upload(&self.bucket, key(name), Vec::new(), None).await.unwrap()
    }

    async fn put_part(&self, name: &str, id: UploadId, number: i64, bytes: &[u8]) -> Result<ChosenPart> {
        let data = self.data(bytes, Role::Part, Some(Algorithm::Crc32)).await;
        let number = PartNumber::new(number).unwrap();
        let part = self.objects.put_part(&self.bucket, key(name), id, number, data).await?;
        Ok(ChosenPart { number, etag: part.etag, digest: part.digest })
    }

    async fn usage(&self) -> (u64, u64) {
        let usage = self.objects.usage().await.unwrap();
        (usage.objects, usage.logical_bytes)
    }
}

fn key(name: &str) -> Bytes {
    Bytes::copy_from_slice(name.as_bytes())
}

fn key_pair(name: &str) -> KeyPair {
    KeyPair { access_key: name.into(), secret_key: "secret".into() }
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let random = onefold_env::Random::seeded(seed);
    (0..len.div_ceil(4096)).map(|_| random.bytes::<4096>()).collect::<Vec<_>>().as_flattened()[..len].to_vec()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T>) -> Refusal {
    match result {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}
