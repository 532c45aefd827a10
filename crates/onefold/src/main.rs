//! The `onefold` daemon: settings, ports and signals around a node.

mod accounts;
mod admin;
mod collection;
mod config_file;
mod damage;
mod keys;
mod master_key;
mod metrics;
mod recover;
mod root_key;
mod serve;
mod settings;
mod shape;
mod status;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::settings::Task;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A broken invariant ends the process, not just one task. What was acknowledged is on the disks.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("onefold: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let settings = match Task::read(std::env::args_os().collect())? {
        Task::Serve(settings) => *settings,
        Task::Recover(disks) => {
            start_logging(Level::WARN);
            return tokio::runtime::Runtime::new()?.block_on(recover::recover(&disks));
        }
    };
    #[cfg(target_arch = "x86_64")]
    anyhow::ensure!(
        is_x86_feature_detected!("avx2"),
        "this processor lacks AVX2, which erasure coding needs"
    );
    start_logging(settings.node.log);
    if let Err(error) = raised {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let cores = std::thread::available_parallelism()?.get();
    // A node that only stores passes bytes between sockets and its disks' threads. More workers than it has
    // work for only wake each other.
    let workers = if settings.access.is_some() { cores } else { cores.div_ceil(2) };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let result = runtime.block_on(serve::serve(settings));
    // A call stuck on a dead disk must not keep the process.
    runtime.shutdown_background();
    result
}

/// Only Onefold's own events: libraries log whole requests, secrets and all.
fn start_logging(level: Level) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = lines.with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("onefold", level)).init();
}
