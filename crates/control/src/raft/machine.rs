//! Applies committed entries to the state. It lives in memory, and a start rebuilds it from the snapshot.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership};

use super::{Store, Types};
use crate::State;
use crate::link::Link;
use crate::roster::Refusal;

#[derive(Clone)]
pub(crate) struct Machine {
    applied: SnapshotMetaOf<Types>,
    state: Arc<State>,
    store: Store,
    link: Arc<Link>,
}

pub(super) fn obey(state: &mut Arc<State>, entry: EntryOf<Types>) -> Result<(), Refusal> {
    match entry.payload {
        EntryPayload::Blank => {}
        EntryPayload::Normal(command) => Arc::make_mut(state).obey(command)?,
        EntryPayload::Membership(voters) => {
            Arc::make_mut(state).set_voters(voters.get_joint_config().clone())
        }
    }
    Ok(())
}

impl Machine {
    pub fn new(store: Store, link: Arc<Link>) -> Self {
        let (applied, state) = store.saved().snapshot.clone().unwrap_or_default();
        Self { applied, state, store, link }
    }

    fn keep_as_snapshot(&self) {
        let snapshot = &mut self.store.saved().snapshot;
        if snapshot.as_ref().is_none_or(|(kept, _)| kept.last_log_id <= self.applied.last_log_id) {
            *snapshot = Some((self.applied.clone(), self.state.clone()));
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Arc<State>;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            if let EntryPayload::Membership(membership) = &entry.payload {
                self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership.clone());
            }
            let result = obey(&mut self.state, entry);
            self.link.learn(&self.state);
            if let Some(responder) = responder {
                responder.send(result.map(|()| self.state.clone()));
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, state: Arc<State>) -> io::Result<()> {
        (self.applied, self.state) = (meta.clone(), state);
        self.keep_as_snapshot();
        self.link.learn(&self.state);
        self.store.write().await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Arc<State>>>> {
        Ok(self.store.saved().snapshot.clone().map(|(meta, snapshot)| Snapshot { meta, snapshot }))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Arc<State>;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Arc<State>>> {
        self.keep_as_snapshot();
        Ok(Snapshot { meta: self.applied.clone(), snapshot: self.state.clone() })
    }
}
