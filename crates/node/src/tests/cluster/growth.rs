//! One disk grows to eight mixed nodes and shrinks to four, under load and with faults throughout.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::RunId;
use onefold_control::{Alteration, Control};
use onefold_derrick::{Racks, Survives};
use onefold_disk::{Disk, FragmentKey};
use rayon::prelude::*;
use tokio::time::sleep;

use super::workload::KEYS;
use super::world::{Shape, World, client_of};
use super::{collect_and_verify, disturb};
use crate::Node;
use crate::tests::machine::{Bay, noise};

/// The sizes of each node's disks. The even nodes leave again.
const NODES: [&[u64]; 8] = [&[4], &[2, 2], &[3], &[3, 1], &[1, 1], &[4], &[4], &[3]];
const ARCHIVED_EACH: usize = 16;
/// A few runs for each of the 256 groups. With fewer, chance decides how full a small disk is.
const ARCHIVED: usize = 7 * ARCHIVED_EACH + 3 * 256;
const ARCHIVED_BYTES: usize = 40_000;

/// Objects that no client touches, so that they go through every later move.
pub fn archive(world: &mut World, keys: std::ops::Range<usize>) -> Result<(), String> {
    world.on(world.access()[0], "archive", async move |node: &Node| {
        let client = &client_of(node).await;
        let put = |key: usize| async move {
            while client.set(KEYS + key, Some(noise(key as u64, ARCHIVED_BYTES))).await.is_err() {
                sleep(Duration::from_millis(200)).await;
            }
        };
        stream::iter(keys).for_each(put).await
    })
}

pub fn check_archive(world: &mut World, count: usize) -> Result<(), String> {
    world.on(world.access()[1], "read the archive", async move |node: &Node| {
        let client = client_of(node).await;
        let check = async |key: usize| {
            let found = client.get(KEYS + key).await.map_err(|error| format!("archived {key}: {error}"))?;
            (found == Some(noise(key as u64, ARCHIVED_BYTES)))
                .then_some(())
                .ok_or(format!("archived {key} is wrong"))
        };
        stream::iter(0..count).map(Ok).try_for_each_concurrent(16, check).await
    })?
}

/// A fault in the midst of whatever the last change began. Some outlast the grace.
fn trouble(world: &mut World, rng: &mut Rng) -> Result<(), String> {
    world.run_for(Duration::from_millis(rng.u64(200..1500)))?;
    disturb(world, rng, &mut false)?;
    world.run_for(Duration::from_millis(rng.u64(100..6000)))?;
    world.mend();
    Ok(())
}

pub fn alter(world: &mut World, alteration: Alteration) -> Result<(), String> {
    world.on(world.access()[0], "alter the cluster", async move |node: &Node| {
        // A refusal may pass too, once the last fault is over.
        while !matches!(node.collector.alter(alteration.clone()).await, Ok(Ok(()))) {
            sleep(Duration::from_millis(200)).await;
        }
    })
}

/// How many points lie between the fullest and the emptiest disk, were the fullest 75% full.
fn unevenness(world: &mut World) -> Result<f64, String> {
    let measure = async |node: &Node| {
        let mut fullness = Vec::new();
        for disk in node.storage.local_disks() {
            let heads = disk.list(FragmentKey::default(), RunId::LAST, 100_000).await.unwrap();
            let bytes: f64 = heads.iter().map(|head| f64::from(head.shape.fragment_len)).sum();
            fullness.push(bytes / node.control.state().disks[&disk.label().disk].size as f64);
        }
        fullness
    };
    let mut fullness = Vec::new();
    for host in world.storage() {
        fullness.extend(world.on(host, "list its disks", measure)?);
    }
    fullness.sort_by(f64::total_cmp);
    Ok(75.0 * (1.0 - fullness[0] / fullness[fullness.len() - 1]))
}

fn grow_and_shrink(seed: u64) -> Result<(), String> {
    super::show_logs_if_asked();
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(seed, Shape { storage: NODES.len(), disks_each: 1, access: 2 }, None);
    world.shorten_grace();
    for (host, sizes) in NODES.iter().enumerate() {
        world.equip(host, sizes.iter().map(|size| Bay { cap: Some(size << 30), ..Bay::default() }).collect());
        world.set_member(host, host == 0);
    }
    world.settle()?;
    world.set_clients(true);
    for host in 1..NODES.len() {
        archive(&mut world, (host - 1) * ARCHIVED_EACH..host * ARCHIVED_EACH)?;
        world.set_member(host, true);
        trouble(&mut world, &mut rng)?;
    }
    let survives = world.settle()?;
    (survives == Survives { nodes: 2, disks: 2 })
        .then_some(())
        .ok_or(format!("eight nodes: {survives:?}"))?;

    let leaving: Vec<usize> = (0..NODES.len()).step_by(2).collect();
    for &host in &leaving {
        // Four nodes cannot survive two.
        if Some(&host) == leaving.last() {
            alter(&mut world, Alteration::Set { survive: 1, racks: Racks::Together })?;
        }
        let own =
            async |node: &Node| node.storage.local_disks().iter().map(|disk| disk.label().disk).collect();
        let disks: BTreeSet<_> = world.on(host, "name its disks", own)?;
        alter(&mut world, Alteration::Remove { disks, force: false })?;
        trouble(&mut world, &mut rng)?;
    }
    world.set_clients(false);
    // A writer evens out all that it has written, and most of that is garbage by now.
    world.kill(world.access()[0]);
    world.mend();
    for first in ((NODES.len() - 1) * ARCHIVED_EACH..ARCHIVED).step_by(256) {
        archive(&mut world, first..first + 256)?;
    }
    let is_done = async |node: &Node| {
        drop(node.control.watch().wait_for(|state| state.storage_nodes().len() == 4).await)
    };
    world.on(world.access()[0], "see the nodes retired", is_done)?;
    for host in leaving {
        world.set_member(host, false);
        world.wipe(host);
    }
    world.settle()?;
    collect_and_verify(&mut world)?;
    let (survives, points) = (world.settle()?, unevenness(&mut world)?);
    tracing::info!(points, "the disks' fullness differs");
    if points > 3.0 || survives != (Survives { nodes: 1, disks: 1 }) {
        return Err(format!("four nodes are {points:.1} points apart, and survive {survives:?}"));
    }

    let storage = world.storage();
    storage.iter().for_each(|&host| world.cut_power(host));
    world.wipe(storage[rng.usize(..storage.len())]);
    world.mend();
    world.read_back()?;
    check_archive(&mut world, ARCHIVED)?;
    world.history().check().map(drop)
}

#[test]
fn a_cluster_grows_and_shrinks_under_faults_and_loses_nothing() {
    let fails = |seed| Some(format!("SEEDS={seed}..{}: {:.6000}", seed + 1, grow_and_shrink(seed).err()?));
    let failures: Vec<String> = crate::tests::seeds(1).into_par_iter().filter_map(fails).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
