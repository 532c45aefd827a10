//! What one request costs does not grow with the cluster.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use onefold_control::Control;
use tokio::time::{Instant, sleep_until};

use super::world::{Shape, World, client_of};
use crate::Node;
use crate::tests::machine::noise;

/// The difference between few and many leaves out heartbeats and merges, which both windows have.
const FEW: u32 = 20;
const MANY: u32 = 60;
/// More often than the timer would, whose count in a window depends on the pace of the requests.
const MERGES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(30);

/// Bytes and calls, sent and received, of each host over a window in which objects of `size` are written
/// and read back.
fn traffic(world: &mut World, size: usize, requests: u32) -> Vec<[u64; 2]> {
    let totals = |world: &World| -> Vec<[u64; 2]> {
        let calls = |node: &Node| node.rpc.as_ref().map_or(0, |rpc| rpc.server.calls() + rpc.client.calls());
        world
            .hosts
            .iter()
            .map(|host| [host.network.bytes.load(Relaxed), calls(&host.node().unwrap())])
            .collect()
    };
    let saved = |world: &World| world.hosts[0].node().unwrap().control.state().counted_time;
    let (before, saved_before) = (totals(world), saved(world));
    let work = async move |node: &Node| {
        let (client, start) = (client_of(node).await, Instant::now());
        for request in 1..=requests {
            let body =
                noise(u64::from(requests * 1000 + request) + size as u64 + saved_before.unwrap_or(0), size);
            client.set(request as usize, Some(body)).await.unwrap();
            assert_eq!(client.get(request as usize).await.unwrap().unwrap().len(), size);
            if request % (requests / MERGES) == 0 {
                node.objects.as_ref().unwrap().merge().await.unwrap();
            }
            sleep_until(start + WINDOW * request / requests).await;
        }
    };
    world.on(world.access()[0], "work", work).unwrap();
    // The time is saved once a minute, so only every other window has that.
    if saved(world) != saved_before && size > 1 {
        return traffic(world, size, requests);
    }
    let since = |(after, before): ([u64; 2], [u64; 2])| [after[0] - before[0], after[1] - before[1]];
    totals(world).into_iter().zip(before).map(since).collect()
}

/// For a small and a large object: the bytes and calls of the access node, and of the busiest storage node.
fn costs(storage: usize) -> Vec<f64> {
    let mut world = World::new(0, Shape { storage, disks_each: 1, access: 1 }, None);
    world.settle().unwrap();
    traffic(&mut world, 1, FEW);
    let mut costs = Vec::new();
    for size in [4 << 10, 1 << 20] {
        let [idle, busy] = [FEW, MANY].map(|requests| traffic(&mut world, size, requests));
        for measure in 0..2 {
            let cost = |host: usize| busy[host][measure].saturating_sub(idle[host][measure]);
            let busiest = (0..storage).map(cost).max().unwrap();
            costs.extend([cost(storage), busiest].map(|cost| cost as f64 / f64::from(MANY - FEW)));
        }
    }
    println!("{storage} nodes: {costs:.1?}");
    costs
}

#[test]
fn a_request_costs_each_node_about_the_same_with_48_nodes_as_with_12_or_6() {
    let [six, twelve, many] = [6, 12, 48].map(costs);
    for (at, many) in many.into_iter().enumerate() {
        assert!(many > 0.0 && many < 1.5 * six[at].max(twelve[at]), "figure {at}: {many}");
    }
}
