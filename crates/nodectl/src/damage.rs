//! The documents of `verify`, `scrub` and `accept-loss`, and their text for people.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::api::Progress;
use crate::show::{count, fields, listing, progress, size};

#[derive(Serialize, Deserialize)]
pub struct Verification {
    pub objects: u64,
    /// Runs in which parity undid damage.
    pub repaired: u64,
    pub damaged_objects: u64,
    /// As `BUCKET/KEY`.
    pub damaged: Vec<String>,
    /// Metadata is lost, and that has not been accepted.
    pub damaged_metadata: bool,
    /// A sentence on each way in which it is.
    pub problems: Vec<String>,
    pub lost_ranges: Vec<LostRange>,
}

#[derive(Serialize, Deserialize)]
pub struct LostRange {
    pub bucket: String,
    /// Empty for the bucket's start.
    pub from: String,
    /// The first key after it. Absent for the bucket's end.
    pub until: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Accepted {
    /// A sentence for each thing.
    pub given_up: Vec<String>,
    #[serde(flatten)]
    pub found: Verification,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scrubs {
    /// Absent between passes. It counts bytes.
    pub running: Option<Progress>,
    pub last: Option<Scrub>,
    /// These two run from the cluster's founding.
    pub completed: u64,
    pub repaired: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scrub {
    /// The last request that was made before it began.
    pub request: u64,
    /// Seconds since 1970.
    pub ended: u64,
    pub seconds: f64,
    /// With parity.
    pub read_bytes: u64,
    /// Runs in which parity undid damage.
    pub repaired: u64,
    /// Damaged runs whose repair waits for a disk or for room.
    pub waiting: u64,
    pub damaged_objects: u64,
    /// Disks that were down, and were not read to the end.
    pub missed_disks: u64,
    /// Why the damaged objects could not all be counted.
    pub error: Option<String>,
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Nothing if it has no rows.
fn section<const N: usize>(heading: [&str; N], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() { String::new() } else { listing(heading, rows.into_iter()) }
}

fn column(lines: &[String]) -> Vec<Vec<String>> {
    lines.iter().map(|line| vec![line.clone()]).collect()
}

impl Verification {
    pub(crate) fn is_sound(&self) -> bool {
        self.damaged_objects == 0 && !self.damaged_metadata && self.lost_ranges.is_empty()
    }

    pub(crate) fn show(&self) -> String {
        let metadata = if self.damaged_metadata { ", and some metadata" } else { "" };
        let range = |LostRange { bucket, from, until }: &LostRange| {
            let from = if from.is_empty() { "(the start)" } else { from };
            [bucket, from, until.as_deref().unwrap_or("(the end)")].map(String::from).to_vec()
        };
        paragraphs([
            fields([
                ("Checked", count(self.objects, "object")),
                ("Repaired", count(self.repaired, "run")),
                ("Damaged", format!("{}{metadata}", count(self.damaged_objects, "object"))),
            ]),
            section(["METADATA (`nodectl accept-loss` gives up what is lost)"], column(&self.problems)),
            section(["LOST KEYS IN", "FROM", "UNTIL"], self.lost_ranges.iter().map(range).collect()),
            section(["DAMAGED"], column(&self.damaged)),
        ])
    }
}

impl Accepted {
    pub(crate) fn show(&self) -> String {
        let given_up = match self.given_up.is_empty() {
            true => "Nothing had to be given up".into(),
            false => section(["GIVEN UP"], column(&self.given_up)),
        };
        paragraphs([given_up, self.found.show()])
    }
}

impl Scrub {
    pub(crate) fn show(&self) -> String {
        let notes = [
            Some(format!("{} read in {:.1} s", size(self.read_bytes), self.seconds)),
            Some(format!("{} repaired", count(self.repaired, "run"))),
            (self.waiting > 0).then(|| format!("{} to be repaired later", count(self.waiting, "run"))),
            (self.missed_disks > 0).then(|| format!("{} missed", count(self.missed_disks, "disk"))),
            (self.damaged_objects > 0)
                .then(|| format!("{} damaged beyond repair", count(self.damaged_objects, "object"))),
            self.error.clone(),
        ];
        notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

impl Scrubs {
    pub(crate) fn show(&self) -> String {
        match (&self.running, &self.last) {
            (Some(running), _) => progress(running),
            (None, Some(last)) => {
                let ended = SystemTime::UNIX_EPOCH + Duration::from_secs(last.ended);
                format!("ended at {}: {}", humantime::format_rfc3339(ended), last.show())
            }
            (None, None) => "none yet".into(),
        }
    }
}
