//! How a starting node learns which cluster and which node it is: from its disks, from others, or by
//! founding a cluster.
//!
//! A node founds one only when every address it was told to join has answered that it knows of none, and
//! has pledged itself to this node. A node pledges itself once, and pledges are gathered in the order of
//! the nodes' addresses, so of several founders that share a node exactly one gets them all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use onefold_block::{CallError, ClusterId, Error, NodeId};
use onefold_disk::LocalDisk;
use tokio::time::{Instant, sleep};

use crate::canvass::Testimony;
use crate::follow::{CALL_PATIENCE, Contact, SEEK_INTERVAL, anyone_at};
use crate::lead::SILENCE;
use crate::message::{Letter, Reply, Request};
use crate::roster::name_is_taken;
use crate::{Cluster, Control, Recollection, RegisterError, State};

/// Long enough for a node that has just died to be marked down.
pub(crate) const NAME_PATIENCE: Duration = SILENCE.saturating_mul(2);

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("cannot join the cluster: {0}")]
    Refused(String),
    #[error("these disks belong to a cluster of several nodes, so ONEFOLD_CLUSTER_SECRET must be set")]
    NoNetwork,
    #[error("this node is in no cluster yet: give it --join ADDR, or --init to found one")]
    NoCluster,
    #[error("this node was removed from its cluster; empty its disks to use it again")]
    Removed,
    #[error(transparent)]
    Register(#[from] RegisterError),
    #[error(transparent)]
    Failed(#[from] Error),
}

/// Says now and then why the start is held up.
pub(crate) struct Waiting(Instant);

impl Waiting {
    pub fn new() -> Self {
        Self(Instant::now() + Duration::from_secs(2))
    }

    pub async fn pause(&mut self, why: &str) {
        if Instant::now() >= self.0 {
            tracing::warn!(why, "waiting for the cluster");
            self.0 = Instant::now() + Duration::from_secs(10);
        }
        sleep(SEEK_INTERVAL).await;
    }
}

enum Search {
    Exists(ClusterId),
    /// Every node asked is in no cluster. These are their own addresses, and those they were reached at.
    Nothing(BTreeSet<(String, String)>),
    Unsure(String),
}

impl Cluster {
    /// Waits until the cluster is known, and writes nothing. `disks` are those that bear a label, and a
    /// node `stores` if it has any drives at all.
    pub async fn find(self: &Arc<Self>, disks: &[LocalDisk], stores: bool) -> Result<NodeId, JoinError> {
        let label = disks.first().map(LocalDisk::label);
        let recalled = Recollection::of(disks)?;
        match &recalled {
            Some(recalled) => self.resume(recalled).await?,
            None => self.found_or_join(label.map(|label| label.cluster)).await?,
        }
        self.spawn(self.clone().follow_forever());

        let is_founder = self.state().cluster == self.cluster_id() && self.state().nodes.is_empty();
        let is_whole = recalled.is_some_and(|recalled| recalled.is_whole());
        let known = match label {
            _ if is_whole || is_founder || self.basis.get().is_some() => label.map(|label| label.node),
            // What is left of its register is given up only once the others are known to do without it.
            Some(label) => self.wait_for_leader().await.map(|_| Some(label.node))?,
            None if stores => self.predecessor().await?,
            None => self.wait_for_leader().await.map(|_| None)?,
        };
        Ok(*self.link.node.get_or_init(|| known.unwrap_or_else(|| NodeId(self.random.u64()))))
    }

    pub(crate) fn cluster_id(&self) -> ClusterId {
        self.link.cluster.get().copied().unwrap_or_default()
    }

    fn adopt(&self, state: Arc<State>) {
        self.link.cluster.get_or_init(|| state.cluster);
        self.link.learn(&state);
    }

    async fn resume(&self, recalled: &Recollection) -> Result<(), JoinError> {
        recalled.check_can_start()?;
        let has_peers = recalled.saved.seen.storage_nodes().len() > 1;
        self.recalled.get_or_init(|| Testimony::of(recalled));
        self.adopt(recalled.saved.seen.clone());
        match has_peers {
            true if self.link.address.is_empty() => return Err(JoinError::NoNetwork),
            // Its disks may have been removed meanwhile, or the cluster recovered.
            true => drop(self.seek_once().await),
            // It would otherwise serve alone while the operator thinks that it has joined.
            false => drop(self.search().await?),
        }
        recalled.check_not_removed(&self.state())?;
        if recalled.has_word
            && let Some(basis) = self.canvass(recalled.saved.voter.node).await
        {
            recalled.check_not_removed(&basis)?;
            self.basis.get_or_init(|| basis);
        }
        Ok(())
    }

    async fn found_or_join(&self, labelled: Option<ClusterId>) -> Result<(), JoinError> {
        if !self.settings.init && self.settings.join.is_empty() {
            return Err(JoinError::NoCluster);
        }
        let mut waiting = Waiting::new();
        loop {
            match self.search().await? {
                Search::Exists(cluster) if labelled.is_some_and(|own| own != cluster) => {
                    return Err(JoinError::Refused("this node's disks belong to another cluster".into()));
                }
                Search::Exists(cluster) => {
                    self.link.cluster.get_or_init(|| cluster);
                    return Ok(());
                }
                Search::Nothing(nodes) if self.settings.init => {
                    if self.gather_pledges(nodes).await {
                        let cluster = labelled.unwrap_or_else(|| ClusterId(self.random.u64()));
                        self.adopt(Arc::new(State::new(cluster)));
                        return Ok(());
                    }
                    waiting.pause("another node is founding it").await;
                }
                Search::Nothing(_) => waiting.pause("no node has founded it; start one with --init").await,
                Search::Unsure(why) => waiting.pause(&why).await,
            }
        }
    }

    async fn search(&self) -> Result<Search, JoinError> {
        let addresses = self.settings.join.iter().chain(self.pledged.get());
        let others = addresses.filter(|&address| *address != self.link.address);
        let mut answers = self.greet(others.map(|address| anyone_at(address)).collect());
        let (mut blank, mut refusal, mut trouble) = (BTreeSet::new(), None, None);
        let mut found = None;
        while let Some((peer, answer)) = answers.next().await {
            match answer {
                Ok(Letter { address, .. }) if address == self.link.address => {}
                Ok(Letter { cluster: Some(cluster), founded: true, .. }) => {
                    if *found.get_or_insert(cluster) != cluster {
                        return Err(JoinError::Refused(
                            "the --join addresses are of different clusters".into(),
                        ));
                    }
                }
                // Its founder may yet die, and found it again under another id.
                Ok(Letter { cluster: Some(_), .. }) => trouble = Some("another node is founding it".into()),
                Ok(Letter { address, .. }) => drop(blank.insert((address, peer.address))),
                Err(CallError::Refused(why)) => refusal = Some(why),
                Err(error) => trouble = Some(error.to_string()),
            }
        }
        match (found, refusal) {
            (Some(cluster), _) => Ok(Search::Exists(cluster)),
            (None, Some(why)) => Err(JoinError::Refused(why)),
            (None, None) => Ok(trouble.map_or(Search::Nothing(blank), Search::Unsure)),
        }
    }

    async fn gather_pledges(&self, mut nodes: BTreeSet<(String, String)>) -> bool {
        let own = &self.link.address;
        nodes.insert((own.clone(), own.clone()));
        for (address, route) in nodes {
            let is_ours = if address == *own {
                self.pledged.get_or_init(|| own.clone()) == own
            } else {
                let reply = self.link.call(&anyone_at(&route), Request::Pledge, CALL_PATIENCE).await;
                matches!(reply, Ok(Letter { body: Reply::Pledged(to), .. }) if to == *own)
            };
            if !is_ours {
                return false;
            }
        }
        true
    }

    async fn wait_for_leader(&self) -> Result<Arc<State>, JoinError> {
        let mut waiting = Waiting::new();
        loop {
            match self.current().await {
                Ok(state) => return Ok(state),
                Err(error) => self.bear(&mut waiting, error).await?,
            }
        }
    }

    /// Pauses after a failure that may pass.
    pub(crate) async fn bear(&self, waiting: &mut Waiting, error: Error) -> Result<(), JoinError> {
        if let Some(error) = self.fatal_stall() {
            return Err(error.into());
        }
        let why = match &*self.contact.lock() {
            Contact { shunned: Some(why), .. } => return Err(JoinError::Refused(why.clone())),
            Contact { trouble: Some(trouble), .. } => format!("{error}; {trouble}"),
            _ => error.to_string(),
        };
        waiting.pause(&why).await;
        Ok(())
    }

    /// The storage node of this name, whose place a node with only blank disks takes.
    async fn predecessor(&self) -> Result<Option<NodeId>, JoinError> {
        let mut state = self.wait_for_leader().await?;
        let began = Instant::now();
        loop {
            let mut storage = state.storage_nodes().into_iter();
            let Some(node) = storage.find(|node| state.nodes[node].name == self.settings.name) else {
                return Ok(None);
            };
            let info = &state.nodes[&node];
            if !info.up || info.address == self.link.address {
                tracing::warn!(
                    name = info.name,
                    "taking the place of the node of this name, with blank disks"
                );
                return Ok(Some(node));
            } else if began.elapsed() > NAME_PATIENCE {
                return Err(JoinError::Refused(name_is_taken(info)));
            }
            sleep(SEEK_INTERVAL).await;
            state = self.wait_for_leader().await?;
        }
    }
}
