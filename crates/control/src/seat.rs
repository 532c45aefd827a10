//! A storage node's seat in Raft, and the register under it.
//!
//! A node takes a new seat whenever it cannot stand by its votes: when its register has lost half its disks,
//! and when a recovery has begun another era.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use onefold_block::record::Record;
use onefold_block::{DiskId, NodeId};
use onefold_disk::LocalDisk;
use onefold_env::Random;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::raft::{self, Raft, Saved, Store};
use crate::{Cluster, Control, JoinError, Recollection, Register, RegisterError, State, Voter};

/// Bounds how often a busy cluster makes every storage node sync.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Seat {
    pub raft: Raft,
    pub store: Store,
    pub era: u64,
    stop: CancellationToken,
}

/// The node's disks as it last told them.
#[derive(Default)]
pub(crate) struct Held {
    pub disks: Vec<LocalDisk>,
    /// Why a disk is not open, by path.
    pub absent: BTreeMap<String, String>,
}

impl Seat {
    pub fn voter(&self) -> Voter {
        *self.raft.node_id()
    }

    pub fn can_vote(&self) -> bool {
        !self.stop.is_cancelled() && self.store.stall().is_none()
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }
}

fn id(disk: &LocalDisk) -> DiskId {
    disk.label().disk
}

/// Those in service that stay. A node that keeps none has its register where it can, until it has gone.
fn staying(disks: &[LocalDisk], state: &State) -> Vec<LocalDisk> {
    let sound = || disks.iter().filter(|disk| disk.failure().is_none()).cloned();
    let staying: Vec<_> = sound().filter(|disk| !state.is_going(id(disk))).collect();
    if staying.is_empty() { sound().collect() } else { staying }
}

impl State {
    /// Whether the disk is leaving or has left.
    pub fn is_going(&self, disk: DiskId) -> bool {
        self.retired.contains(&disk) || self.disks.get(&disk).is_some_and(|info| info.leaving)
    }
}

impl Cluster {
    pub(crate) fn seat(&self) -> Option<Arc<Seat>> {
        self.seat.lock().clone()
    }

    /// Takes over the register on `disks`, and starts Raft on it. `awaited` are the node's disks that are
    /// not here and not replaced, and `absent` says why, by path.
    pub async fn open(
        self: &Arc<Self>,
        node: NodeId,
        disks: Vec<LocalDisk>,
        awaited: &[DiskId],
        absent: BTreeMap<String, String>,
    ) -> Result<(), JoinError> {
        self.hold(disks.clone(), absent);
        let (state, recalled) = (self.state(), Recollection::of(&disks)?);
        let staying = staying(&disks, &state);
        let mut saved = recalled.as_ref().map_or(Saved::blank(node), |recalled| recalled.saved.clone());
        saved.see(state.clone());
        let fresh = saved.reseated(self.random.u64());

        let (register, saved) = match (self.basis.get(), recalled) {
            (Some(basis), _) => {
                let basis = if state.number > basis.number { &state } else { basis };
                let recovered = Arc::new(basis.recovered(fresh.voter, &self.random));
                let saved = fresh.founding(recovered.clone());
                let register = Register::reset(staying, saved.encode(), saved.seen.number).await?;
                self.link.learn(&recovered);
                (register, saved)
            }
            (None, Some(recalled)) if recalled.is_whole() && saved.era == state.era() => {
                let is_staying = |disk: &LocalDisk| staying.iter().any(|other| id(other) == id(disk));
                let kept =
                    disks.into_iter().filter(|disk| recalled.members.contains(&id(disk)) || is_staying(disk));
                (Register::open(kept.collect(), awaited).await?, saved)
            }
            (None, recalled) => {
                if let Some(Recollection { present, members, .. }) = recalled {
                    tracing::warn!(disks = present, of = members.len(), "joining as a new voter");
                }
                (Register::reset(staying, fresh.encode(), fresh.seen.number).await?, fresh)
            }
        };
        self.sit(register, saved).await
    }

    async fn sit(self: &Arc<Self>, register: Register, saved: Saved) -> Result<(), JoinError> {
        let (voter, era, founds) = (saved.voter, saved.era, saved.seen.nodes.is_empty());
        let stop = self.stop.child_token();
        let store = Store::new(register, saved, self.watch(), stop.clone());
        let random = Random::seeded(self.random.u64());
        let starting = raft::start(voter, founds, store.clone(), self.link.clone(), random);
        let raft = store.unless_stalled(starting).await??;
        let seat = Arc::new(Seat { raft: raft.clone(), store: store.clone(), era, stop: stop.clone() });
        *self.seat.lock() = Some(seat.clone());
        seat.spawn(self.clone().save_forever(store));
        seat.spawn(self.clone().watch_nodes_forever());
        seat.spawn(self.clone().choose_voters_forever());
        seat.spawn(self.clone().call_the_roll_forever());
        tokio::spawn(async move {
            stop.cancelled().await;
            raft.shutdown().await
        });
        Ok(())
    }

    async fn save_forever(self: Arc<Self>, store: Store) {
        let mut states = self.watch();
        loop {
            let saved = store.saved().seen.number;
            drop(states.wait_for(|state| state.number > saved).await);
            if store.write().await.is_err() {
                return;
            }
            sleep(SAVE_INTERVAL).await;
        }
    }

    /// Gives up `seat` for a new one, unless that has been done.
    async fn reseat(self: &Arc<Self>, seat: &Arc<Seat>) -> Result<(), JoinError> {
        let _turn = self.seating.lock().await;
        if !self.seat().is_some_and(|current| Arc::ptr_eq(&current, seat)) {
            return Ok(());
        }
        let saved = seat.store.close().await.reseated(self.random.u64());
        let disks = staying(&self.held.lock().disks, &saved.seen);
        let register = Register::reset(disks, saved.encode(), saved.seen.number).await?;
        tracing::warn!(era = saved.era, "joining as a new voter");
        self.sit(register, saved).await
    }

    /// The node's seat, after it has left one that is closed or of an earlier era.
    pub(crate) async fn renew_seat(self: &Arc<Self>) -> Result<Option<Arc<Seat>>, JoinError> {
        if let Some(seat) =
            self.seat().filter(|seat| seat.era < self.state().era() || seat.stop.is_cancelled())
        {
            self.reseat(&seat).await?;
        }
        Ok(self.seat())
    }

    /// Tells control which disks the node has open now. [`Self::tend_register`] acts on it.
    pub fn hold(&self, disks: Vec<LocalDisk>, absent: BTreeMap<String, String>) {
        *self.held.lock() = Held { disks, absent };
    }

    /// The disks that the register counts on.
    pub fn register_disks(&self) -> BTreeSet<DiskId> {
        self.seat().map(|seat| seat.store.members()).unwrap_or_default()
    }

    /// Takes enrolled disks into the register, and those that are going or replaced out of it. It must not
    /// be dropped while the node runs.
    pub async fn tend_register(self: &Arc<Self>) -> Result<(), JoinError> {
        let Some(seat) = self.renew_seat().await? else { return Ok(()) };
        let (state, disks, members) = (self.state(), self.held.lock().disks.clone(), seat.store.members());
        let is_open = |member: DiskId| disks.iter().any(|disk| id(disk) == member);
        let kept =
            members.iter().copied().filter(|&member| is_open(member) || state.disks.contains_key(&member));
        let enrolled = disks.iter().map(id).filter(|disk| state.disks.contains_key(disk));
        let mut wanted: BTreeSet<_> = kept.chain(enrolled).filter(|&disk| !state.is_going(disk)).collect();
        if !wanted.iter().any(|&disk| is_open(disk)) {
            wanted = members;
        }
        match seat.store.change_members(disks, &wanted).await {
            // The other voters are doing without this one.
            Err(RegisterError::Minority { .. })
                if !seat.can_vote() && !self.is_only_voter() && self.current().await.is_ok() =>
            {
                self.reseat(&seat).await
            }
            changed => Ok(changed?),
        }
    }
}
