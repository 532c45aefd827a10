//! A simulated machine, and the few S3-like steps that the tests take on it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::TryStreamExt;
use onefold_collect::{Finding, Inquiry};
use onefold_control::{Control, Outcome};
use onefold_disk::fs::{FaultyDisk, FileSystem, FolderError, Power};
use onefold_disk::index::Index;
use onefold_engine::Health;
use onefold_env::Env;
use onefold_objects::{
    AccountId, Bucket, ChosenPart, Completion, Conditions, Data, DataWriter, Error, KeyPair, Listing, Object,
    Objects, PartNumber, Refusal, Result, Role, Summary, UploadId,
};
use parking_lot::Mutex;

use crate::{Config, Drive, Memory, Node, StartError};

#[derive(Clone)]
pub struct Bay {
    pub disk: FaultyDisk,
    pub mounted: bool,
    pub cap: Option<u64>,
}

impl Default for Bay {
    fn default() -> Self {
        Self { disk: FaultyDisk::default(), mounted: true, cap: None }
    }
}

/// By number: bays that are not on the command line, or whose disks were swapped while the node ran.
pub type Spares = Arc<Mutex<BTreeMap<usize, Bay>>>;

struct FaultyDrive {
    number: usize,
    bay: Option<Bay>,
    spares: Spares,
    cap: Option<u64>,
    power: Power,
}

pub fn path(bay: usize) -> String {
    format!("/mnt/{bay}/store")
}

impl FaultyDrive {
    fn bay(&self) -> Bay {
        let mut spares = self.spares.lock();
        spares
            .get(&self.number)
            .or(self.bay.as_ref())
            .cloned()
            .unwrap_or_else(|| spares.entry(self.number).or_default().clone())
    }
}

impl Drive for FaultyDrive {
    fn path(&self) -> String {
        path(self.number)
    }

    fn cap(&self) -> Option<u64> {
        self.cap.or(self.bay().cap)
    }

    fn mount(&self) -> String {
        if self.bay().mounted { format!("/mnt/{}", self.number) } else { "/".into() }
    }

    fn exists(&self) -> bool {
        true
    }

    fn open(&self) -> Result<Arc<dyn FileSystem>, FolderError> {
        Ok(self.bay().disk.mount(&self.power))
    }

    fn index(&self, name: &str, _: usize) -> io::Result<Arc<dyn Index>> {
        Ok(Arc::new(self.bay().disk.index(name)))
    }

    fn beside(&self, path: &str, cap: Option<u64>) -> Arc<dyn Drive> {
        let number = path.split('/').nth(2).unwrap().parse().unwrap();
        Arc::new(Self { number, bay: None, spares: self.spares.clone(), cap, power: self.power.clone() })
    }
}

pub struct Machine {
    pub bays: Vec<Bay>,
    pub spares: Spares,
    pub power: Power,
    pub rng: Rng,
}

impl Machine {
    pub fn new(seed: u64, disks: usize) -> Self {
        Self {
            bays: (0..disks).map(|_| Bay::default()).collect(),
            spares: Spares::default(),
            power: Power::default(),
            rng: Rng::with_seed(seed),
        }
    }

    /// For a start of this machine alone.
    pub fn config(&mut self) -> (Config, Env) {
        let drive = |(number, bay)| {
            let (spares, power) = (self.spares.clone(), self.power.clone());
            Arc::new(FaultyDrive { number, bay: Some(bay), spares, cap: None, power }) as Arc<dyn Drive>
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
        self.bays
            .iter()
            .chain(self.spares.lock().values())
            .for_each(|bay| bay.disk.lose_unsynced(&mut self.rng));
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

/// Asks for a cycle and waits for its end.
pub async fn collect(node: &Node) -> Outcome {
    let request = loop {
        if let Ok(request) = node.collector.request().await {
            break request;
        }
    };
    let mut states = node.control.watch();
    let ended =
        states.wait_for(|state| state.collection.last.as_ref().is_some_and(|last| last.answers >= request));
    let state = tokio::time::timeout(Duration::from_secs(100), ended).await.expect("the cycle ends").unwrap();
    state.collection.last.clone().unwrap()
}

pub async fn inquire(node: &Node, inquiry: Inquiry) -> Result<Finding, String> {
    let ticket = node.collector.inquire(inquiry).await.map_err(|error| error.to_string())?;
    loop {
        let job = node.collector.job(ticket).await.map_err(|error| error.to_string())?;
        match job.unwrap().outcome {
            Some(outcome) => return outcome,
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

pub fn noise(seed: u64, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

fn name(key: usize) -> Bytes {
    key.to_string().into()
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
        match value {
            Some(bytes) => self.put(key, self.data(bytes, Role::Object).await?, conditions).await,
            None => self.objects.delete(&self.bucket, name(key), conditions.into()).await.map(drop),
        }
    }

    pub async fn writer(&self, len: usize) -> Result<DataWriter> {
        self.objects.writer(&self.bucket, len as u64, None).await
    }

    /// Written, and under no key yet.
    pub async fn data(&self, bytes: Bytes, role: Role) -> Result<Data> {
        let mut writer = self.writer(bytes.len()).await?;
        writer.write(bytes).await?;
        writer.finish(role).await
    }

    pub async fn put(&self, key: usize, data: Data, conditions: Conditions) -> Result<()> {
        self.objects.put(&self.bucket, name(key), data, Default::default(), conditions).await.map(drop)
    }

    pub async fn copy(&self, source: Object, key: usize) -> Result<()> {
        self.objects
            .copy(source, &self.bucket, name(key), Default::default(), None, Conditions::default())
            .await
            .map(drop)
    }

    /// An upload that only waits to be completed.
    pub async fn upload(&self, key: usize, parts: Vec<Bytes>) -> Result<(UploadId, Completion)> {
        let id = self.objects.create_upload(&self.bucket, name(key), Default::default(), None).await?;
        let mut completion = Completion::default();
        for (number, bytes) in (1..).map_while(PartNumber::new).zip(parts) {
            let data = self.data(bytes, Role::Part).await?;
            let etag = self.objects.put_part(&self.bucket, name(key), id, number, data).await?.etag;
            completion.parts.push(ChosenPart { number, etag, digest: None });
        }
        Ok((id, completion))
    }

    pub async fn complete(&self, key: usize, id: UploadId, completion: Completion) -> Result<()> {
        self.objects.complete_upload(&self.bucket, name(key), id, completion).await.map(drop)
    }

    pub async fn abort(&self, key: usize, id: UploadId) -> Result<()> {
        self.objects.abort_upload(&self.bucket, name(key), id).await
    }

    pub async fn look_up(&self, key: usize) -> Result<Option<Object>> {
        match self.objects.get(&self.bucket, name(key)).await {
            Err(Error::Refused(Refusal::NoSuchKey)) => Ok(None),
            object => object.map(Some),
        }
    }

    /// The stream alone keeps the object's blocks.
    pub fn read(&self, object: Object) -> impl Future<Output = Result<Bytes>> + use<> {
        let pieces = self.objects.read(&object, 0..object.summary.size);
        async { Ok(pieces.try_collect::<Vec<_>>().await?.concat().into()) }
    }

    pub async fn get(&self, key: usize) -> Result<Option<Bytes>> {
        let Some(object) = self.look_up(key).await? else { return Ok(None) };
        self.read(object).await.map(Some)
    }
}
