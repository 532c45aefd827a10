//! What versioning, Object Lock and encryption cost: Onefold's PUT and GET in such buckets, beside a plain one.

use std::path::Path;

use anyhow::{Context, Result};
use onefold_harness::{Request, content_md5};

use crate::Options;
use crate::report::{Sample, figure, median};
use crate::server::{Kind, Server};
use crate::trial::Trial;
use crate::workloads::{Group, Row, Step};

/// The share of the plain rate that each should keep.
const TARGET: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Plain,
    Versioned,
    Locked,
    Encrypted,
}

const FEATURES: [Feature; 4] = [Feature::Plain, Feature::Versioned, Feature::Locked, Feature::Encrypted];

impl Feature {
    /// The requests that make such a bucket.
    pub fn setup(self) -> Vec<Request> {
        let create = Request::put("");
        let set = |setting: &str, document: &'static str| {
            Request::put("")
                .query(setting, "")
                .header("content-md5", content_md5(document.as_bytes()))
                .body(document)
        };
        match self {
            Self::Plain => vec![create],
            Self::Versioned => {
                vec![
                    create,
                    set(
                        "versioning",
                        "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>",
                    ),
                ]
            }
            Self::Locked => {
                let rule = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>\
                            <DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>\
                            </Rule></ObjectLockConfiguration>";
                vec![create.header("x-amz-bucket-object-lock-enabled", "true"), set("object-lock", rule)]
            }
            Self::Encrypted => {
                let rule = "<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault>\
                            <SSEAlgorithm>AES256</SSEAlgorithm>\
                            </ApplyServerSideEncryptionByDefault></Rule></ServerSideEncryptionConfiguration>";
                vec![create, set("encryption", rule)]
            }
        }
    }
}

pub fn is_compared(row: &Row) -> bool {
    matches!(row.step, Step::Put | Step::Get)
}

pub async fn compare(groups: &[&Group], options: &Options, dir: &Path) -> Result<()> {
    let mut rows: Vec<(Row, [Vec<Sample>; FEATURES.len()])> = Vec::new();
    for round in 1..=options.rounds as usize {
        for group in groups {
            // Each takes its turn at going first, in case the disk tires.
            for &feature in FEATURES.iter().cycle().skip(round - 1).take(FEATURES.len()) {
                let server = Server::start(Kind::Onefold, options.layout(), dir).await?;
                eprintln!("round {round}: {feature:?}, pid {:?}", server.pids());
                let samples = Trial::run(&server, group, feature, options).await;
                for (row, sample) in samples.with_context(|| format!("{feature:?}"))? {
                    let at = rows.iter().position(|(known, _)| *known == row).unwrap_or(rows.len());
                    if at == rows.len() {
                        rows.push((row, Default::default()));
                    }
                    rows[at].1[feature as usize].push(sample);
                }
            }
        }
    }
    println!("| Workload | Plain | Versioned | Locked | Encrypted | Server's CPU, in that order |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (Row { name, unit, .. }, samples) in &rows {
        let medians = |field: fn(&Sample) -> f64| {
            samples.each_ref().map(|samples| median(samples.iter().map(field)).unwrap_or(f64::NAN))
        };
        let [plain, others @ ..] = medians(|sample| sample.rate);
        let ratios = others.map(|rate| match rate / plain {
            ratio if ratio >= TARGET => format!("{ratio:.2}"),
            ratio => format!("{ratio:.2}, **missed**"),
        });
        let cpu = medians(|sample| sample.server_cpu).map(figure).join(" / ");
        println!("| {name} | {} {unit}/s | {} | {cpu} µs/{unit} |", figure(plain), ratios.join(" | "));
    }
    println!("\nEach ratio is to the plain rate, and should be at least {TARGET}.");
    Ok(())
}
