//! A simulated machine, and the few S3-like steps that the tests take on it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::TryStreamExt;
use onefold_disk::fs::{FaultyDisk, FileSystem, FolderError, Power};
use onefold_disk::index::Index;
use onefold_engine::Health;
use onefold_env::Env;
use onefold_objects::{
    AccountId, Bucket, Conditions, Error, KeyPair, Listing, Objects, Refusal, Result, Role, Summary,
};

use crate::{Config, Drive, Memory, Node, StartError};

#[derive(Clone)]
pub struct Bay {
    pub disk: FaultyDisk,
    pub mounted: bool,
}

impl Default for Bay {
    fn default() -> Self {
        Self { disk: FaultyDisk::default(), mounted: true }
    }
}

struct FaultyDrive {
    number: usize,
    bay: Bay,
    power: Power,
}

impl Drive for FaultyDrive {
    fn path(&self) -> String {
        format!("/mnt/{}/store", self.number)
    }

    fn cap(&self) -> Option<u64> {
        None
    }

    fn mount(&self) -> String {
        if self.bay.mounted { format!("/mnt/{}", self.number) } else { "/".into() }
    }

    fn exists(&self) -> bool {
        true
    }

    fn open(&self) -> Result<Arc<dyn FileSystem>, FolderError> {
        Ok(self.bay.disk.mount(&self.power))
    }

    fn index(&self, name: &str, _: usize) -> io::Result<Arc<dyn Index>> {
        Ok(Arc::new(self.bay.disk.index(name)))
    }
}

pub struct Machine {
    pub bays: Vec<Bay>,
    pub power: Power,
    pub rng: Rng,
}

impl Machine {
    pub fn new(seed: u64, disks: usize) -> Self {
        Self {
            bays: (0..disks).map(|_| Bay::default()).collect(),
            power: Power::default(),
            rng: Rng::with_seed(seed),
        }
    }

    /// For a start of this machine alone.
    pub fn config(&mut self) -> (Config, Env) {
        let drive = |(number, bay)| {
            Arc::new(FaultyDrive { number, bay, power: self.power.clone() }) as Arc<dyn Drive>
        };
        let drives = self.bays.iter().cloned().enumerate().map(drive).collect();
        (Config::alone("test".into(), drives, Memory(16 << 20)), Env::simulated(self.rng.u64(..)))
    }

    pub async fn start(&mut self) -> Result<Node, StartError> {
        let (config, env) = self.config();
        Node::start(config, env).await
    }

    /// Ends the process. Its unsynced writes are still on their way to the disks.
    pub fn kill(&mut self) {
        std::mem::take(&mut self.power).fail_after(0);
    }

    pub fn cut_power(&mut self) {
        self.kill();
        self.bays.iter().for_each(|bay| bay.disk.lose_unsynced(&mut self.rng));
    }

    pub async fn restart(&mut self) -> Node {
        self.cut_power();
        self.start().await.unwrap()
    }
}

pub async fn healed(node: &Node) {
    for _ in 0..1000 {
        let report = node.engine.report().await;
        if report.health == Health::Healthy && !report.repairing {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the node does not heal");
}

pub fn noise(seed: u64, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub struct Client {
    objects: Objects,
    bucket: Arc<Bucket>,
}

impl Client {
    /// Makes the account and the bucket if they are not there.
    pub async fn of(node: &Node) -> Result<Self> {
        let objects = node.objects.clone().unwrap();
        if objects.root_key().await?.is_none() {
            objects.set_root_key(KeyPair { access_key: "a".into(), secret_key: "s".into() }).await?;
        }
        let bucket = match objects.bucket("bucket").await {
            Err(Error::Refused(Refusal::NoSuchBucket)) => {
                objects.create_bucket(AccountId::ROOT, "bucket", "").await
            }
            bucket => bucket,
        };
        Ok(Self { bucket: bucket?, objects })
    }

    /// None deletes the key.
    pub async fn set(&self, key: usize, value: Option<Bytes>) -> Result<()> {
        self.set_if(key, value, Conditions::default()).await
    }

    pub async fn list(&self) -> Result<Vec<(Bytes, Summary)>> {
        Ok(self.objects.list(&self.bucket, Listing { limit: 1000, ..Listing::default() }).await?.items)
    }

    pub async fn set_if(&self, key: usize, value: Option<Bytes>, conditions: Conditions) -> Result<()> {
        let key = key.to_string().into();
        let Some(bytes) = value else { return self.objects.delete(&self.bucket, key, conditions).await };
        let mut writer = self.objects.writer(&self.bucket, bytes.len() as u64, None).await?;
        writer.write(bytes).await?;
        self.objects
            .put(&self.bucket, key, writer.finish(Role::Object).await?, Vec::new(), conditions)
            .await
            .map(drop)
    }

    pub async fn get(&self, key: usize) -> Result<Option<Bytes>> {
        let object = match self.objects.get(&self.bucket, key.to_string().into()).await {
            Err(Error::Refused(Refusal::NoSuchKey)) => return Ok(None),
            object => object?,
        };
        let pieces: Vec<Bytes> = self.objects.read(&object, 0..object.summary.size).try_collect().await?;
        Ok(Some(pieces.concat().into()))
    }
}
