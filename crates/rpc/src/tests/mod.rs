//! A server and a client over loopback and TLS, with a real disk on a faulty file system.

mod admission;
mod liveness;
mod services;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use onefold_block::{
    Address, CallError, ClusterId, DiskId, Error, Fingerprint, Handler, Messenger, NodeId, Peer, Result,
    Shard, Topic,
};
use onefold_disk::fs::{FaultyDisk, Power};
use onefold_disk::{Label, LocalDisk, Options};
use onefold_env::Pool;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::{Client, Server, Tcp, Transport};

const CLUSTER: ClusterId = ClusterId(1);
const NODE: NodeId = NodeId(2);
const DISK: DiskId = DiskId(3);
const PATIENCE: Duration = Duration::from_secs(30);

fn transport() -> Transport {
    static SHARED: LazyLock<Transport> =
        LazyLock::new(|| Transport::secure(Arc::new(Tcp), "the secret of the tests").unwrap());
    SHARED.clone()
}

/// Answers with the message. It never answers `hang`, and does not understand `nonsense`.
#[derive(Default)]
struct Echo {
    /// Has a receiver for each `hang` that is being handled.
    hanging: watch::Sender<()>,
}

#[async_trait]
impl Handler for Echo {
    async fn handle(&self, message: Bytes) -> Result<Bytes> {
        match &message[..] {
            b"hang" => {
                let _counted = self.hanging.subscribe();
                std::future::pending().await
            }
            b"nonsense" => Err(Error::Damaged("nonsense".into())),
            _ => Ok(message),
        }
    }
}

#[derive(Default)]
struct MapShard(Mutex<BTreeMap<Fingerprint, Address>>);

#[async_trait]
impl Shard for MapShard {
    async fn look_up(&self, fingerprints: Vec<Fingerprint>) -> Result<Vec<Option<Address>>> {
        Ok(fingerprints.iter().map(|fingerprint| self.0.lock().get(fingerprint).copied()).collect())
    }

    async fn insert(&self, addresses: Vec<Address>) -> Result<()> {
        self.0.lock().extend(addresses.into_iter().map(|address| (address.fingerprint, address)));
        Ok(())
    }

    async fn remove(&self, fingerprints: Vec<Fingerprint>) -> Result<()> {
        self.0.lock().retain(|fingerprint, _| !fingerprints.contains(fingerprint));
        Ok(())
    }
}

struct Node {
    server: Server,
    peer: Peer,
    echo: Arc<Echo>,
    drive: FaultyDisk,
}

impl Node {
    async fn start() -> Self {
        Self::start_at(transport(), "127.0.0.1:0").await
    }

    async fn start_at(transport: Transport, address: &str) -> Self {
        let server = Server::listen(transport, address).await.unwrap();
        let (echo, drive) = (Arc::new(Echo::default()), FaultyDisk::default());
        let label = Label { cluster: CLUSTER, node: NODE, disk: DISK, salt: 4 };
        let (fs, index) = (drive.mount(&Power::default()), Arc::new(drive.index("")));
        let disk = LocalDisk::open(fs, index, label, Pool::Tasks, Options::new("test".into(), None)).unwrap();
        server.serve_disk(DISK, Arc::new(disk));
        server.serve_shard(Arc::new(MapShard::default()));
        for topic in [Topic::Raft, Topic::Control, Topic::Metadata, Topic::Status] {
            server.handle(topic, echo.clone());
        }
        server.identify(CLUSTER, NODE);
        let peer = Peer { address: server.address().into(), node: Some(NODE) };
        Self { server, peer, echo, drive }
    }
}

fn member(transport: Transport) -> Client {
    let client = Client::new(transport);
    client.identify(CLUSTER);
    client
}

async fn say(client: &Client, peer: &Peer, topic: Topic, text: &'static str) -> Result<Bytes, CallError> {
    client.call(peer, topic, text.into(), PATIENCE).await
}

/// Tells how long it took.
async fn until(mut condition: impl AsyncFnMut() -> bool) -> Duration {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE * 4, "the condition never held");
        sleep(Duration::from_millis(5)).await;
    }
    started.elapsed()
}
