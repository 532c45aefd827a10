//! Samples, their medians, and the Markdown table.

use std::collections::BTreeMap;

use onefold_harness::MIB;

use crate::server::Kind;
use crate::workloads::{MEMORY_TARGET, Row};

const ABSENT: &str = "-";

/// One measurement of one row.
#[derive(Clone, Copy)]
pub struct Sample {
    /// The row's units a second.
    pub rate: f64,
    /// Microseconds for each unit.
    pub server_cpu: f64,
    pub client_cpu: f64,
}

impl Sample {
    pub fn describe(&self, row: &Row) -> String {
        let [rate, server, client] = [self.rate, self.server_cpu, self.client_cpu].map(figure);
        format!("{rate} {unit}/s; CPU in µs/{unit}: server {server}, client {client}", unit = row.unit)
    }
}

/// Each pair holds Onefold's figures, then MinIO's.
#[derive(Default)]
pub struct Report {
    rows: Vec<(Row, [Vec<Sample>; 2])>,
    /// The highest of each round, in bytes.
    peak_memory: [BTreeMap<u32, u64>; 2],
    pub bare_disk: Vec<f64>,
}

impl Report {
    pub fn add(&mut self, kind: Kind, round: u32, samples: Vec<(Row, Sample)>, peak_memory: u64) {
        eprintln!("  peak memory: {} MiB", peak_memory / MIB as u64);
        let peak = self.peak_memory[kind as usize].entry(round).or_default();
        *peak = peak_memory.max(*peak);
        for (row, sample) in samples {
            let index = self.rows.iter().position(|(known, _)| *known == row).unwrap_or_else(|| {
                self.rows.push((row, Default::default()));
                self.rows.len() - 1
            });
            self.rows[index].1[kind as usize].push(sample);
        }
    }

    pub fn table(&self) -> String {
        let mut table = String::from(
            "| Workload | Onefold | MinIO | Ratio | Target | Onefold's CPU | MinIO's CPU | Client's CPU (Onefold / MinIO) |\n\
             |---|--:|--:|--:|---|--:|--:|--:|\n",
        );
        let lines = self.rows.iter().map(|(row, samples)| workload_cells(row, samples));
        for cells in lines.chain([self.memory_cells()]) {
            table += &format!("| {} |\n", cells.join(" | "));
        }
        let bare = cell(median(self.bare_disk.iter().copied()), " MiB/s");
        table + &format!("\nWith parity, the bare disk takes {bare} of data.\n")
    }

    fn memory_cells(&self) -> [String; 8] {
        let peaks = self
            .peak_memory
            .each_ref()
            .map(|rounds| median(rounds.values().map(|&peak| peak as f64 / MIB as f64)));
        let [onefold, minio] = peaks.map(|peak| cell(peak, " MiB"));
        let [ratio, target] =
            compare(peaks, format!("at most {MEMORY_TARGET}"), |ratio| ratio <= MEMORY_TARGET);
        ["Peak memory".into(), onefold, minio, ratio, target, String::new(), String::new(), String::new()]
    }
}

fn workload_cells(row: &Row, samples: &[Vec<Sample>; 2]) -> [String; 8] {
    let medians =
        |field: fn(&Sample) -> f64| samples.each_ref().map(|samples| median(samples.iter().map(field)));
    let cpu_unit = format!(" µs/{}", row.unit);
    let rates = medians(|sample| sample.rate);
    let [onefold, minio] = rates.map(|rate| cell(rate, &format!(" {}/s", row.unit)));
    let [ratio, target] = compare(rates, row.target.to_string(), |ratio| ratio >= row.target);
    let [onefold_cpu, minio_cpu] = medians(|sample| sample.server_cpu).map(|cpu| cell(cpu, &cpu_unit));
    let client_cpu = medians(|sample| sample.client_cpu).map(|cpu| cell(cpu, "")).join(" / ") + &cpu_unit;
    [row.name.clone(), onefold, minio, ratio, target, onefold_cpu, minio_cpu, client_cpu]
}

/// The cells for the ratio and the target.
fn compare(figures: [Option<f64>; 2], target: String, meets: impl Fn(f64) -> bool) -> [String; 2] {
    let [Some(onefold), Some(minio)] = figures else { return [ABSENT.into(), target] };
    let ratio = onefold / minio;
    [format!("{ratio:.2}"), format!("{target}, {}", if meets(ratio) { "met" } else { "**missed**" })]
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

fn cell(value: Option<f64>, unit: &str) -> String {
    value.map_or(ABSENT.into(), |value| figure(value) + unit)
}

pub fn figure(value: f64) -> String {
    if value < 10.0 { format!("{value:.2}") } else { format!("{value:.0}") }
}
