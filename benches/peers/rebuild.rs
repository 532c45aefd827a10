//! How fast each server refills a wiped disk, with no clients and a cold page cache.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use onefold_harness::{KIB, MIB};

use crate::Options;
use crate::bodies::Bodies;
use crate::load::{Expected, Load, Turns};
use crate::report::median;
use crate::server::{Kind, Server};
use crate::workloads::Group;

/// The objects' size, their number, and the multiple of MinIO's speed to reach.
const ROWS: [(usize, usize, f64); 3] = [(16 * MIB, 256, 3.0), (MIB, 2048, 3.0), (4 * KIB, 20_000, 10.0)];
const CLIENTS: usize = 8;

pub async fn compare(options: &Options, dir: &Path) -> Result<()> {
    println!("| Objects | Onefold | MinIO | Ratio | Target |\n|---|---|---|---|---|");
    for (size, objects, target) in ROWS {
        let objects = if options.smoke { objects / 32 } else { objects };
        let mut seconds = [Vec::new(), Vec::new()];
        for _ in 0..options.rounds {
            for (kind, seconds) in [Kind::Onefold, Kind::Minio].into_iter().zip(&mut seconds) {
                let server = Server::start(kind, options.layout(), dir).await?;
                let took =
                    measure(server, kind, dir, size, objects).await.with_context(|| format!("{kind:?}"))?;
                eprintln!("{kind:?} rebuilt {objects} objects in {took:.2?}");
                seconds.push(took.as_secs_f64());
            }
        }
        let [onefold, minio] = seconds.map(|seconds| median(seconds.into_iter()).unwrap_or(f64::NAN));
        let (size, ratio) = (ByteSize(size as u64).display().iec(), minio / onefold);
        let verdict = if ratio >= target { "met" } else { "missed" };
        println!(
            "| {objects} of {size:.0} | {onefold:.2} s | {minio:.2} s | {ratio:.2} | {target}, {verdict} |"
        );
    }
    Ok(())
}

async fn measure(
    mut server: Server,
    kind: Kind,
    dir: &Path,
    size: usize,
    objects: usize,
) -> Result<Duration> {
    let all = || Turns::new(0, objects, objects, Duration::ZERO);
    let load = |server: &Server| Load { client: server.client(), clients: CLIENTS };
    let mut bodies = Bodies::for_clients(&Group::of_new(size, CLIENTS), 0);
    load(&server).create_bucket(crate::load::BUCKET, crate::features::Feature::Plain).await?;
    load(&server).put(all(), &mut bodies).await?;
    server.settle()?;
    let took = server.rebuild(dir, objects).await?;

    if kind == Kind::Onefold {
        // With two more disks gone, every object needs the rebuilt one.
        server.wipe(&[1, 2]);
        server.resume(&[1, 2]);
        let expected = |object| Expected { object, crc: bodies[0].crc_of(object as u64) };
        load(&server).get(all(), &(0..objects).map(expected).collect::<Vec<_>>(), size).await?;
    }
    Ok(took)
}
