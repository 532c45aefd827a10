//! Keeps a running node's disks in step with the cluster: takes in new ones, clears those that are leaving,
//! and lets go of those that have failed or been retired, so that they can be unmounted.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use onefold_block::{DiskId, Shard};
use onefold_collect::Collector;
use onefold_control::{Cluster, Control, Enrolment, JoinError, NodeInfo, State};
use tokio::time::{Instant, sleep, timeout};

use crate::opened::{Contents, Opened, check_mounted, check_owner, refuse};
use crate::storage::Storage;
use crate::{Drive, Rpc, StartError};

/// A disk fails, and a step that failed is tried again, without a change to the state.
const TICK: Duration = Duration::from_secs(1);
/// How long calls under way may keep the folder of a failed disk.
const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Steward {
    pub storage: Arc<Storage>,
    pub control: Arc<Cluster>,
    pub collector: Arc<Collector>,
    pub rpc: Weak<Rpc>,
    pub info: NodeInfo,
    pub turn: tokio::sync::Mutex<()>,
}

impl Storage {
    pub fn enrolment(&self, info: &NodeInfo, state: &State) -> Enrolment {
        let info = NodeInfo { shard: self.shard().map(|(disk, shard)| (disk, shard.name())), ..info.clone() };
        Enrolment { node: self.node, info, disks: self.describe(state), survive: None }
    }

    pub fn serve(&self, rpc: &Rpc) {
        for opened in self.opened() {
            rpc.server.serve_disk(opened.id(), Arc::new(opened.disk));
        }
        self.serve_shard(rpc);
    }

    fn serve_shard(&self, rpc: &Rpc) {
        match self.shard() {
            Some((_, shard)) => rpc.server.serve_shard(shard as Arc<dyn Shard>),
            None => rpc.server.withdraw_shard(),
        }
    }
}

impl Steward {
    pub async fn tend_forever(self: Arc<Self>) {
        let (mut states, mut trouble) = (self.control.watch(), None);
        loop {
            let turn = self.turn.lock().await;
            let why = self.tend().await.err().map(|error| error.to_string());
            drop(turn);
            if why.is_some() && why != trouble {
                tracing::warn!(why, "a change to this node's disks has to wait");
            }
            trouble = why;
            drop(timeout(TICK, states.changed()).await);
        }
    }

    /// A disk is served before it is enrolled, and enrolled before the register counts on it: a start finds
    /// it through the state.
    pub async fn tend(&self) -> Result<(), JoinError> {
        let state = self.control.state();
        self.release(|opened| opened.disk.failure().is_some());
        self.storage.place_shard(&state);
        self.publish();
        let enrolled = Box::pin(self.control.revise(self.storage.enrolment(&self.info, &state))).await;
        let registered = Box::pin(self.control.tend_register()).await;

        let in_register = self.control.register_disks();
        let is_done = |disk: DiskId| state.retired.contains(&disk) && !in_register.contains(&disk);
        let released = self.release(|opened| is_done(opened.id()));
        if !released.is_empty() {
            self.publish();
            self.tell_of_removal(&released);
        }
        enrolled.and(registered)
    }

    /// Returns their paths.
    fn release(&self, goes: impl Fn(&Opened) -> bool) -> Vec<String> {
        let release = |opened: Opened| {
            self.storage.release(&opened);
            self.rpc.upgrade().inspect(|rpc| rpc.server.withdraw_disk(opened.id()));
            opened.drive.path()
        };
        self.storage.opened().into_iter().filter(goes).map(release).collect()
    }

    fn publish(&self) {
        self.rpc.upgrade().inspect(|rpc| self.storage.serve_shard(rpc));
        self.control.hold(self.storage.local_disks(), self.storage.absent());
        self.collector.hold(self.storage.local_disks(), self.storage.shard().map(|(_, shard)| shard));
    }

    fn tell_of_removal(&self, paths: &[String]) {
        paths.iter().for_each(|disk| tracing::info!(disk, "this disk was removed, and is left alone"));
        let left: Vec<String> = self.storage.opened().iter().map(|opened| opened.drive.path()).collect();
        if !left.is_empty() && left.iter().all(|path| self.storage.listed_at(path).is_none()) {
            tracing::warn!(
                disks = left.join(", "),
                "none of this node's disks is on its command line; put them there before the removed ones are \
                 emptied or unmounted"
            );
        }
    }

    /// Returns once the disk is enrolled. It must not be dropped while the node runs.
    pub async fn add(&self, path: &str, cap: Option<u64>) -> Result<DiskId, StartError> {
        let refused = |why: &str| StartError::Disk { path: path.into(), why: why.into() };
        let any = self.storage.listed.first().ok_or_else(|| refused("that node stores nothing"))?;
        if !Path::new(path).is_absolute() {
            return Err(refused("the path must be absolute, since it is the node that opens it"));
        }
        let _turn = self.turn.lock().await;
        let state = self.control.current().await.map_err(|error| match self.control.fatal_stall() {
            Some(_) => refused("half of this node's disks have failed; stop it and run `onefold recover`"),
            None => JoinError::from(error).into(),
        })?;
        let path = any.beside(path, None).path();
        let known = state.disk_at(self.storage.node, &path).map(|disk| &state.disks[&disk]);
        let drive = match self.storage.listed_at(&path) {
            Some(listed) if cap.is_none() || cap == listed.cap() => listed.clone(),
            Some(_) => return Err(refused("it is on the node's command line, which sets its size")),
            None => any.beside(&path, cap.or(known.and_then(|info| info.added.as_ref()?.cap))),
        };

        let was_open = self.vacate(&*drive).await?;
        let opened = self.open(drive, &state, was_open || known.is_some()).await?;
        let disk = opened.id();
        tracing::info!(disk = path, "taking this disk into use");
        self.rpc.upgrade().inspect(|rpc| rpc.server.serve_disk(disk, Arc::new(opened.disk.clone())));
        self.storage.take(vec![opened]);
        match self.tend().await {
            Err(error) if !self.control.state().disks.contains_key(&disk) => {
                Err(refused(&format!("the node has opened it, and will go on trying to enrol it: {error}")))
            }
            _ => Ok(disk),
        }
    }

    /// Lets go of the disk at the drive's path, if it has failed or been retired. Returns whether there was one.
    async fn vacate(&self, drive: &dyn Drive) -> Result<bool, StartError> {
        let occupant =
            || self.storage.opened().into_iter().find(|opened| opened.drive.path() == drive.path());
        let Some(Opened { disk, .. }) = occupant() else { return Ok(false) };
        drop(disk.probe().await);
        drop(self.tend().await);
        occupant().map_or(Ok(true), |_| Err(refuse(drive, "it is a disk of this node already")))
    }

    async fn open(&self, drive: Arc<dyn Drive>, state: &State, was_ours: bool) -> Result<Opened, StartError> {
        let Storage { cluster, node, env, .. } = &*self.storage;
        let began = Instant::now();
        let contents = loop {
            let looked_at = drive.clone();
            match env.io.run(move || Contents::of(&*looked_at)).await {
                Err(error) if error.is_in_use() && was_ours && began.elapsed() < RELEASE_PATIENCE => {
                    sleep(RELEASE_PATIENCE / 50).await;
                }
                contents => break contents.map_err(|error| refuse(&*drive, error))?,
            }
        };
        match contents {
            Contents::Labelled(fs, label) => {
                check_owner(label, *cluster, *node).map_err(|why| refuse(&*drive, why))?;
                if state.retired.contains(&label.disk) {
                    return Err(refuse(&*drive, "it was removed from the cluster; empty it to use it again"));
                } else if let Some(twin) = self.storage.opened().iter().find(|twin| twin.id() == label.disk) {
                    return Err(refuse(&*drive, format!("it is a copy of {}", twin.drive.path())));
                }
                Opened::open(drive, fs, label, self.storage.index_bytes(), env).await
            }
            Contents::Blank(fs) => {
                if let Some(known) = state.disk_at(*node, &drive.path()) {
                    check_mounted(&*drive, &state.disks[&known].mount)?;
                }
                let fs = fs.map_or_else(|| drive.open(), Ok).map_err(|error| refuse(&*drive, error))?;
                Opened::label(drive, fs, (*cluster, *node), self.storage.index_bytes(), env).await
            }
        }
    }
}
