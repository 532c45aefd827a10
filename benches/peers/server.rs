//! A server under test: six disks, of which any two may fail.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use onefold_harness::{Client, Cluster, MIB, Node, Role, Setup, Store, Usage, binaries};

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

    /// Flushes earlier writes and deletions, so that the next measurement does not pay for them.
    pub fn settle(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(&self.file_system)?)
    }
}
