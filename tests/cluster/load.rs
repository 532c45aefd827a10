//! Clients that write and read all the time, and know what each key may hold.
//!
//! A key has one writer. It holds the last version that was acknowledged or read, or one whose write ended
//! without an answer, since that may take effect at any later time. Anything else is a stale read or a loss.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::join_all;
use onefold_harness::{Client, KIB, PATIENCE, Request, Response, random_bytes, wait_for};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{BUCKET, get, put};

pub const WORKERS: usize = 4;
/// Kept in the metadata, sharing a run, and of many blocks.
pub const SIZES: [usize; 3] = [100, 40 * KIB, 600 * KIB];
/// Leaves most of the processor to the cluster.
const THINKING: Duration = Duration::from_millis(40);

/// Each worker has its own part of the key space.
pub fn prefix(worker: usize) -> String {
    format!("{:x}", worker * 16 / WORKERS)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Retries {
    /// One short attempt, which may fail.
    None,
    /// As the AWS SDKs' standard mode: three attempts, after random pauses of up to 1 s and 2 s. Each goes to
    /// the next access node, as behind a load balancer. No request may fail.
    Standard,
}

#[derive(Default)]
struct History {
    /// None while the key is absent.
    certain: Option<u64>,
    doubtful: BTreeSet<u64>,
}

/// A version is a random number, which decides the whole body.
fn body_of(version: u64) -> Bytes {
    [&version.to_le_bytes()[..], &random_bytes(version, SIZES[version as usize % SIZES.len()])]
        .concat()
        .into()
}

impl History {
    fn observe(&mut self, key: &str, answer: Response) {
        let version = (answer.status != 404).then(|| {
            let answer = answer.ok();
            let version = u64::from_le_bytes(*answer.body.first_chunk().unwrap());
            answer.has_body(body_of(version));
            version
        });
        let Self { certain, doubtful } = self;
        let is_possible = version == *certain || version.is_some_and(|version| doubtful.contains(&version));
        assert!(is_possible, "{key} holds {version:?}, not {certain:?} or one of {doubtful:?}");
        *certain = version;
    }
}

#[derive(Default)]
struct Progress {
    stop: AtomicBool,
    acknowledged: AtomicUsize,
}

struct Worker {
    prefix: String,
    clients: Vec<Client>,
    retries: Retries,
    thinking: Duration,
    most_kept: usize,
    rng: Rng,
    keys: BTreeMap<String, History>,
}

impl Worker {
    async fn run(mut self, progress: Arc<Progress>) -> Self {
        while !progress.stop.load(Relaxed) {
            // Half the writes replace one of a few keys, and the others stay.
            let key = match self.rng.bool() {
                true => format!("{}/hot-{}", self.prefix, self.rng.u8(..3)),
                false if self.keys.len() < self.most_kept => {
                    format!("{}/kept-{}", self.prefix, self.keys.len())
                }
                false => format!("{}/kept-{}", self.prefix, self.rng.usize(..self.most_kept)),
            };
            progress.acknowledged.fetch_add(self.write(&key).await.into(), Relaxed);
            let older = self.keys.keys().nth(self.rng.usize(..self.keys.len())).unwrap().clone();
            self.read(&key).await;
            self.read(&older).await;
            sleep(self.thinking).await;
        }
        self
    }

    /// Whether it was acknowledged.
    async fn write(&mut self, key: &str) -> bool {
        let version = self.rng.u64(..);
        let (answer, failures) = self.send(key, put(key, body_of(version))).await;
        let history = self.keys.entry(key.into()).or_default();
        if failures > 0 {
            history.doubtful.insert(version);
        }
        answer.map(Response::ok).inspect(|_| history.certain = Some(version)).is_some()
    }

    async fn read(&mut self, key: &str) {
        if let (Some(answer), _) = self.send(key, get(key)).await {
            self.keys.get_mut(key).unwrap().observe(key, answer);
        }
    }

    /// The answer, unless every attempt met a 503 or none, and how many did.
    async fn send(&mut self, key: &str, request: Request) -> (Option<Response>, usize) {
        let (attempts, patience) = match self.retries {
            Retries::None => (1, Duration::from_secs(2)),
            Retries::Standard => (3, PATIENCE),
        };
        let (first, mut failures) = (self.rng.usize(..self.clients.len()), Vec::new());
        for attempt in 0..attempts {
            if attempt > 0 {
                sleep(Duration::from_secs(1 << (attempt - 1)).mul_f64(self.rng.f64())).await;
            }
            let client = &self.clients[(first + attempt) % self.clients.len()];
            match timeout(patience, client.try_send(request.clone())).await {
                Ok(Ok(answer)) if answer.status != 503 => return (Some(answer), failures.len()),
                failure => failures.push(format!("{}: {failure:?}", client.address())),
            }
        }
        assert!(self.retries == Retries::None, "a request for {key} failed: {failures:#?}");
        (None, failures.len())
    }

    /// Reads and lists every key.
    async fn verify(mut self, clients: &[Client]) {
        self.clients = clients.into();
        self.retries = Retries::Standard;
        for key in self.keys.keys().cloned().collect::<Vec<_>>() {
            self.read(&key).await;
        }
        let mut listed = BTreeSet::new();
        loop {
            let after: String = listed.last().cloned().unwrap_or_default();
            let list =
                Request::get(format!("/{BUCKET}")).query("prefix", &self.prefix).query("marker", after);
            let page = self.send("the listing", list).await.0.unwrap().ok().xml();
            listed.extend(page.texts("Contents/Key").into_iter().map(String::from));
            if page.try_text("IsTruncated") != Some("true") {
                break;
            }
        }
        for (key, history) in &self.keys {
            assert!(history.certain.is_none() || listed.contains(key), "{key} is not listed");
        }
    }
}

/// It needs a runtime with a thread to spare, since the harness blocks the test's own.
pub struct Load {
    workers: Vec<JoinHandle<Worker>>,
    progress: Arc<Progress>,
}

impl Load {
    /// Returns once it is under way.
    pub fn start(clients: Vec<Client>, retries: Retries) -> Self {
        Self::bounded(clients, retries, THINKING, usize::MAX)
    }

    /// Each worker rests this long after each write, and replaces its kept keys too once it has that many.
    pub fn bounded(clients: Vec<Client>, retries: Retries, thinking: Duration, most_kept: usize) -> Self {
        let progress = Arc::new(Progress::default());
        let spawn = |number| {
            let (clients, keys) = (clients.clone(), BTreeMap::new());
            let worker = Worker {
                prefix: prefix(number),
                clients,
                retries,
                thinking,
                most_kept,
                rng: Rng::new(),
                keys,
            };
            tokio::spawn(worker.run(progress.clone()))
        };
        let load = Self { workers: (0..WORKERS).map(spawn).collect(), progress };
        load.advance();
        load
    }

    /// Waits until some more writes are acknowledged.
    pub fn advance(&self) {
        let acknowledged = || self.progress.acknowledged.load(Relaxed);
        let enough = acknowledged() + 4 * WORKERS;
        wait_for("writes to be acknowledged", || {
            assert!(!self.workers.iter().any(JoinHandle::is_finished), "a client met a fault");
            (acknowledged() >= enough).then_some(())
        });
    }

    pub async fn stop(self) -> Written {
        self.progress.stop.store(true, Relaxed);
        Written(join_all(self.workers).await.into_iter().map(Result::unwrap).collect())
    }

    pub async fn verify(self, clients: &[Client]) {
        self.stop().await.verify(clients).await;
    }
}

pub struct Written(Vec<Worker>);

impl Written {
    /// Checks through these clients that nothing acknowledged is lost.
    pub async fn verify(self, clients: &[Client]) {
        join_all(self.0.into_iter().map(|worker| worker.verify(clients))).await;
    }
}

#[test]
fn the_history_catches_a_stale_read_and_a_loss() {
    let allows = |status, version| {
        let answer = Response { status, headers: Default::default(), body: body_of(version) };
        let mut history = History { certain: Some(2), doubtful: [3].into() };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| history.observe("key", answer))).is_ok()
    };
    assert_eq!([allows(200, 1), allows(200, 2), allows(200, 3), allows(404, 0)], [false, true, true, false]);
}
