//! Ranges across several access nodes: load, reshaping and failures.

use futures::future::{join, join_all};
use parking_lot::Mutex;
use tokio::runtime::{Builder, RngSeed};
use tokio::time::{Instant, sleep};

use super::world::Weather;
use super::*;

const SECOND: Duration = Duration::from_secs(1);
const KEYS: usize = 24;

fn name(number: usize) -> String {
    format!("{number:04}")
}

/// Each key has one writer, who makes it longer each time. So a size tells how current an answer is.
struct Sizes {
    acknowledged: Mutex<[u64; KEYS]>,
    failures: Mutex<usize>,
    until: Instant,
}

impl Sizes {
    fn for_seconds(seconds: u32) -> Self {
        Self { acknowledged: [0; KEYS].into(), failures: 0.into(), until: Instant::now() + seconds * SECOND }
    }

    /// A size that a read has seen may not be gone from a later one either.
    fn saw(&self, number: usize, size: u64, least: u64) {
        assert!(size >= least, "key {number} went back from {least} to {size}");
        let known = &mut self.acknowledged.lock()[number];
        *known = size.max(*known);
    }

    async fn write(&self, nodes: &[Store], number: usize) {
        let (mut size, mut rng) = (0, fastrand::Rng::with_seed(number as u64));
        while Instant::now() < self.until {
            size += 1;
            let (node, least) = (&nodes[rng.usize(..nodes.len())], self.acknowledged.lock()[number]);
            // Without the condition, a write that failed could take effect after a later one.
            let current = match node.get(&name(number)).await {
                Ok(object) => Some(object.summary),
                Err(Error::Refused(Refusal::NoSuchKey)) => None,
                Err(_) => {
                    *self.failures.lock() += 1;
                    continue;
                }
            };
            self.saw(number, current.map_or(0, |summary| summary.size), least);
            let if_match = current.map(|summary| Tags::OneOf(vec![summary.etag]));
            let conditions = Conditions { if_match, if_none_match: current.is_none().then_some(Tags::Any) };
            match node.put_if(&name(number), &vec![0; size], conditions).await {
                Ok(summary) => self.saw(number, summary.size, 0),
                Err(_) => *self.failures.lock() += 1,
            }
            // The hot keys wander, so that ranges keep changing.
            let is_hot = (number / 6) as u64 == (self.until - Instant::now()).as_secs() / 2 % 4;
            sleep(Duration::from_millis(if is_hot { 10 } else { 300 })).await;
        }
    }

    async fn list(&self, node: &Store) -> Result<()> {
        let (least, mut sizes, mut next) = (*self.acknowledged.lock(), [0; KEYS], Some(Bytes::new()));
        while let Some(after) = next {
            let page =
                node.objects.list(&node.bucket, Listing { after, limit: 7, ..Listing::default() }).await?;
            assert!(page.items.is_sorted_by(|a, b| a.0 < b.0));
            for (key, summary) in page.items {
                sizes[str::from_utf8(&key).unwrap().parse::<usize>().unwrap()] = summary.size;
            }
            next = page.next;
        }
        (0..KEYS).for_each(|number| self.saw(number, sizes[number], least[number]));
        Ok(())
    }

    async fn run(&self, nodes: &[Store]) {
        let lister = async |node| {
            while Instant::now() < self.until {
                let failed = self.list(node).await.is_err();
                *self.failures.lock() += usize::from(failed);
                sleep(SECOND / 5).await;
            }
        };
        let writers = join_all((0..KEYS).map(|number| self.write(nodes, number)));
        join(writers, join_all(nodes.iter().map(lister))).await;
    }
}

async fn restless_cluster(seed: u64, loss: f64) -> Vec<Store> {
    let eager = Balance { interval: SECOND / 4, busy: 1.0, imbalance: 1.3, ranges_per_node: 1 };
    let nodes = Store::cluster(seed, 3, eager).await;
    *nodes[0].world.weather.lock() = Weather { longest_delay_ms: 4, loss, ..Weather::default() };
    nodes
}

#[tokio::test(start_paused = true)]
async fn splits_moves_and_joins_fail_no_request_and_lose_no_write() {
    let nodes = restless_cluster(1, 0.0).await;
    let (sizes, mut counts) = (Sizes::for_seconds(16), Vec::new());
    let watch = async {
        while Instant::now() < sizes.until {
            counts.push(nodes[0].world.owners().len());
            sleep(SECOND / 10).await;
        }
    };
    join(sizes.run(&nodes), watch).await;
    assert_eq!(*sizes.failures.lock(), 0);
    counts.dedup();
    assert!(counts.windows(2).filter(|pair| pair[1] < pair[0]).count() >= 2, "{counts:?}");
    assert!(nodes[0].world.logs.lock().len() <= counts.into_iter().max().unwrap() + 1);
    assert_eq!(nodes[1].usage().await, (KEYS as u64, sizes.acknowledged.lock().iter().sum()));
}

async fn storm(seed: u64) -> [u64; KEYS] {
    let nodes = restless_cluster(seed, 0.005).await;
    let (sizes, world, mut rng) = (Sizes::for_seconds(16), &nodes[0].world, fastrand::Rng::with_seed(seed));
    let faults = async {
        for _ in 0..2 {
            sleep(Duration::from_millis(rng.u64(1000..3000))).await;
            let node = NodeId(rng.u64(..3));
            world.freeze(node).await;
            sleep(Duration::from_millis(rng.u64(..2000))).await;
            world.wake(node);
        }
    };
    join(sizes.run(&nodes), faults).await;
    *world.weather.lock() = Weather::default();
    for node in &nodes {
        sizes.list(node).await.unwrap();
    }
    let acknowledged = *sizes.acknowledged.lock();
    assert!(acknowledged.iter().all(|&size| size > 0));
    acknowledged
}

#[test]
fn no_answer_is_stale_through_freezes_losses_and_late_changes_and_a_seed_replays() {
    let run = |seed: u64| {
        let mut runtime = Builder::new_current_thread();
        runtime.enable_time().start_paused(true).rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()));
        runtime.build().unwrap().block_on(storm(seed))
    };
    let outcomes: Vec<_> = (0..8).map(run).collect();
    assert_eq!(run(0), outcomes[0]);
}

#[tokio::test(start_paused = true)]
async fn one_hot_bucket_spreads_over_every_node_and_then_stays_put() {
    let nodes = Store::cluster(2, 4, Balance::default()).await;
    let load = async |seconds: u32| {
        let (until, mut rng) = (Instant::now() + seconds * SECOND, fastrand::Rng::with_seed(seconds.into()));
        while Instant::now() < until {
            drop(nodes[0].get(&name(rng.usize(..10_000))).await);
            sleep(Duration::from_millis(1)).await;
        }
    };
    load(8).await;
    assert!(nodes.iter().all(|node| (1..=2).contains(&node.objects.stats().ranges)));
    let table = nodes[0].world.state.borrow().ranges.clone();
    load(10).await;
    sleep(60 * SECOND).await;
    assert_eq!(nodes[0].world.state.borrow().ranges, table);
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_out_a_takeover_and_the_deposed_owner_answers_nothing_stale() {
    let nodes = Store::spread(&["m"]).await;
    nodes[0].put("z", b"old").await;
    let (frozen, began) = (nodes[1].objects.ranges.holdings.all().remove(0), Instant::now());
    let (_, read) = join(nodes[0].world.freeze(NodeId(1)), nodes[0].get("z")).await;
    assert_eq!((read.unwrap().summary.size, began.elapsed().as_secs()), (3, 3));
    nodes[0].put("z", b"newer").await;
    nodes[0].world.wake(NodeId(1));
    let (snapshot, read) = join(frozen.map.snapshot(), nodes[1].get("z")).await;
    assert_eq!((snapshot.is_err(), read.unwrap().summary.size), (true, 5));
}

#[tokio::test(start_paused = true)]
async fn a_call_addressed_to_an_earlier_opening_of_the_log_is_refused() {
    let store = Store::new().await;
    let named = store.world.state.borrow().logs[&OwnerId(0)].generation;
    assert!(store.held().lock(b"", Some(named)).await.is_ok());
    store.held().map.close().await;
    store.put("key", b"").await;
    assert!(store.held().lock(b"", Some(named)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_stop_hands_ranges_over_and_requests_fail_fast_when_the_store_is_down() {
    let nodes = Store::spread(&["m"]).await;
    let began = Instant::now();
    nodes[0].put("a", b"kept").await;
    nodes[0].objects.stop().await;
    assert_eq!(nodes[0].world.owners(), [NodeId(1); 2]);
    assert_eq!(nodes[1].get("a").await.unwrap().summary.size, 4);
    nodes[0].world.weather.lock().store_is_down = true;
    assert!(matches!(nodes[1].get("a").await, Err(Error::Store(_))));
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_stops_the_tasks() {
    let store = Store::new().await;
    let ranges = Arc::downgrade(&store.objects.ranges);
    drop(store);
    sleep(SECOND).await;
    assert!(ranges.upgrade().is_none());
}
