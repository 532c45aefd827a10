//! Opens a node's disks and works out what each one is: known, new, a replacement, or not to be touched.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use onefold_block::{DiskId, NodeId};
use onefold_control::{DiskInfo, JoinError, State};
use onefold_disk::fs::{FileSystem, FolderError};
use onefold_disk::{Label, LocalDisk, Options};
use onefold_engine::LocalShard;
use onefold_env::Env;

use crate::{Drive, Memory};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("disk {path}: {why}")]
    Disk { path: String, why: String },
    #[error(transparent)]
    Join(#[from] JoinError),
}

fn refuse(drive: &dyn Drive, why: impl ToString) -> StartError {
    StartError::Disk { path: drive.path(), why: why.to_string() }
}

/// The drives, before the cluster's state is known. Nothing has been written to a blank one.
pub(crate) struct Found {
    env: Env,
    memory: Memory,
    count: usize,
    labelled: Vec<Opened>,
    blank: Vec<Blank>,
    failed: Vec<(Arc<dyn Drive>, StartError)>,
}

/// A drive with its folder, if that exists.
type Blank = (Arc<dyn Drive>, Option<Arc<dyn FileSystem>>);

struct Opened {
    drive: Arc<dyn Drive>,
    disk: LocalDisk,
    size: u64,
}

impl Found {
    pub async fn look(drives: Vec<Arc<dyn Drive>>, env: &Env, memory: Memory) -> Result<Self, StartError> {
        onefold_block::Buffer::limit_idle(memory.idle_buffers());
        let (labelled, blank, failed) = Default::default();
        let mut found = Self { env: env.clone(), memory, count: drives.len(), labelled, blank, failed };
        let mut labelled: Vec<(Arc<dyn Drive>, _, Label)> = Vec::new();
        for drive in drives {
            let fs = match drive.exists().then(|| drive.open()).transpose() {
                Ok(fs) => fs,
                Err(error @ FolderError::InUse) => return Err(refuse(&*drive, error)),
                Err(error) => {
                    found.failed.push((drive.clone(), refuse(&*drive, error)));
                    continue;
                }
            };
            match fs.clone().map(|fs| Label::read(&*fs).map(|label| Some(fs).zip(label))).transpose() {
                Ok(Some(Some((fs, label)))) => labelled.push((drive, fs, label)),
                Ok(_) => found.blank.push((drive, fs)),
                Err(error) => found.failed.push((drive.clone(), refuse(&*drive, error))),
            }
        }
        check_labels(&labelled.iter().map(|(drive, _, label)| (&**drive, *label)).collect::<Vec<_>>())?;

        let opening = labelled.iter().map(|(drive, fs, label)| found.open(drive.clone(), fs.clone(), *label));
        for (opened, (drive, ..)) in join_all(opening).await.into_iter().zip(labelled) {
            match opened {
                Ok(opened) => found.labelled.push(opened),
                Err(error) => found.failed.push((drive, error)),
            }
        }
        Ok(found)
    }

    pub fn disks(&self) -> Vec<LocalDisk> {
        self.labelled.iter().map(|opened| opened.disk.clone()).collect()
    }

    async fn open(
        &self,
        drive: Arc<dyn Drive>,
        fs: Arc<dyn FileSystem>,
        label: Label,
    ) -> Result<Opened, StartError> {
        let (io, memory) = (self.env.io.clone(), self.memory.disk_indexes() / self.count);
        let open = move || {
            let opened = || {
                let size = drive.cap().map_or_else(|| fs.space().map(|space| space.total), Ok)?;
                let index = drive.index(&format!("index-{}", label.disk), memory)?;
                let disk = LocalDisk::open(fs, index, label, io, Options::new(drive.path(), drive.cap()))?;
                std::io::Result::Ok(Opened { drive: drive.clone(), disk, size })
            };
            opened().map_err(|error| refuse(&*drive, error))
        };
        self.env.io.run(open).await
    }

    /// Labels the blank drives. A drive that fails stops the start, unless it is a known disk that has died.
    pub async fn settle(mut self, state: &State, node: NodeId) -> Result<Storage, StartError> {
        let known = |drive: &dyn Drive| state.disk_at(node, &drive.path()).map(|disk| &state.disks[&disk]);
        let mut absent = BTreeMap::new();
        let mut leave_out = |drive: &dyn Drive, error: StartError| match (known(drive), error) {
            (Some(_), StartError::Disk { path, why }) => {
                tracing::error!(disk = path, why, "starting without this disk");
                absent.insert(path, why);
                Ok(())
            }
            (_, error) => Err(error),
        };
        std::mem::take(&mut self.failed)
            .into_iter()
            .try_for_each(|(drive, error)| leave_out(&*drive, error))?;

        // Every folder is opened before any is labelled, so that a refused start leaves no half-made store.
        let mut blank = Vec::new();
        for (drive, fs) in std::mem::take(&mut self.blank) {
            let (was, is) = (known(&*drive).map(|info| Path::new(&info.mount)), drive.mount());
            if let Some(mount) = was.filter(|was| *was != Path::new(&is) && was.starts_with(&is)) {
                leave_out(&*drive, refuse(&*drive, format!("{} is not mounted", mount.display())))?;
                continue;
            }
            match fs.map_or_else(|| drive.open(), Ok) {
                Ok(fs) => blank.push((drive, fs)),
                Err(error) => leave_out(&*drive, refuse(&*drive, error))?,
            }
        }
        for (drive, fs) in blank {
            let random = &self.env.random;
            let label =
                Label { cluster: state.cluster, node, disk: DiskId(random.u64()), salt: random.u64() };
            let labelling = async {
                label.write(&*fs).map_err(|error| refuse(&*drive, FolderError::from(error)))?;
                self.open(drive.clone(), fs, label).await
            };
            match labelling.await {
                Ok(opened) => self.labelled.push(opened),
                Err(error) => leave_out(&*drive, error)?,
            }
        }
        Ok(self.into_storage(state, node, absent))
    }

    fn into_storage(self, state: &State, node: NodeId, absent: BTreeMap<String, String>) -> Storage {
        let open_shard = |opened: &Opened| {
            let index = opened.drive.index(&format!("dedup-{}", state.cluster), self.memory.dedup_index());
            let shard = index.and_then(|index| LocalShard::open(index, &self.env));
            shard
                .inspect_err(|error| tracing::warn!(%error, "the dedup index does not open"))
                .ok()
                .map(Arc::new)
        };
        let wanted = state.nodes.get(&node).and_then(|info| info.shard).map(|(disk, _)| disk);
        let home = self
            .labelled
            .iter()
            .find(|opened| Some(opened.disk.label().disk) == wanted)
            .or(self.labelled.first());
        let shard = home.and_then(|opened| Some((opened.disk.label().disk, open_shard(opened)?)));

        let describe = |Opened { drive, disk, size }: Opened| {
            let info = DiskInfo {
                node,
                path: drive.path(),
                size,
                mount: drive.mount(),
                refilling: false,
                problem: None,
                leaving: false,
                added: None,
            };
            (disk.label().disk, (Arc::new(disk), info))
        };
        let disks: BTreeMap<_, _> = self.labelled.into_iter().map(describe).collect();
        if disks.values().map(|(_, info)| &info.mount).collect::<BTreeSet<_>>().len() < disks.len() {
            tracing::warn!("some disks share a file system, and will fail together if it does");
        }
        Storage { node, disks, absent, shard }
    }
}

/// The disks must be of one node, each once. The label that most of them bear is taken as right.
fn check_labels(labelled: &[(&dyn Drive, Label)]) -> Result<(), StartError> {
    let bearers = |node| labelled.iter().filter(|(_, label)| label.node == node).count();
    let Some((usual, own)) = labelled.iter().rev().max_by_key(|(_, label)| bearers(label.node)) else {
        return Ok(());
    };
    let mut seen = BTreeMap::new();
    for &(drive, label) in labelled {
        if label.cluster != own.cluster {
            return Err(refuse(drive, format!("it belongs to another cluster than {} does", usual.path())));
        } else if label.node != own.node {
            return Err(refuse(drive, format!("it belongs to another node than {} does", usual.path())));
        } else if let Some(twin) = seen.insert(label.disk, drive) {
            return Err(refuse(drive, format!("it is a copy of {}", twin.path())));
        }
    }
    Ok(())
}

/// A node's disks in use, and its shard of the dedup index.
pub(crate) struct Storage {
    pub node: NodeId,
    pub disks: BTreeMap<DiskId, (Arc<LocalDisk>, DiskInfo)>,
    /// Why each known disk that could not be opened is not in use, by path.
    pub absent: BTreeMap<String, String>,
    pub shard: Option<(DiskId, Arc<LocalShard>)>,
}

impl Storage {
    /// The node's known disks that are not here, and whose places no new ones have taken.
    pub fn awaited(&self, state: &State) -> Vec<DiskId> {
        let new = || self.disks.iter().filter(|(disk, _)| !state.disks.contains_key(disk));
        let is_replaced = |old: &DiskInfo| new().any(|(_, (_, info))| info.path == old.path);
        let own = state.disks.iter().filter(|(_, info)| info.node == self.node && !is_replaced(info));
        own.map(|(&disk, _)| disk).filter(|disk| !self.disks.contains_key(disk)).collect()
    }

    pub fn local_disks(&self) -> Vec<LocalDisk> {
        self.disks.values().map(|(disk, _)| LocalDisk::clone(disk)).collect()
    }
}
