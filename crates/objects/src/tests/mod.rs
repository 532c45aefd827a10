//! The crate's behaviour on the in-memory store.

mod agreement;
mod catalog;
mod cluster;
mod formats;
mod keys;
mod lifecycle;
mod listings;
mod locks;
mod losses;
mod objects;
mod permits;
mod uploads;
mod versions;
mod world;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use onefold_block::{MemoryStore, NodeId, OwnerId};
use onefold_content::Contents;
use onefold_env::Env;

use self::world::World;
use crate::layout::Space;
use crate::ranges::{Held, Order};
use crate::*;

/// One access node.
struct Store {
    world: Arc<World>,
    objects: Objects,
    bucket: Arc<Bucket>,
}

impl Store {
    /// With a root account and its bucket.
    async fn new() -> Self {
        Self::open(World::new(0), NodeId(0), Balance::default()).await
    }

    async fn open(world: Arc<World>, node: NodeId, balance: Balance) -> Self {
        let objects = world.start(node, balance);
        if objects.ensure_root_key(key_pair("root")).await.unwrap() {
            objects.create_bucket(AccountId::ROOT, "bucket", "").await.unwrap();
        }
        Self { world, bucket: objects.bucket("bucket").await.unwrap(), objects }
    }

    async fn cluster(seed: u64, size: usize, balance: Balance) -> Vec<Self> {
        let (world, mut nodes) = (World::new(seed), Vec::new());
        for node in 0..size as u64 {
            nodes.push(Self::open(world.clone(), NodeId(node), balance.clone()).await);
        }
        nodes
    }

    /// A node for the start of the bucket, and one from each of these keys on.
    async fn spread(keys: &[&str]) -> Vec<Self> {
        let nodes = Self::cluster(0, keys.len() + 1, Balance::default()).await;
        for (node, name) in keys.iter().enumerate() {
            nodes[node].split(Space::objects(nodes[0].bucket.id), name, NodeId(node as u64 + 1)).await;
        }
        nodes
    }

    /// Gives away the keys from `name` on, of the range that this node has held for the shortest time.
    async fn split(&self, space: Space, name: &str, to: NodeId) {
        let (at, owners) = (space.family(name.as_bytes()).into(), [self.objects.ranges.node, to]);
        self.objects.ranges.obey(Order::Split { tenure: self.held().tenure, at, owners }).await.unwrap();
        self.objects.usage().await.unwrap();
    }

    fn held(&self) -> Arc<Held> {
        self.objects.ranges.holdings.all().remove(0)
    }

    /// With nothing in the log and nothing cached.
    async fn restart(self) -> Self {
        self.objects.merge().await.unwrap();
        self.objects.stop().await;
        Self::open(self.world, NodeId(0), Balance::default()).await
    }

    async fn data(&self, bytes: &[u8], role: Role, algorithm: Option<Algorithm>) -> Data {
        let mut writer = self.objects.writer(&self.bucket, bytes.len() as u64, algorithm).await.unwrap();
        writer.write(Bytes::copy_from_slice(bytes)).await.unwrap();
        writer.finish(role).await.unwrap()
    }

    async fn put_if(&self, name: &str, bytes: &[u8], conditions: Conditions) -> Result<Summary> {
        let data = self.data(bytes, Role::Object, None).await;
        self.objects.put(&self.bucket, key(name), data, Description::default(), conditions).await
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
        self.objects.create_upload(&self.bucket, key(name), Description::default(), None).await.unwrap()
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

/// It has no action yet.
fn rule(prefix: &str) -> Rule {
    Rule {
        enabled: true,
        filter: Filter { prefix: Some(prefix.into()), ..Filter::default() },
        ..Rule::default()
    }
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
