//! All that a storage node keeps of control, as one record in its register.

use std::collections::BTreeMap;
use std::sync::Arc;

use onefold_block::record::Record;
use onefold_block::{DiskId, NodeId};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{LogId, SnapshotMeta, StoredMembership, Vote};
use serde::{Deserialize, Serialize};

use super::machine::obey;
use super::{Types, alone};
use crate::{State, Voter};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub voter: Voter,
    /// The one in which the seat was taken.
    pub era: u64,
    /// The latest state that the node had heard of. It tells a restarted node where the others were.
    pub seen: Arc<State>,
    pub notes: Notes,
    pub(super) vote: Option<VoteOf<Types>>,
    pub(super) purged: Option<LogIdOf<Types>>,
    pub(super) log: BTreeMap<u64, EntryOf<Types>>,
    pub(super) snapshot: Option<(SnapshotMetaOf<Types>, Arc<State>)>,
}

/// What outlasts a seat.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// The last disk at each of the node's paths, and its mount. The state forgets a retired disk's.
    pub places: BTreeMap<String, (DiskId, String)>,
    /// What `--survive` was, if anything, when the node last enrolled. None before the first time.
    pub survive: Option<Option<u32>>,
    /// The last state of an earlier era, until the present one has taken it in.
    pub offer: Option<Arc<State>>,
}

impl Record for Saved {
    const NAME: &'static str = "the control state";
    const VERSION: u8 = 1;
}

impl Saved {
    pub fn blank(node: NodeId) -> Self {
        Self { voter: Voter { node, seat: 0 }, ..Self::default() }
    }

    pub fn see(&mut self, state: Arc<State>) {
        if state.era() > self.seen.era() && !self.seen.nodes.is_empty() {
            let last = self.newest();
            self.notes.offer =
                self.notes.offer.take().into_iter().chain([last]).max_by_key(|last| last.number);
        }
        for (&disk, info) in state.disks.iter().filter(|(_, info)| info.node == self.voter.node) {
            self.notes.places.insert(info.path.clone(), (disk, info.mount.clone()));
        }
        self.seen = state;
    }

    /// With the whole log applied. Its end may not have been committed, so this is only for a recovery.
    pub fn newest(&self) -> Arc<State> {
        let (applied, mut state) = self.snapshot.clone().unwrap_or_default();
        for entry in self.log.values().filter(|entry| Some(entry.log_id) > applied.last_log_id) {
            drop(obey(&mut state, entry.clone()));
        }
        if state.number > self.seen.number { state } else { self.seen.clone() }
    }

    /// Has the node been removed for good?
    pub fn is_removed_in(&self, state: &State) -> bool {
        !state.nodes.contains_key(&self.voter.node)
            && self.notes.places.values().any(|(disk, _)| state.retired.contains(disk))
    }

    /// The same node as a voter that has promised nothing.
    pub fn reseated(&self, seat: u64) -> Self {
        let (voter, seen, notes) = (Voter { seat, ..self.voter }, self.seen.clone(), self.notes.clone());
        Self { voter, era: seen.era(), seen, notes, ..Self::default() }
    }

    /// As the leader of a Raft group that begins with `state`. There is no log, so others get it as a snapshot.
    pub fn founding(self, state: Arc<State>) -> Self {
        let first = Some(LogId::new(LeaderId { term: 1, node_id: self.voter }, 0));
        let last_membership = StoredMembership::new(first, alone(self.voter));
        Self {
            era: state.era(),
            vote: Some(Vote::new_committed(1, self.voter)),
            purged: first,
            log: BTreeMap::new(),
            snapshot: Some((SnapshotMeta { last_log_id: first, last_membership }, state.clone())),
            seen: state,
            ..self
        }
    }
}
