//! The admin API's paths and documents.

use onefold_derrick::Racks;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use crate::damage::{Accepted, LostRange, Scrub, Scrubs, Verification};
use crate::disks::DiskSetting;

pub const STATUS: &str = "/api/v1/status";
/// GET gives a [`Collection`]. POST asks for a cycle, and gives a [`Requested`].
pub const GC: &str = "/api/v1/gc";
/// GET gives [`Scrubs`]. POST asks for a pass, and gives a [`Requested`].
pub const SCRUB: &str = "/api/v1/scrub";
pub const BUCKETS: &str = "/api/v1/buckets";
/// POST begins a job, and gives a [`Begun`]. The query of the first is `BUCKET/PREFIX` in hexadecimal.
pub const USAGE: &str = "/api/v1/usage";
pub const VERIFY: &str = "/api/v1/verify";
/// Its query is empty or [`FORGET`].
pub const ACCEPT_LOSS: &str = "/api/v1/accept-loss";
pub const FORGET: &str = "forget-keys";
/// GET, with a job's id as the query, gives a [`Job`].
pub const JOB: &str = "/api/v1/job";
/// POST, with an [`Alteration`] as the query, begins it and gives a [`Status`].
pub const SHAPE: &str = "/api/v1/shape";
/// POST, with an [`Addition`] as the query, gives a [`Status`] that has the disk.
pub const ADD_DISK: &str = "/api/v1/add-disk";

/// A document goes in the query, as JSON in hexadecimal, since that is what a request's signature covers.
pub fn to_query(document: &impl Serialize) -> String {
    let json = serde_json::to_vec(document).expect("admin documents are plain data");
    hex_simd::encode_to_string(json, hex_simd::AsciiCase::Lower)
}

pub fn from_query<T: DeserializeOwned>(query: &str) -> Option<T> {
    serde_json::from_slice(&hex_simd::decode_to_vec(query).ok()?).ok()
}

#[derive(Serialize, Deserialize)]
pub struct Addition {
    /// None for the only storage node.
    pub node: Option<String>,
    pub disk: DiskSetting,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Alteration {
    /// Of disks by their ids.
    Remove {
        disks: Vec<String>,
        force: bool,
    },
    Set {
        survive: Option<u32>,
        racks: Option<Racks>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Healthy,
    Degraded,
    Unavailable,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Survives {
    pub nodes: u32,
    pub disks: u32,
    /// Any one whole rack, with `racks` spread.
    pub rack: bool,
}

/// The date by each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DisputedTime {
    pub clocks: String,
    pub counted: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub cluster: String,
    pub health: Health,
    pub survives: Survives,
    /// What `--survive` asked for.
    pub survive_asked: u32,
    pub racks: Racks,
    /// It survives all that it can, and every disk is up or has been stood in for.
    pub protected: bool,
    pub repairing: bool,
    /// Absent unless runs are being repaired or moved.
    pub repair: Option<Repair>,
    /// Whether a majority of the voters is in touch with the node that answers.
    pub has_majority: bool,
    /// The leader has voters to add, drop or replace.
    pub voters_changing: bool,
    /// More disks were lost at once than some data was coded for.
    pub lost_data: bool,
    /// Absent unless the clocks are far from the time that the store has counted.
    pub disputed_time: Option<DisputedTime>,
    /// These three are absent while the metadata cannot be read.
    pub buckets: Option<u64>,
    pub objects: Option<u64>,
    pub logical_bytes: Option<u64>,
    /// After deduplication and compression, before parity.
    pub stored_bytes: u64,
    /// With parity and logs.
    pub raw_bytes: u64,
    /// A disk has no room, so new data is refused.
    pub full: bool,
    pub gc: Collection,
    pub scrub: Scrubs,
    /// Absent while the metadata cannot be read.
    pub keys: Option<crate::keys::Report>,
    pub nodes: Vec<Node>,
    pub disks: Vec<Disk>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repair {
    /// In bytes before parity.
    pub progress: Progress,
    /// What is left of the runs that lack some protection. The rest only move.
    pub exposed_bytes: u64,
    /// Why the last attempt left something undone.
    pub held_up: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub rack: Option<String>,
    pub role: Role,
    /// Where other nodes reach it. Absent for a machine that serves alone.
    pub address: Option<String>,
    pub up: bool,
    pub voter: bool,
    pub leader: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Storage,
    Access,
    Both,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disk {
    pub id: String,
    pub node: String,
    pub path: String,
    pub state: DiskState,
    pub problem: Option<String>,
    /// By `disk add`, and not on its node's command line.
    pub added: bool,
    /// It is down, and its data has been rebuilt on other disks.
    pub stood_in_for: bool,
    /// It is being removed, and is still needed for this reason.
    pub leaving: Option<String>,
    pub full: bool,
    pub size_bytes: u64,
    pub raw_bytes: u64,
    pub free_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DiskState {
    Up,
    /// It replaced a lost disk, and is being repaired onto.
    Refilling,
    Down,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Collection {
    pub epoch: u64,
    /// Absent between cycles.
    pub running: Option<Progress>,
    pub last: Option<Cycle>,
    /// These three run from the cluster's founding.
    pub completed: u64,
    pub failed: u64,
    pub freed_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub phase: String,
    pub done: u64,
    pub total: Option<u64>,
    pub seconds_left: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cycle {
    /// The last request that was made before it began.
    pub request: u64,
    /// Seconds since 1970.
    pub ended: u64,
    pub seconds: f64,
    pub live_blocks: u64,
    /// After deduplication and compression, before parity.
    pub freed_bytes: u64,
    /// A disk was down or full, so some garbage waits for the next cycle.
    pub missed_disks: bool,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Requested {
    pub request: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Begun {
    pub job: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    Running(Progress),
    Failed(String),
    Usage(Usage),
    Verified(Verification),
    Accepted(Accepted),
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub objects: u64,
    pub logical_bytes: u64,
    /// After deduplication and compression, before parity.
    pub freeable_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Buckets {
    pub buckets: Vec<Bucket>,
}

#[derive(Serialize, Deserialize)]
pub struct Bucket {
    pub name: String,
    /// The name of its owner.
    pub account: String,
    pub quota_bytes: Option<u64>,
    pub objects: u64,
    /// Of objects, and of the parts of unfinished uploads.
    pub logical_bytes: u64,
}

/// The body of every reply that is not a success.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
}
