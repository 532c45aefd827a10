//! What garbage collection costs and what it gives back, on a store of six disks.
//!
//! `cargo bench --bench collection -- --help` lists the options. Progress goes to stderr and the table to stdout.

mod clients;
mod generations;
mod marking;
mod scaling;
mod site;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about = "Measures garbage collection")]
pub struct Options {
    /// Measure only this; may be repeated
    #[arg(long)]
    only: Vec<Part>,
    /// Where the disks go; it needs 25 GB free
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,
    /// Use little data, to see that the benchmark works; the figures then mean nothing
    #[arg(long)]
    smoke: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Thirty generations of an image, and then deleting them all
    Generations,
    /// Clients' throughput during a cycle
    Clients,
    /// The rate and memory of marking
    Marking,
    /// A cycle and a verify on one store, and on one ten times as large
    Scaling,
}

impl Options {
    fn size<T>(&self, full: T, smoke: T) -> T {
        if self.smoke { smoke } else { full }
    }
}

fn row(measure: &str, result: String) {
    println!("| {measure} | {result} |");
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    std::fs::create_dir_all(&options.dir)?;
    println!("| Measure | Result |\n|---|---|");
    for part in
        Part::value_variants().iter().filter(|part| options.only.is_empty() || options.only.contains(part))
    {
        match part {
            Part::Generations => generations::measure(&options).await?,
            Part::Clients => clients::measure(&options).await?,
            Part::Marking => marking::measure(&options).await?,
            Part::Scaling => scaling::measure(&options).await?,
        }
    }
    Ok(())
}
