//! EDP and CEDP against round-robin, for versions of real data. `docs/placement.md` has the method and the
//! figures.
//!
//! The argument is a folder. Its files are written as objects, in the order of their names.

#[path = "../tests/reads/cluster.rs"]
mod cluster;
#[path = "../tests/reads/link.rs"]
mod link;
#[path = "../tests/reads/trial.rs"]
mod trial;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::trial::{Outcome, Trial};

const WHOLE: usize = usize::MAX;
/// What the AWS CLI uses.
const PART: usize = 8 << 20;
const SLOWEST: [u64; 3] = [60, 30, 10];

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<()> {
    let Some(folder) = std::env::args().skip(1).find(|word| !word.starts_with('-')) else {
        println!("Name a folder of versions to measure read balance on.");
        return Ok(());
    };
    let entries = std::fs::read_dir(&folder).with_context(|| format!("cannot list {folder}"))?;
    let mut files: Vec<PathBuf> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    ensure!(!files.is_empty(), "{folder} is empty");

    println!("| Upload | Duplicates | Gap, round-robin | Gap, EDP |\n|---|---|---|---|");
    let mut unaware = Vec::new();
    for (upload, part) in [("One PUT", WHOLE), ("8 MiB parts", PART)] {
        let trial = written(&files, 120, part).await?;
        let Outcome { duplicates, live, in_turn, .. } = trial.read_all().await?;
        println!("| {upload} | {duplicates:.0}% | {:.1}% | {:.1}% |", in_turn.gap, live.gap);
        ensure!(live.gap < in_turn.gap, "round-robin is as good");
        for slowest in SLOWEST.into_iter().filter(|_| part == WHOLE) {
            trial.cluster.set_slowest(slowest);
            unaware.push(trial.read_all().await?);
        }
    }

    println!("\n| Links, MB/s | EDP | CEDP | One GET, CEDP against EDP |\n|---|---|---|---|");
    for (slowest, edp) in SLOWEST.into_iter().zip(unaware) {
        let cedp = written(&files, slowest, WHOLE).await?.read_all().await?;
        let [by_edp, by_cedp] = [&edp, &cedp].map(|outcome| saved(outcome.live.time / outcome.in_turn.time));
        let by_get = saved(cedp.elapsed.div_duration_f64(edp.elapsed));
        println!("| {slowest} to 120 | {by_edp} | {by_cedp} | {by_get} |");
    }
    Ok(())
}

async fn written(files: &[PathBuf], slowest: u64, part: usize) -> Result<Trial> {
    let mut trial = Trial::new(slowest, 16).await?;
    for file in files {
        let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        trial.put(bytes.into(), part).await?;
    }
    Ok(trial)
}

fn saved(ratio: f64) -> String {
    format!("{:.0}%", 100.0 * (1.0 - ratio))
}
