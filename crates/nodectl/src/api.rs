//! The admin API's paths and documents.

use serde::{Deserialize, Serialize};

pub const STATUS: &str = "/api/v1/status";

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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub cluster: String,
    pub health: Health,
    pub survives: Survives,
    /// What `--survive` asked for.
    pub survive_asked: u32,
    pub repairing: bool,
    /// Whether a majority of the voters is in touch with the node that answers.
    pub has_majority: bool,
    /// The leader has voters to add, drop or replace.
    pub voters_changing: bool,
    /// More disks were lost at once than some data was coded for.
    pub lost_data: bool,
    /// These three are absent while the metadata cannot be read.
    pub buckets: Option<u64>,
    pub objects: Option<u64>,
    pub logical_bytes: Option<u64>,
    /// After deduplication and compression, before parity.
    pub stored_bytes: u64,
    /// With parity and logs.
    pub raw_bytes: u64,
    pub nodes: Vec<Node>,
    pub disks: Vec<Disk>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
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

/// The body of every reply that is not a success.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
}
