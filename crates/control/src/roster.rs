//! The entries of the Raft log: the layers' changes, and the comings and goings of nodes.
//!
//! Whatever is said of a node names one start of its process, so a late word about an earlier start does
//! nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use onefold_block::{ClusterId, DiskId, Error, NodeId};
use serde::{Deserialize, Serialize};

use crate::{Change, Course, Enrolment, NodeInfo, State};

/// What control itself keeps of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Random for each start of the process.
    pub(crate) start: u64,
    /// None for a node without disks.
    pub(crate) seat: Option<u64>,
    /// This start has stopped for good.
    pub(crate) left: bool,
    pub(crate) report: Report,
}

/// What a heartbeat says of its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    /// Its register can be written.
    pub can_vote: bool,
    pub problems: BTreeMap<DiskId, String>,
    pub full: BTreeSet<DiskId>,
    /// The disks that hold its register or its shard of the dedup index.
    pub in_use: BTreeSet<DiskId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Presence {
    Up(Report),
    Down,
    /// A storage node stays down until it starts again. Any other is forgotten.
    Gone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub node: NodeId,
    pub start: u64,
    pub presence: Presence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub enrolment: Enrolment,
    pub member: Member,
    /// These three count only for the cluster's first node.
    pub cluster: ClusterId,
    pub first_survive: u32,
    pub first_course: Option<Course>,
}

impl Arrival {
    /// `known` is the latest state that the node has heard of.
    pub fn new(
        enrolment: Enrolment,
        member: Member,
        cluster: ClusterId,
        first_survive: u32,
        known: &State,
    ) -> Self {
        let mut arrival = Self { enrolment, member, cluster, first_survive, first_course: None };
        let mut founded = State::default();
        if known.nodes.is_empty() && founded.arrive(arrival.clone()).is_ok() {
            arrival.first_course = Some(founded.next_course(&BTreeSet::new()));
        }
        arrival
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Change(Box<Change>),
    Arrive(Box<Arrival>),
    Observe(Vec<Sighting>),
    /// The last state that a node saw before a recovery.
    Offer(Box<State>),
}

/// It leaves out the contents, which may be a key.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Change(_) => "a change",
            Self::Arrive(_) => "an arrival",
            Self::Observe(_) => "sightings",
            Self::Offer(_) => "an earlier state",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Refusal {
    Failed(Error),
    /// Another node has this one's name or place.
    Taken(String),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Failed(error) => error,
            Refusal::Taken(why) => Self::Unavailable(why),
        }
    }
}

pub(crate) fn name_is_taken(holder: &NodeInfo) -> String {
    let NodeInfo { name, address, .. } = holder;
    format!("the node at {address} is already called {name:?}; give this one another --name")
}

impl State {
    /// A refused command leaves the state as it was.
    pub(crate) fn obey(&mut self, command: Command) -> Result<(), Refusal> {
        match command {
            Command::Change(change) => self.apply(*change).map_err(Refusal::Failed),
            Command::Arrive(arrival) => self.arrive(*arrival),
            Command::Offer(offered) => {
                self.take_in(&offered);
                Ok(())
            }
            Command::Observe(sightings) => {
                sightings.into_iter().for_each(|sighting| self.observe(sighting));
                self.conclude();
                Ok(())
            }
        }
    }

    fn arrive(
        &mut self,
        Arrival { enrolment, member, cluster, first_survive, first_course }: Arrival,
    ) -> Result<(), Refusal> {
        let (node, info, storage) = (enrolment.node, &enrolment.info, self.storage_nodes());
        if !enrolment.disks.is_empty() && enrolment.disks.iter().all(|(disk, _)| self.retired.contains(disk))
        {
            return Err(Refusal::Taken(
                "this node's disks were removed from it; empty them to join again".into(),
            ));
        }
        let is_elsewhere = |other: &NodeInfo| other.up && other.address != info.address;
        let mut displaced = Vec::new();
        for (&id, other) in self.nodes.iter().filter(|&(&id, _)| id != node) {
            if other.name == info.name && (storage.contains(&id) || is_elsewhere(other)) {
                return Err(Refusal::Taken(name_is_taken(other)));
            } else if !storage.contains(&id) && (other.name == info.name || other.address == info.address) {
                displaced.push(id);
            }
        }
        if let Some(NodeInfo { name, address, .. }) =
            self.nodes.get(&node).filter(|other| is_elsewhere(other))
            && enrolment.disks.iter().all(|(disk, _)| !self.disks.contains_key(disk))
        {
            return Err(Refusal::Taken(format!("the node at {address} has taken the place of {name:?}")));
        }

        let founds = self.nodes.is_empty();
        if founds {
            (self.cluster, self.survive) = (cluster, first_survive);
        }
        displaced.into_iter().for_each(|id| self.forget(id));
        let sighting = Sighting { node, start: member.start, presence: Presence::Up(member.report.clone()) };
        self.members.insert(node, member);
        self.apply(Change::Enrol(enrolment)).map_err(Refusal::Failed)?;
        self.observe(sighting);
        if let Some(course) = first_course.filter(|_| founds) {
            self.apply(Change::Remap { version: self.map.version, course }).map_err(Refusal::Failed)?;
        }
        self.review_claim();
        Ok(())
    }

    fn observe(&mut self, Sighting { node, start, presence }: Sighting) {
        let member = self.members.get_mut(&node).filter(|member| member.start == start && !member.left);
        let (Some(member), Some(info)) = (member, self.nodes.get_mut(&node)) else { return };
        info.up = matches!(presence, Presence::Up(_));
        self.full.retain(|disk| self.disks.get(disk).is_some_and(|disk| disk.node != node));
        match presence {
            Presence::Up(report) => {
                self.full.extend(&report.full);
                for (id, disk) in self.disks.iter_mut().filter(|(_, disk)| disk.node == node) {
                    disk.problem = report.problems.get(id).cloned();
                }
                if std::mem::replace(&mut member.report, report).can_vote != member.report.can_vote {
                    self.review_claim();
                }
            }
            Presence::Down => {}
            Presence::Gone if member.seat.is_some() => member.left = true,
            Presence::Gone => self.forget(node),
        }
    }

    pub(crate) fn forget(&mut self, node: NodeId) {
        self.nodes.remove(&node);
        self.members.remove(&node);
    }
}
