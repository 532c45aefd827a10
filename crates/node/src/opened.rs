//! Opening one drive as a disk, with the guards that apply at a start and to a running node alike.

use std::path::Path;
use std::sync::Arc;

use onefold_block::{ClusterId, DiskId, NodeId};
use onefold_disk::fs::{FileSystem, FolderError};
use onefold_disk::{Label, LocalDisk, Options};
use onefold_env::Env;

use crate::{Drive, StartError};

pub(crate) fn refuse(drive: &dyn Drive, why: impl ToString) -> StartError {
    StartError::Disk { path: drive.path(), why: why.to_string() }
}

/// What a drive turned out to hold. Nothing has been written to it.
pub(crate) enum Contents {
    Labelled(Arc<dyn FileSystem>, Label),
    /// With its folder, if that exists.
    Blank(Option<Arc<dyn FileSystem>>),
}

impl Contents {
    pub fn of(drive: &dyn Drive) -> Result<Self, Unreadable> {
        let Some(fs) = drive.exists().then(|| drive.open()).transpose()? else {
            return Ok(Self::Blank(None));
        };
        Ok(match Label::read(&*fs)? {
            Some(label) => Self::Labelled(fs, label),
            None => Self::Blank(Some(fs)),
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Label(#[from] std::io::Error),
}

impl Unreadable {
    pub fn is_in_use(&self) -> bool {
        matches!(self, Self::Folder(FolderError::InUse))
    }
}

pub(crate) fn check_owner(label: Label, cluster: ClusterId, node: NodeId) -> Result<(), &'static str> {
    match label {
        _ if label.cluster != cluster => Err("it belongs to another cluster"),
        _ if label.node != node => Err("it belongs to another node"),
        _ => Ok(()),
    }
}

/// Fails if the drive was on a mount of its own at `was`, and no longer is.
pub(crate) fn check_mounted(drive: &dyn Drive, was: &str) -> Result<(), StartError> {
    let is = drive.mount();
    if Path::new(was) != Path::new(&is) && Path::new(was).starts_with(&is) {
        return Err(refuse(drive, format!("{was} is not mounted")));
    }
    Ok(())
}

#[derive(Clone)]
pub(crate) struct Opened {
    pub drive: Arc<dyn Drive>,
    pub disk: LocalDisk,
    pub size: u64,
    pub mount: String,
    /// The memory that its index may take.
    pub index_bytes: usize,
}

impl Opened {
    pub async fn open(
        drive: Arc<dyn Drive>,
        fs: Arc<dyn FileSystem>,
        label: Label,
        index_bytes: usize,
        env: &Env,
    ) -> Result<Self, StartError> {
        let io = env.io.clone();
        let open = move || {
            let opened = || {
                let size = drive.cap().map_or_else(|| fs.space().map(|space| space.total), Ok)?;
                let index = drive.index(&format!("index-{}", label.disk), index_bytes)?;
                let disk = LocalDisk::open(fs, index, label, io, Options::new(drive.path(), drive.cap()))?;
                std::io::Result::Ok(Self {
                    drive: drive.clone(),
                    disk,
                    size,
                    mount: drive.mount(),
                    index_bytes,
                })
            };
            opened().map_err(|error| refuse(&*drive, error))
        };
        env.io.run(open).await
    }

    /// Makes a new disk of a blank drive.
    pub async fn label(
        drive: Arc<dyn Drive>,
        fs: Arc<dyn FileSystem>,
        (cluster, node): (ClusterId, NodeId),
        index_bytes: usize,
        env: &Env,
    ) -> Result<Self, StartError> {
        let label = Label { cluster, node, disk: DiskId(env.random.u64()), salt: env.random.u64() };
        label.write(&*fs).map_err(|error| refuse(&*drive, FolderError::from(error)))?;
        Self::open(drive, fs, label, index_bytes, env).await
    }

    pub fn id(&self) -> DiskId {
        self.disk.label().disk
    }
}
