//! A store with one bucket, and the steps that the measurements share.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use onefold_harness::{Client, MIB, Payload, Request, Setup, Store, binaries};

use crate::Options;

pub const BUCKET: &str = "bench";
pub const DISKS: usize = 6;
const POLL: Duration = Duration::from_millis(250);

pub struct Site {
    pub store: Store,
    client: Client,
    /// What the disks took before the first object.
    pub empty: u64,
}

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / MIB as f64
}

impl Site {
    pub async fn start(options: &Options) -> Self {
        let store = Setup::new(binaries!()).disks(DISKS).within(&options.dir).start();
        let client = store.client();
        client.send(Request::put("").in_bucket(BUCKET)).await.ok();
        Self { empty: store.allocated(), store, client }
    }

    pub fn restart_cold(&mut self) {
        self.store.restart_cold();
        self.store.nodectl(&["wait"]).success();
        self.client = self.store.client();
    }

    /// Beyond what the empty store took.
    pub fn used(&self) -> u64 {
        self.store.allocated().saturating_sub(self.empty)
    }

    pub async fn put(&self, key: impl ToString, body: Bytes) {
        let request = Request::put(key.to_string()).body(body).payload(Payload::Unsigned);
        self.client.send(request.in_bucket(BUCKET)).await.ok();
    }

    pub async fn delete(&self, key: impl ToString) {
        self.client.send(Request::delete(key.to_string()).in_bucket(BUCKET)).await.has_status(204);
    }

    pub async fn get(&self, key: impl ToString, sink: impl FnMut(&[u8])) -> Result<()> {
        self.client.try_stream(Request::get(key.to_string()).in_bucket(BUCKET), sink).await?.ok();
        Ok(())
    }

    /// Returns the request's number.
    pub fn begin_cycle(&self) -> Result<u64> {
        self.store.json(&["gc", "--no-wait"])["request"].as_u64().context("no request's number")
    }

    /// The seconds that the cycle took, unless it is still running after `patience`.
    pub async fn await_cycle(&self, request: u64, patience: Duration) -> Result<Option<f64>> {
        let began = Instant::now();
        while began.elapsed() < patience {
            tokio::time::sleep(POLL).await;
            let last = tokio::task::block_in_place(|| self.store.status())["gc"]["last"].take();
            if last["request"].as_u64() >= Some(request) {
                ensure!(last["error"].is_null(), "the cycle stopped short: {last}");
                return Ok(last["seconds"].as_f64());
            }
        }
        Ok(None)
    }

    /// Runs a cycle, and tells the seconds that it took.
    pub async fn collect(&self) -> Result<f64> {
        self.await_cycle(self.begin_cycle()?, Duration::from_secs(600))
            .await?
            .context("the cycle does not end")
    }
}
