//! After a crash at any write or sync, and the loss of as many disks as the node said it survives, every
//! acknowledged write is there and nothing else but what was under way.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::join_all;

use super::machine::{Bay, Client, Machine, noise};
use crate::Node;

const KEYS: usize = 8;

/// What a key may hold: its last acknowledged value, and any sent since.
type Allowed = Vec<Option<Bytes>>;

async fn write_until_failure(client: &Client, key: usize, allowed: &mut Allowed, mut rng: Rng) {
    loop {
        // Few seeds, so that many writes are duplicates of what earlier ones stored or failed to store.
        let len = [0, 100, 20_000, 90_000, 700_000][rng.usize(..5)];
        let value = (rng.u8(..6) > 0).then(|| noise(rng.u64(..12), len));
        allowed.push(value.clone());
        if client.set(key, value.clone()).await.is_err() {
            return;
        }
        *allowed = vec![value];
        tokio::time::sleep(Duration::from_millis(rng.u64(..3) * 1000)).await;
    }
}

async fn check(node: &Node, model: &mut [Allowed]) -> Result<(), String> {
    let client = Client::of(node).await.map_err(|error| error.to_string())?;
    for (key, allowed) in model.iter_mut().enumerate() {
        let value = client.get(key).await.map_err(|error| format!("key {key}: {error}"))?;
        if !allowed.contains(&value) {
            return Err(format!("key {key} holds the wrong value"));
        }
        *allowed = vec![value];
    }
    Ok(())
}

async fn crash_repeatedly(mut machine: Machine) -> Result<(), String> {
    let mut model: Vec<Allowed> = vec![vec![None]; KEYS];
    let disks = machine.bays.len() as u64;
    for _ in 0..5 {
        // A start that is itself cut short.
        machine.power.fail_after(machine.rng.u64(..60 * disks));
        drop(machine.start().await);
        if machine.rng.bool() {
            machine.kill()
        } else {
            machine.cut_power()
        }

        let node = machine.start().await.map_err(|error| error.to_string())?;
        check(&node, &mut model).await?;
        let client = Client::of(&node).await.map_err(|error| error.to_string())?;
        tokio::time::sleep(Duration::from_millis(machine.rng.u64(..600))).await;
        let survives = node.engine.report().await.survives.disks;
        machine.power.fail_after(machine.rng.u64(..100 * disks));
        let writers = model.iter_mut().enumerate();
        join_all(
            writers.map(|(key, allowed)| write_until_failure(&client, key, allowed, machine.rng.fork())),
        )
        .await;

        if machine.rng.u8(..4) == 0 {
            machine.kill()
        } else {
            machine.cut_power()
        }
        for _ in 0..machine.rng.u32(..=survives) {
            machine.bays[machine.rng.usize(..disks as usize)] = Bay::default();
        }
    }
    check(&machine.start().await.map_err(|error| error.to_string())?, &mut model).await
}

#[tokio::test(start_paused = true)]
async fn every_acknowledged_write_outlives_power_cuts_and_lost_disks() {
    for seed in super::seeds(36) {
        let machine = Machine::new(seed, [6, 1, 3, 6, 5, 9][seed as usize % 6]);
        assert_eq!(crash_repeatedly(machine).await, Ok(()), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_check_notices_disks_that_do_not_sync() {
    let machine = Machine::new(0, 6);
    machine.bays.iter().for_each(|bay| bay.disk.ignore_syncs());
    assert!(crash_repeatedly(machine).await.is_err());
}
