//! Clusters of real processes: failures under load, growth, and callers without the secret.
//!
//! One cluster runs at a time, because the tests hold it to deadlines.

mod access;
mod collection;
mod damage;
mod disks;
mod failures;
mod growth;
mod keys;
mod load;
mod recovery;
mod secrets;
mod shape;
mod versions;

use std::time::{Duration, Instant};

use onefold_harness::{Client, Cluster, Request, Role, binaries};
use tokio::sync::{Mutex, MutexGuard};

const BUCKET: &str = "backups";
/// How soon after a failure service must be back.
const RECOVERY: Duration = Duration::from_secs(10);

const FULL_SIZE: [(Role, usize); 2] = [(Role::Storage, 6), (Role::Access, 2)];
/// The access nodes of a cluster of full size.
const ACCESS: [usize; 2] = [6, 7];

static TURN: Mutex<()> = Mutex::const_new(());

/// A settled cluster with [`BUCKET`] in it, and the turn to run one.
async fn start(roles: &[(Role, usize)]) -> (MutexGuard<'static, ()>, Cluster) {
    let turn = TURN.lock().await;
    let cluster = Cluster::start(binaries!(), &std::env::temp_dir(), roles);
    clients(&cluster)[0].send(Request::put(format!("/{BUCKET}"))).await.ok();
    (turn, cluster)
}

/// One for each node that serves S3.
fn clients(cluster: &Cluster) -> Vec<Client> {
    cluster.nodes.iter().filter(|node| node.s3().is_some()).map(|node| node.client()).collect()
}

fn get(key: &str) -> Request {
    Request::get(key).in_bucket(BUCKET)
}

fn put(key: &str, body: impl Into<bytes::Bytes>) -> Request {
    Request::put(key).body(body).in_bucket(BUCKET)
}

/// Asserts that these nodes take and return small and large objects, all over the key space, within
/// [`RECOVERY`] of `since`.
async fn assert_serves(cluster: &Cluster, nodes: &[usize], since: Instant, after: &str) {
    let probe = async |node: usize, worker: usize| {
        let (client, key) = (cluster[node].client(), format!("{}/probe-{node}", load::prefix(worker)));
        let body = onefold_harness::random_bytes(fastrand::u64(..), load::SIZES[worker % load::SIZES.len()]);
        let mut last = "no answer".to_owned();
        let attempts = async {
            for request in [put(&key, body.clone()), get(&key)] {
                loop {
                    match client.try_send(request.clone()).await {
                        Ok(answer) if answer.is_success() => break,
                        Ok(answer) => last = format!("{:?}", answer.has_status(503)),
                        Err(error) => last = format!("{error:#}"),
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        };
        let served = tokio::time::timeout_at((since + RECOVERY).into(), attempts).await;
        assert!(served.is_ok(), "node {node} does not serve {key} {RECOVERY:?} after {after}: {last}");
    };
    let probes = nodes.iter().flat_map(|&node| (0..load::WORKERS).map(move |worker| (node, worker)));
    futures::future::join_all(probes.map(|(node, worker)| probe(node, worker))).await;
    eprintln!("service was back {:.1?} after {after}", since.elapsed());
}
