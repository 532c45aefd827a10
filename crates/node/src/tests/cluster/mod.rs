//! A whole cluster on one thread, on a simulated network and on disks that lose power.
//!
//! `SEEDS=0..5000` picks the seeds, and `LOG=1` shows the nodes' logs. One seed gives the same history every time.

mod growth;
mod history;
mod meddling;
mod network;
mod pace;
mod races;
mod racks;
mod scale;
mod shunning;
mod unfenced;
mod workload;
mod world;

use std::time::Duration;

use fastrand::Rng;
use onefold_collect::{Finding, Inquiry};
use rayon::prelude::*;
use tokio::runtime::Builder;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::network::Sent;
use self::world::{Flaw, Shape, World};
use super::machine::{collect, inquire};
use crate::Node;

const SHAPES: [Shape; 4] = [
    Shape { storage: 6, disks_each: 1, access: 2 },
    Shape { storage: 5, disks_each: 1, access: 3 },
    Shape { storage: 3, disks_each: 3, access: 2 },
    Shape { storage: 7, disks_each: 1, access: 2 },
];
const FAULTS: usize = 8;

/// Does one bad thing. It may be more than the cluster survives: then it must stop, not go wrong.
fn disturb(world: &mut World, rng: &mut Rng, may_wipe: &mut bool) -> Result<(), String> {
    let (storage, access) = (world.storage(), world.access());
    let all = [storage.clone(), access.clone()].concat();
    let mut pick = |hosts: &[usize]| hosts[rng.usize(..hosts.len())];
    let (node, owner, anyone, leader) = (pick(&storage), pick(&access), pick(&all), world.leader()?);
    match rng.u8(..12) {
        0 => world.kill(node),
        1 => world.cut_power(leader.unwrap_or(node)),
        2 => world.kill(owner),
        3 => all.iter().for_each(|&host| world.cut_power(host)),
        4 => [node, anyone].into_iter().for_each(|host| world.cut_power(host)),
        // Nothing reaches it or leaves it, and then everything does at once: a pause, as others see it.
        5 => world.delay(anyone, &all),
        6 => world.delay(owner, &all),
        7 => world.partition(leader.unwrap_or(node), &all),
        8 | 9 => world.shun(owner),
        10 if std::mem::take(may_wipe) => world.wipe(node),
        _ => world.partition(anyone, &all.into_iter().filter(|_| rng.bool()).collect::<Vec<_>>()),
    }
    Ok(())
}

/// Clients have asked for cycles all along. After one more, every reference must still resolve.
fn collect_and_verify(world: &mut World) -> Result<(), String> {
    let check = async |node: &Node| (collect(node).await.error, inquire(node, Inquiry::Verify).await);
    match world.on(world.access()[0], "collect and verify", check)? {
        (None, Ok(Finding::Verified(found))) if found.damaged_objects == 0 && !found.damaged_metadata => {
            Ok(())
        }
        other => Err(format!("the last cycle and verify gave {other:?}")),
    }
}

fn show_logs_if_asked() {
    if std::env::var_os("LOG").is_some() {
        let own =
            Targets::new().with_target("onefold", Level::DEBUG).with_target("turmoil::sim", Level::INFO);
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().without_time())
            .with(own)
            .try_init()
            .ok();
    }
}

/// The history's digest and the network's trace, if the history is linearizable and all of it can be read back.
fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<(u64, Vec<Sent>), String> {
    show_logs_if_asked();
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(seed, SHAPES[seed as usize % SHAPES.len()], flaw);
    world.shorten_grace();
    world.settle()?;
    world.set_clients(true);
    let mut may_wipe = true;
    for _ in 0..FAULTS {
        world.run_for(Duration::from_millis(rng.u64(100..2500)))?;
        if rng.bool() {
            // So that the fault comes in the middle of a merge.
            let merge = async |node: &Node| node.objects.as_ref().unwrap().merge().await;
            world.access().into_iter().for_each(|host| drop(world.begin(host, merge)));
            world.run_for(Duration::from_millis(rng.u64(..40)))?;
        }
        if flaw == Some(Flaw::NoFences) {
            // Only a deposed owner can show that flaw.
            let access = world.access();
            world.shun(access[rng.usize(..access.len())]);
        } else {
            disturb(&mut world, &mut rng, &mut may_wipe)?;
        }
        world.run_for(Duration::from_millis(rng.u64(100..7000)))?;
        if rng.u8(..4) > 0 {
            world.mend();
        }
    }
    world.mend();
    world.set_clients(false);
    world.history().check()?;
    world.settle()?;
    collect_and_verify(&mut world)?;
    let survives = world.settle()?;

    let mut storage = world.storage();
    rng.shuffle(&mut storage);
    storage.iter().chain(&world.access()).for_each(|&host| world.cut_power(host));
    storage[..survives.nodes as usize].iter().for_each(|&host| world.wipe(host));
    world.mend();
    world.read_back()?;
    Ok((world.history().check()?, std::mem::take(&mut world.trace.lock())))
}

#[test]
fn histories_are_linearizable_and_nothing_acknowledged_is_lost() {
    let fails = |seed| Some(format!("SEEDS={seed}..{}: {:.6000}", seed + 1, simulate(seed, None).err()?));
    let failures: Vec<String> = super::seeds(24).into_par_iter().filter_map(fails).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The runs are at once, so that what a process shares between them shows. Outside the hosts, the clock is
/// ever behind theirs in one run and ever ahead in the other, as on the fastest and the slowest machine.
#[test]
fn a_seed_replays() {
    let run = |ahead: Duration| {
        let outside = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        outside.block_on(async { tokio::time::advance(ahead).await });
        let _entered = outside.enter();
        simulate(1, None).unwrap()
    };
    let [(history, trace), (history_again, trace_again)] = std::thread::scope(|threads| {
        let runs = [0, 1_000_000].map(|ahead| threads.spawn(move || run(Duration::from_secs(ahead))));
        runs.map(|run| run.join().unwrap())
    });
    assert_eq!(trace.iter().zip(&trace_again).find(|(sent, again)| sent != again), None);
    assert_eq!((history, trace.len()), (history_again, trace_again.len()));
}

#[test]
fn the_checker_notices_disks_that_ignore_fences() {
    let is_caught =
        |seed| simulate(seed, Some(Flaw::NoFences)).is_err_and(|why| why.contains("linearizable"));
    assert!(super::seeds(12).any(is_caught));
}

#[test]
fn the_simulation_notices_a_census_that_hides_holds() {
    assert!(
        super::seeds(12)
            .any(|seed| simulate(seed, Some(Flaw::HiddenHolds)).is_err_and(|why| why.contains("damaged")))
    );
}

#[test]
fn the_simulation_notices_disks_that_do_not_sync() {
    assert!(simulate(0, Some(Flaw::NoSyncs)).is_err());
}
