//! Onefold and MinIO side by side: the same requests, default settings, one server at a time.
//!
//! `cargo bench --bench peers -- --help` lists the options. Progress goes to stderr and the table to stdout.

mod bodies;
mod disk;
mod features;
mod load;
mod minio;
mod rebuild;
mod report;
mod server;
mod trial;
mod workloads;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use features::Feature;
use report::Report;
use server::{Kind, Layout, Server};
use trial::Trial;
use workloads::{GROUPS, Row};

// It reuses hyper's large read buffers, where the system's allocator may return them to the kernel each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about = "Measures Onefold and MinIO side by side")]
pub struct Options {
    /// How many times to measure each row; the table gives medians
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Measure only rows whose name contains this, in any case; may be repeated
    #[arg(long, value_name = "SUBSTRING")]
    only: Vec<String>,
    /// Run each server as six processes with a disk each; Onefold also has an access node, and mutual TLS
    #[arg(long)]
    cluster: bool,
    /// Measure how fast a wiped disk is rebuilt, in place of requests
    #[arg(long, conflicts_with_all = ["only", "server"])]
    rebuild: bool,
    /// Measure Onefold's PUT and GET in a versioned, a locked and an encrypted bucket, beside a plain one
    #[arg(long, conflicts_with_all = ["rebuild", "server"])]
    features: bool,
    /// Measure only this server
    #[arg(long)]
    server: Option<Kind>,
    /// Where the servers' disks go; it needs 25 GB free
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,
    /// The length of each measurement; the default spans a merge of Onefold's metadata
    #[arg(long, default_value = "6s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Use little data, to see that the benchmark works; the figures then mean nothing
    #[arg(long)]
    smoke: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn layout(&self) -> Layout {
        if self.cluster { Layout::Cluster } else { Layout::Machine }
    }

    fn selects(&self, row: &Row) -> bool {
        let names = |part: &String| row.name.to_lowercase().contains(&part.to_lowercase());
        (self.only.is_empty() || self.only.iter().any(names))
            && (!self.features || features::is_compared(row))
    }
}

// One thread, since the client shares the machine with the server that it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    // `cargo test --all-targets` runs benchmarks too, with no arguments.
    if !options.bench && !options.smoke {
        return Ok(());
    }
    let groups: Vec<_> =
        GROUPS.iter().filter(|group| group.rows(options.layout()).any(|row| options.selects(&row))).collect();
    ensure!(!groups.is_empty(), "no row's name contains any of {:?}", options.only);
    std::fs::create_dir_all(&options.dir).with_context(|| format!("creating {}", options.dir.display()))?;
    let dir = options.dir.canonicalize()?;
    if options.rebuild {
        return rebuild::compare(&options, &dir).await;
    }
    if options.features {
        return features::compare(&groups, &options, &dir).await;
    }
    let kinds = options.server.map_or(vec![Kind::Onefold, Kind::Minio], |kind| vec![kind]);

    let mut report = Report::default();
    for round in 1..=options.rounds {
        report.bare_disk.push(disk::bare_rate(&dir, options.duration / 2)?);
        for group in &groups {
            for &kind in &kinds {
                // A cluster of MinIO now and then fails a write soon after it starts. Onefold gets one try.
                for tries_left in (0..if kind == Kind::Minio { 4 } else { 1 }).rev() {
                    let server = Server::start(kind, options.layout(), &dir).await?;
                    eprintln!("round {round}: {kind:?}, pid {:?}", server.pids());
                    match Trial::run(&server, group, Feature::Plain, &options).await {
                        Ok(samples) => {
                            report.add(kind, round, samples, server.usage().peak_memory);
                            break;
                        }
                        Err(error) if tries_left > 0 => eprintln!("  starting afresh: {error:#}"),
                        Err(error) => return Err(error.context(format!("{kind:?}"))),
                    }
                }
            }
        }
    }
    print!("{}", report.table());
    Ok(())
}
