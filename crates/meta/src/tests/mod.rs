//! Tests of the whole map. They live inside the crate to make nodes tiny and to look at the tree's shape.

mod commits;
mod costs;
mod faults;
mod formats;
mod model;
mod pruning;
mod shape;
mod splices;
mod store;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::{Content, Domain, Kind, OwnerId, Result, Tenure};
use onefold_env::Env;
use onefold_reduce::Plain;

use self::store::Store;
use crate::tree::Nodes;
use crate::{Config, Map, Maps, Tally, Value};

const TINY_NODE: usize = 256;
/// Greater than every key that a test uses.
const END: &[u8] = &[0xff];

/// Merges only when asked to.
fn manual() -> Config {
    Config { log_bytes: usize::MAX, cache_bytes: 16 << 20, merge_interval: Duration::MAX }
}

fn maps(store: &Store, config: Config) -> Maps {
    let nodes = Nodes::new(Arc::new(store.clone()), Env::simulated(0).cpu, TINY_NODE, config.cache_bytes);
    Maps::on(nodes, Arc::new(store.clone()), config)
}

async fn open(store: &Store, config: Config) -> Map {
    maps(store, config).open(OwnerId(1), Tenure(0)).await.unwrap()
}

fn key(number: u64) -> Bytes {
    format!("{number:08}").into()
}

fn value(number: u64) -> Value {
    Value {
        bytes: number.to_string().into(),
        content: Content::Empty,
        tally: Tally { objects: 1, bytes: number },
    }
}

fn carrying(data: &[u8]) -> Value {
    let block = Plain::new(&Domain::SYSTEM, Kind::Data, Vec::new(), Bytes::copy_from_slice(data)).pack();
    Value { content: Content::Carried(Arc::new(block)), ..value(0) }
}

async fn put(map: &Map, number: u64, value: Value) -> Result<()> {
    let mut transaction = map.lock(&key(number)).await?;
    transaction.put(key(number), value);
    transaction.commit().await
}

async fn put_all(map: &Map, numbers: impl Iterator<Item = u64>) {
    let mut transaction = map.lock(b"").await.unwrap();
    numbers.for_each(|number| transaction.put(key(number), value(number)));
    transaction.commit().await.unwrap();
}

async fn get(map: &Map, number: u64) -> Option<Value> {
    map.snapshot().await.unwrap().get(&key(number)).await.unwrap()
}

/// With the clock paused, this returns once every other task has nothing left to do.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition comes true");
}
