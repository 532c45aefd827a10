//! Clients' throughput while a cycle has half-dead runs to rewrite, against that just before and after.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use onefold_harness::{KIB, MIB, random_bytes};

use crate::site::{Site, mib};
use crate::{Options, row};

const CLIENTS: usize = 8;
const OBJECT: usize = 8 * MIB;

/// Leaves `objects` that each keep every other MiB of a deleted one.
async fn litter(site: &Site, objects: u64) {
    for key in 0..objects {
        let whole = random_bytes(key, 2 * OBJECT);
        site.put(key, whole.clone()).await;
        site.put(key, whole.chunks(MIB).step_by(2).collect::<Vec<_>>().concat().into()).await;
    }
}

/// The clients' MiB/s until the cycle ends or `window` has passed.
async fn load(
    site: &Site,
    writes: bool,
    objects: u64,
    cycle: u64,
    window: Duration,
) -> Result<(f64, Duration)> {
    let (moved, is_over, noise) = (Cell::new(0), Cell::new(false), random_bytes(u64::MAX, OBJECT));
    let client = async || {
        while !is_over.get() {
            if writes {
                let (mut body, stamp) = (noise.to_vec(), fastrand::u64(..));
                body.chunks_mut(16 * KIB).for_each(|piece| piece[..8].copy_from_slice(&stamp.to_le_bytes()));
                site.put(format!("new/{stamp}"), body.into()).await;
            } else {
                site.get(fastrand::u64(..objects), |_| ()).await?;
            }
            moved.set(moved.get() + OBJECT as u64);
        }
        anyhow::Ok(())
    };
    let began = Instant::now();
    let watch = async { site.await_cycle(cycle, window).await.inspect(|_| is_over.set(true)) };
    futures::try_join!(try_join_all((0..CLIENTS).map(|_| client())), watch)?;
    Ok((mib(moved.get()) / began.elapsed().as_secs_f64(), began.elapsed()))
}

pub async fn measure(options: &Options) -> Result<()> {
    // Waiting for a cycle that never comes makes the windows without one cost the clients the same polling.
    const NEVER: u64 = u64::MAX;
    let (objects, window) = options.size((128, Duration::from_secs(4)), (3, Duration::from_millis(300)));
    for (name, writes) in [("GET", false), ("PUT", true)] {
        let site = Site::start(options).await;
        litter(&site, objects).await;
        let (before, _) = load(&site, writes, objects, NEVER, window).await?;
        let cycle = site.begin_cycle()?;
        let (during, measured) = load(&site, writes, objects, cycle, 3 * window).await?;
        site.await_cycle(cycle, Duration::MAX).await?;
        let (after, _) = load(&site, writes, objects, NEVER, window).await?;
        row(
            &format!("{name} of 8 MiB by {CLIENTS} clients during a cycle, against before and after"),
            format!(
                "{during:.0} MiB/s for {measured:.1?}, against {before:.0} and {after:.0}: {:.0}%",
                200.0 * during / (before + after)
            ),
        );
    }
    Ok(())
}
