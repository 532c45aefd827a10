//! Where the write path puts runs, judged by what the disks of 16 nodes then hold and serve.

#![cfg(test)]

mod cluster;
mod link;
mod trial;

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::try_join_all;
use onefold_block::{RunId, Serial};
use onefold_control::Control;
use onefold_derrick::group_of;
use onefold_disk::{Disk, FragmentKey};
use tokio_util::sync::CancellationToken;

use self::cluster::Cluster;
use self::trial::{Outcome, Trial, noise, write};

const MIB: usize = 1 << 20;

/// Each version replaces a third of the stretches of the one before, and adds its own at the end.
async fn versions(trial: &mut Trial, count: usize) -> Outcome {
    let (mut random, mut stretches) = (Rng::with_seed(1), Vec::<Bytes>::new());
    for _ in 0..count {
        stretches.retain(|_| random.u8(..3) > 0);
        stretches.resize_with(16, || noise(random.u64(..), 3 * MIB));
        trial.put(stretches.concat().into(), usize::MAX).await.unwrap();
    }
    trial.read_all().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn versions_are_read_more_evenly_than_by_round_robin_though_links_are_noisy() {
    let outcome = versions(&mut Trial::new(120, 4).await.unwrap(), 6).await;
    assert!(outcome.duplicates > 40.0 && outcome.live.gap < outcome.in_turn.gap / 2.0, "{outcome:?}");
}

#[tokio::test(start_paused = true)]
async fn the_parts_of_an_upload_are_even_together() {
    let mut trial = Trial::new(120, 0).await.unwrap();
    // Every part of the later versions begins with duplicates.
    for version in 1..4 {
        let part = |part| [noise(part, MIB), noise(100 * version + part, MIB)];
        trial.put((0..24).flat_map(part).collect::<Vec<_>>().concat().into(), 2 * MIB).await.unwrap();
    }
    let outcome = trial.read_all().await.unwrap();
    assert!(outcome.live.gap < outcome.in_turn.gap / 2.0, "{outcome:?}");
}

#[tokio::test(start_paused = true)]
async fn slow_links_get_less_to_serve_once_reads_have_shown_them() {
    let unmeasured = versions(&mut Trial::new(30, 0).await.unwrap(), 2).await;
    let measured = versions(&mut Trial::new(30, 4).await.unwrap(), 2).await;
    assert!(measured.live.time < 0.7 * unmeasured.live.time, "{measured:?}, {unmeasured:?}");
    assert!(measured.elapsed < unmeasured.elapsed, "{measured:?}, {unmeasured:?}");
}

/// The bytes of data runs that the disks hold of each group.
async fn fullness(cluster: &Cluster) -> Vec<u64> {
    let mut groups = vec![0; cluster.state().map.groups()];
    let last = RunId { position: u64::MAX, serial: Serial::default() };
    for link in &cluster.links {
        let heads = link.list(FragmentKey::default(), last, usize::MAX).await.unwrap();
        for head in heads.iter().filter(|head| !head.key.run.is_tree()) {
            let group = group_of(head.key.run.position, groups.len());
            groups[group] += head.share();
        }
    }
    groups
}

#[tokio::test(start_paused = true)]
async fn groups_stay_equally_full_through_small_runs_of_two_access_nodes_and_new_maps() {
    const LONGEST: usize = 60_000;
    let (cluster, stop, mut random) = (Cluster::new(0), CancellationToken::new(), Rng::with_seed(1));
    let nodes = [cluster.access(&stop).1, cluster.access(&stop).1];
    for round in 0..512 {
        let mut body = || noise(random.u64(..), random.usize(LONGEST * 3 / 4..LONGEST));
        try_join_all(nodes.iter().map(|node| write(node, 0, body()))).await.unwrap();
        if round % 50 == 0 {
            cluster.state.send_modify(|state| {
                let state = Arc::make_mut(state);
                state.number += 1;
                state.doubt_map();
            });
        }
    }
    let groups = fullness(&cluster).await;
    let (least, most) = (groups.iter().min().unwrap(), groups.iter().max().unwrap());
    assert!(*least > 0 && most - least <= 2 * LONGEST as u64, "{groups:?}");
}
