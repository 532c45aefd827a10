//! Thirty backups of an image of which 5% changes each time, keeping the last seven. Then deleting those.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use onefold_harness::{KIB, MIB, random_bytes};

use crate::site::{DISKS, Site, mib};
use crate::{Options, row};

const GENERATIONS: usize = 30;
const KEPT: usize = 7;
const RESTORES: usize = 3;

/// The same each time. Each has new random bytes in scattered extents of 4 KiB to 1 MiB, with every doubling
/// of the length as likely as any other.
fn images(len: usize) -> impl Iterator<Item = Bytes> {
    let mut rng = fastrand::Rng::with_seed(1);
    let change = move |image: &Bytes| {
        let (mut image, mut changed) = (image.to_vec(), 0);
        while changed < len / 20 {
            let extent = ((256_f64.powf(rng.f64()).round() as usize) * 4 * KIB).min(len / 20);
            let start = rng.usize(..(len - extent) / (4 * KIB)) * 4 * KIB;
            rng.fill(&mut image[start..start + extent]);
            changed += extent;
        }
        Some(image.into())
    };
    std::iter::successors(Some(random_bytes(0, len)), change).take(GENERATIONS)
}

/// The median MiB/s of restores from cold caches, after one that checks the bytes.
async fn restore(site: &mut Site, generation: usize, image: &[u8]) -> Result<f64> {
    let mut rest = Some(image);
    site.get(generation, |piece| rest = rest.and_then(|rest| rest.strip_prefix(piece))).await?;
    ensure!(rest == Some(&[]), "generation {generation} does not read back");
    let mut rates = Vec::new();
    for _ in 0..RESTORES {
        site.restart_cold();
        let began = Instant::now();
        site.get(generation, |_| ()).await?;
        rates.push(mib(image.len() as u64) / began.elapsed().as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    Ok(rates[RESTORES / 2])
}

pub async fn measure(options: &Options) -> Result<()> {
    let len = options.size(1024 * MIB, 8 * MIB);
    let (mut site, mut rates, mut peak) = (Site::start(options).await, Vec::new(), 0);
    for (generation, image) in images(len).enumerate() {
        site.put(generation, image.clone()).await;
        peak = peak.max(site.used());
        if let Some(oldest) = generation.checked_sub(KEPT) {
            site.delete(oldest).await;
            let seconds = site.collect().await?;
            eprintln!("generation {generation}: {:.0} MiB after a cycle of {seconds:.2} s", mib(site.used()));
        }
        if generation == 0 || generation == GENERATIONS - 1 {
            rates.push(restore(&mut site, generation, &image).await?);
        }
    }
    let aged = site.used();
    for generation in GENERATIONS - KEPT..GENERATIONS {
        site.delete(generation).await;
    }
    site.collect().await?;
    let (left, fixed) = (site.used(), site.empty / DISKS as u64);
    drop(site);

    let site = Site::start(options).await;
    for (generation, image) in images(len).enumerate().skip(GENERATIONS - KEPT) {
        site.put(generation, image).await;
    }
    site.collect().await?;
    let (aged, fresh, left, peak) = (mib(aged), mib(site.used()), mib(left), mib(peak));
    let (first, newest) = (rates[0], rates[1]);
    row(
        "Disk use after 30 generations, against a fresh store of the last 7",
        format!("{aged:.0} MiB against {fresh:.0} MiB: {:+.1}%", 100.0 * (aged / fresh - 1.0)),
    );
    row(
        "Cold restore of the newest, against the first",
        format!("{newest:.0} MiB/s against {first:.0} MiB/s: {:.0}%", 100.0 * newest / first),
    );
    row(
        "Left after deleting everything",
        format!(
            "{left:.1} MiB of {peak:.0} MiB: {:.2}%, beside {:.1} MiB a disk",
            100.0 * left / peak,
            mib(fixed)
        ),
    );
    Ok(())
}
