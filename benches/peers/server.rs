//! A server under test: six disks, of which any two may fail.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use onefold_harness::{Client, Cluster, MIB, Node, Role, Setup, Store, Usage, binaries, evict};

use crate::minio::Minio;

pub const DISKS: usize = 6;
pub const SURVIVE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Onefold,
    Minio,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// One process has all the disks.
    Machine,
    /// Each disk has a process.
    Cluster,
}

/// A cluster's access node comes after its storage nodes.
const ACCESS: usize = DISKS;

enum Running {
    Onefold(Box<Store>),
    Cluster(Cluster),
    Minio(Minio),
}

/// Dropping it ends the server and removes its data.
pub struct Server {
    running: Running,
    /// A folder on the file system that holds the disks.
    file_system: File,
}

impl Server {
    pub async fn start(kind: Kind, layout: Layout, dir: &Path) -> Result<Self> {
        let running = match kind {
            Kind::Onefold if layout == Layout::Cluster => Running::Cluster(Cluster::start(
                binaries!(),
                dir,
                &[(Role::Storage, DISKS), (Role::Access, 1)],
            )),
            Kind::Onefold => {
                let setup = Setup::new(binaries!()).disks(DISKS).args(&["--survive", &SURVIVE.to_string()]);
                Running::Onefold(setup.within(dir).start().into())
            }
            Kind::Minio => Running::Minio(Minio::start(layout, dir).await?),
        };
        Ok(Self { running, file_system: File::open(dir)? })
    }

    pub fn client(&self) -> Client {
        match &self.running {
            Running::Onefold(store) => store.client(),
            Running::Cluster(cluster) => cluster[ACCESS].client(),
            Running::Minio(minio) => minio.client(),
        }
    }

    pub fn pids(&self) -> Vec<u32> {
        match &self.running {
            Running::Onefold(store) => vec![store.pid()],
            Running::Cluster(cluster) => cluster.nodes.iter().map(Node::pid).collect(),
            Running::Minio(minio) => minio.pids(),
        }
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&self.pids())
    }

    /// The size of the server's own cache, not counting the kernel's.
    pub fn cache_size(&self) -> usize {
        match self.running {
            Running::Onefold(_) | Running::Cluster(_) => 64 * MIB,
            Running::Minio(_) => 0,
        }
    }

    /// What is kept after deduplication, if the server does any.
    pub fn stored_bytes(&self) -> Option<u64> {
        match &self.running {
            Running::Onefold(store) => Some(store.count("stored_bytes")),
            Running::Cluster(cluster) => Some(cluster[ACCESS].operator().count("stored_bytes")),
            Running::Minio(_) => None,
        }
    }

    /// Wipes the first disk and restarts its process, with nothing under `dir` in the page cache. Returns how
    /// long the disk took to fill again, which for Onefold includes the start.
    pub async fn rebuild(&mut self, dir: &Path, objects: usize) -> Result<Duration> {
        if let Running::Minio(minio) = &mut self.running {
            return minio.rebuild(crate::load::BUCKET, objects).await;
        }
        self.wipe(&[0]);
        evict(dir);
        let began = Instant::now();
        self.resume(&[0]);
        Ok(began.elapsed())
    }

    /// Stops Onefold's processes that have these disks, and empties the disks.
    pub fn wipe(&mut self, disks: &[usize]) {
        match &mut self.running {
            Running::Onefold(store) => {
                store.terminate();
                disks.iter().for_each(|&disk| store.wipe_disk(disk));
            }
            Running::Cluster(cluster) => disks.iter().for_each(|&disk| {
                cluster[ACCESS - 1 - disk].process().terminate();
                cluster[ACCESS - 1 - disk].wipe();
            }),
            Running::Minio(_) => {}
        }
    }

    /// Starts them again, and waits until nothing is left to repair.
    pub fn resume(&mut self, disks: &[usize]) {
        match &mut self.running {
            Running::Onefold(store) => {
                store.restart();
                store.nodectl(&["wait"]).success();
            }
            Running::Cluster(cluster) => {
                // The founder, which comes first, has no address to join.
                disks.iter().for_each(|&disk| cluster[ACCESS - 1 - disk].respawn());
                cluster.settle();
            }
            Running::Minio(_) => {}
        }
    }

    /// Flushes earlier writes and deletions, so that the next measurement does not pay for them.
    pub fn settle(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(&self.file_system)?)
    }
}
