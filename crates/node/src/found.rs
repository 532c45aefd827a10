//! Opens a starting node's disks and works out what each one is: known, new, a replacement, or not to be
//! touched.
//!
//! Those that `nodectl disk add` gave it are found through the state that the others saved. Any disk will do
//! for that, even a retired one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use onefold_block::NodeId;
use onefold_control::{JoinError, Recollection, State};
use onefold_disk::fs::FileSystem;
use onefold_disk::{Label, LocalDisk};
use onefold_env::Env;

use crate::opened::{Contents, Opened, check_mounted, check_owner, refuse};
use crate::storage::Storage;
use crate::{Drive, Memory};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("disk {path}: {why}")]
    Disk { path: String, why: String },
    #[error("none of these folders holds the state of a node; name the disks that survive with --disk")]
    NothingToRecover,
    #[error(transparent)]
    Join(#[from] JoinError),
}

/// The drives, before the cluster's state is known. Nothing has been written to a blank one.
pub(crate) struct Found {
    env: Env,
    memory: Memory,
    /// Those on the command line.
    listed: Vec<Arc<dyn Drive>>,
    /// Of all that have been looked at.
    paths: BTreeSet<String>,
    pub labelled: Vec<Opened>,
    blank: Vec<Blank>,
    pub failed: Vec<(Arc<dyn Drive>, StartError)>,
    pub recalled: Option<Recollection>,
}

/// A drive with its folder, if that exists.
type Blank = (Arc<dyn Drive>, Option<Arc<dyn FileSystem>>);
type Labelled = (Arc<dyn Drive>, Arc<dyn FileSystem>, Label);

impl Found {
    pub async fn look(listed: Vec<Arc<dyn Drive>>, env: &Env, memory: Memory) -> Result<Self, StartError> {
        onefold_block::Buffer::limit_idle(memory.idle_buffers());
        let (paths, labelled, blank, failed, recalled) = Default::default();
        let mut found = Self { env: env.clone(), memory, listed, paths, labelled, blank, failed, recalled };
        let mut labelled = Vec::new();
        for drive in found.listed.clone() {
            labelled.extend(found.sort(drive)?);
        }
        check_labels(&labelled)?;
        found.open_all(labelled).await;
        loop {
            found.recalled = Recollection::of(&found.disks())?;
            let (Some(recalled), Some(first)) = (&found.recalled, found.labelled.first()) else { break };
            if !found.look_for_added(&recalled.state(), first.disk.label().node).await {
                break;
            }
        }
        Ok(found)
    }

    pub fn disks(&self) -> Vec<LocalDisk> {
        self.labelled.iter().map(|opened| opened.disk.clone()).collect()
    }

    /// Gives the drive back if it bears a label. Fails if another process has it.
    fn sort(&mut self, drive: Arc<dyn Drive>) -> Result<Option<Labelled>, StartError> {
        self.paths.insert(drive.path());
        match Contents::of(&*drive) {
            Ok(Contents::Labelled(fs, label)) => return Ok(Some((drive, fs, label))),
            Ok(Contents::Blank(fs)) => self.blank.push((drive, fs)),
            Err(error) if error.is_in_use() => return Err(refuse(&*drive, error)),
            Err(error) => self.failed.push((drive.clone(), refuse(&*drive, error))),
        }
        Ok(None)
    }

    /// The state may be stale and the folder put to another use, so nothing about it stops the start.
    /// Returns whether there was any to look at.
    async fn look_for_added(&mut self, state: &State, node: NodeId) -> bool {
        let (looked_at, mut labelled) = (self.paths.len(), Vec::new());
        for info in state.disks.values().filter(|info| info.node == node) {
            let (Some(added), Some(any)) = (&info.added, self.listed.first()) else { continue };
            if self.paths.contains(&info.path) {
                continue;
            }
            let drive = any.beside(&info.path, added.cap);
            let checked = self.sort(drive.clone()).and_then(|sorted| {
                let Some((_, _, label)) = sorted else { return Ok(None) };
                check_owner(label, state.cluster, node).map_err(|why| refuse(&*drive, why))?;
                match self.labelled.iter().find(|twin| twin.id() == label.disk) {
                    Some(twin) => Err(refuse(&*drive, format!("it is a copy of {}", twin.drive.path()))),
                    None => Ok(sorted),
                }
            });
            match checked {
                Ok(sorted) => labelled.extend(sorted),
                Err(error) => self.failed.push((drive, error)),
            }
        }
        self.open_all(labelled).await;
        self.paths.len() > looked_at
    }

    fn index_bytes(&self) -> usize {
        let taken = self.labelled.iter().map(|opened| opened.index_bytes).sum();
        self.memory.disk_index(self.paths.len(), self.paths.len() - self.labelled.len(), taken)
    }

    async fn open_all(&mut self, labelled: Vec<Labelled>) {
        let index_bytes = self.index_bytes();
        let open = |(drive, fs, label): &Labelled| {
            Opened::open(drive.clone(), fs.clone(), *label, index_bytes, &self.env)
        };
        for (opened, (drive, ..)) in join_all(labelled.iter().map(open)).await.into_iter().zip(labelled) {
            match opened {
                Ok(opened) => self.labelled.push(opened),
                Err(error) => self.failed.push((drive, error)),
            }
        }
    }

    /// Labels the blank drives. A drive that fails stops the start, unless it is or was a disk of this node.
    pub async fn settle(mut self, state: &State, node: NodeId) -> Result<Storage, StartError> {
        self.look_for_added(state, node).await;
        let retired = self.recalled.as_ref().map(|recalled| recalled.retired(state)).unwrap_or_default();
        let listed: BTreeSet<String> = self.listed.iter().map(|drive| drive.path()).collect();
        let known = |drive: &dyn Drive| state.disk_at(node, &drive.path()).map(|disk| &state.disks[&disk]);
        let is_wanted = |drive: &dyn Drive| known(drive).is_some() || listed.contains(&drive.path());
        self.failed.retain(|(drive, _)| is_wanted(&**drive));
        self.blank.retain(|(drive, _)| is_wanted(&**drive));

        let mut absent = BTreeMap::new();
        let mut leave_out = |drive: &dyn Drive, error: StartError| {
            match (known(drive), error) {
                (Some(_), StartError::Disk { path, why }) => {
                    tracing::error!(disk = path, why, "starting without this disk");
                    absent.insert(path, why);
                }
                (_, StartError::Disk { path, why }) if retired.contains_key(&path) => {
                    tracing::info!(disk = path, why, "this disk was removed, and is left alone");
                }
                (_, error) => return Err(error),
            }
            Ok(())
        };
        std::mem::take(&mut self.failed)
            .into_iter()
            .try_for_each(|(drive, error)| leave_out(&*drive, error))?;

        // Every folder is opened before any is labelled, so that a refused start leaves no half-made store.
        let mut blank = Vec::new();
        for (drive, fs) in std::mem::take(&mut self.blank) {
            let was = known(&*drive).map(|info| &info.mount).or(retired.get(&drive.path()));
            let opened = was.map_or(Ok(()), |was| check_mounted(&*drive, was)).and_then(|()| match fs {
                Some(fs) => Ok(fs),
                None if was.is_some() && known(&*drive).is_none() => {
                    Err(refuse(&*drive, "its folder is gone"))
                }
                None => drive.open().map_err(|error| refuse(&*drive, error)),
            });
            match opened {
                Ok(fs) => blank.push((drive, fs)),
                Err(error) => leave_out(&*drive, error)?,
            }
        }
        let index_bytes = self.index_bytes();
        for (drive, fs) in blank {
            match Opened::label(drive.clone(), fs, (state.cluster, node), index_bytes, &self.env).await {
                Ok(opened) => self.labelled.push(opened),
                Err(error) => leave_out(&*drive, error)?,
            }
        }
        let storage = Storage::new((state.cluster, node), self.listed, absent, self.env, self.memory);
        storage.take(self.labelled);
        storage.place_shard(state);
        Ok(storage)
    }
}

/// The disks must be of one node, each once. The label that most of them bear is taken as right.
fn check_labels(labelled: &[Labelled]) -> Result<(), StartError> {
    let bearers = |node| labelled.iter().filter(|(.., label)| label.node == node).count();
    let Some((usual, _, own)) = labelled.iter().rev().max_by_key(|(.., label)| bearers(label.node)) else {
        return Ok(());
    };
    let mut seen = BTreeMap::new();
    for (drive, _, label) in labelled {
        if let Err(why) = check_owner(*label, own.cluster, own.node) {
            return Err(refuse(&**drive, format!("{why} than {} does", usual.path())));
        } else if let Some(twin) = seen.insert(label.disk, drive) {
            return Err(refuse(&**drive, format!("it is a copy of {}", twin.path())));
        }
    }
    Ok(())
}
