//! A cluster as a person describes it in a file, and the report on it.
//!
//! A node is known by its name and a disk by its place in the node's list, so two descriptions can be
//! compared.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use onefold_block::{DiskId, NodeId};
use serde::Deserialize;

use crate::{Assessment, Cluster, Disk, Home, Layout, Movement, RackId, Racks, Survives};

const MOST_DISKS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub survive: u32,
    #[serde(default)]
    pub racks: Racks,
    /// What is stored, after deduplication and compression and before parity.
    used: Option<ByteSize>,
    #[serde(rename = "node")]
    nodes: Vec<NodeDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeDescription {
    name: String,
    /// This many alike, named `name-1` and so on.
    count: Option<usize>,
    #[serde(default)]
    rack: String,
    disks: Vec<ByteSize>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DescriptionError {
    #[error("no disks are described")]
    NoDisks,
    #[error("more than {MOST_DISKS} disks are described")]
    TooManyDisks,
    #[error("two nodes are named {0}")]
    SameName(String),
    #[error("node {0} has a disk of size 0")]
    EmptyDisk(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The sum of the disks' sizes.
    pub raw: u64,
    /// Capacity, codes and what the data survives.
    pub assessment: Assessment,
    /// What the cluster survives and stays in service, which takes a majority too.
    pub survives: Survives,
    pub disks: Vec<DiskReport>,
    /// The described `used`, or else the capacity of the earlier layout, as far as it fits.
    pub used: u64,
    /// From the earlier layout, with `used` bytes stored.
    pub movement: Option<Movement>,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskReport {
    pub node: String,
    pub size: u64,
    /// What it holds when the cluster is full.
    pub held: u64,
}

impl Description {
    /// `earlier` is the report on the cluster that this one grows or shrinks from.
    pub fn report(&self, earlier: Option<&Report>) -> Result<Report, DescriptionError> {
        let (cluster, names) = self.cluster()?;
        let layout = cluster.balance(cluster.group_count(), earlier.map_or(&[], |earlier| &earlier.layout));
        let assessment = cluster.assess(&layout);
        let full = earlier.map_or(0, |earlier| earlier.assessment.capacity.min(assessment.capacity));
        let used = self.used.map_or(full, |used| used.as_u64());
        let disk = |disk: &Disk| DiskReport {
            node: names[&disk.home.node].clone(),
            size: disk.size,
            held: assessment.held[&disk.home.disk],
        };
        Ok(Report {
            raw: cluster.disks.iter().fold(0, |raw, disk| raw.saturating_add(disk.size)),
            survives: assessment.survives.least(cluster.possible()),
            disks: cluster.disks.iter().map(disk).collect(),
            used,
            movement: earlier.map(|earlier| cluster.movement(&earlier.layout, &layout, used)),
            assessment,
            layout,
        })
    }

    fn cluster(&self) -> Result<(Cluster, BTreeMap<NodeId, String>), DescriptionError> {
        let counts =
            self.nodes.iter().map(|node| node.count.unwrap_or(1).saturating_mul(node.disks.len().max(1)));
        if counts.fold(0, usize::saturating_add) > MOST_DISKS {
            return Err(DescriptionError::TooManyDisks);
        }
        let (mut disks, mut names, mut seen) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
        for described in &self.nodes {
            let numbered = |count| (1..=count).map(|n| format!("{}-{n}", described.name)).collect();
            for name in described.count.map_or_else(|| vec![described.name.clone()], numbered) {
                if described.disks.contains(&ByteSize(0)) {
                    return Err(DescriptionError::EmptyDisk(name));
                }
                if !seen.insert(name.clone()) {
                    return Err(DescriptionError::SameName(name));
                }
                let (node, rack) = (NodeId(id(&name)), RackId(id(&described.rack)));
                for (at, size) in described.disks.iter().enumerate() {
                    let home = Home { node, disk: DiskId(id(&format!("{name}\0{at}"))) };
                    disks.push(Disk { rack, ..Disk::new(home, size.as_u64()) });
                }
                names.insert(node, name);
            }
        }
        if disks.is_empty() {
            return Err(DescriptionError::NoDisks);
        }
        Ok((Cluster { disks, asked: self.survive, racks: self.racks }, names))
    }
}

/// FNV-1a.
fn id(name: &str) -> u64 {
    name.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
