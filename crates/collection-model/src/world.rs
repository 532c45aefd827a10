//! The whole cluster as one state, the steps it can take, and what must hold after each.

use stateright::{Model, Property};

use crate::access::{self, AccessNode, Call};
use crate::blocks::{Blocks, DATA, Epoch, NONE, POINTER, Verdict};
use crate::collector::{self, Collector};
use crate::control::Control;
use crate::disk::{self, Disk};
use crate::safeguard::Safeguard;

pub const NODES: usize = 2;
pub const RANGES: usize = 2;
pub const SAFE: &str = "nothing that is reachable or validly held is swept";

/// Something that must be possible, so that a scenario is known to get where it is meant to.
pub type Witness = (&'static str, fn(&Scenario, &World) -> bool);

#[derive(Clone)]
pub struct Scenario {
    /// What the first range holds at the start. The second is empty.
    pub stored: Blocks,
    /// One operation for each access node.
    pub operations: &'static [&'static [Call]],
    /// With two, each is the other's rival.
    pub collectors: usize,
    /// A cycle takes two epochs, and each new try after an abandoned pause takes one.
    pub last_epoch: Epoch,
    /// Without a disk, a block counts as swept as soon as a final verdict condemns it.
    pub has_disk: bool,
    pub without: Option<Safeguard>,
    pub witnesses: &'static [Witness],
}

impl Scenario {
    pub fn has(&self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Range {
    pub roots: Blocks,
    /// Its owner learns this as late as it may, when it is asked to close.
    pub closing: Epoch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct World {
    pub control: Control,
    pub ranges: [Range; RANGES],
    pub nodes: [AccessNode; NODES],
    pub collectors: [Collector; 2],
    pub disk: Disk,
    /// The epoch in which the fresh block's run was named.
    pub fresh: Option<Epoch>,
    /// Every final verdict so far, since a sweep by any of them may still be under way.
    pub finals: [Option<Verdict>; 2],
}

impl World {
    pub fn reachable(&self) -> Blocks {
        self.ranges.iter().fold(NONE, |all, range| all | range.roots).with_children()
    }

    /// Whether a hold is valid is up to the control state, whatever its node believes.
    fn held(&self) -> Blocks {
        let holds = (0..NODES).filter_map(|node| self.nodes[node].valid_hold(node, &self.control));
        holds.fold(NONE, |all, hold| all | hold.flat | hold.trees.with_children())
    }

    pub fn swept(&self, scenario: &Scenario) -> Blocks {
        if scenario.has_disk {
            return self.disk.lost();
        }
        self.finals.iter().flatten().fold(NONE, |all, verdict| all | verdict.condemned(self.fresh))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// It carries no address, so it never waits.
    Delete(usize),
    Access(usize, access::Step),
    Collector(usize, collector::Step),
    Disk(disk::Step),
}

impl Model for Scenario {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        assert!(self.last_epoch < 6, "there is room for two final verdicts");
        let mut world = World::default();
        world.ranges[0].roots = self.stored;
        world.disk.add(DATA | POINTER);
        vec![world]
    }

    /// Every step is offered, and one that cannot be taken leads nowhere.
    fn actions(&self, _: &World, steps: &mut Vec<Step>) {
        steps.extend((0..RANGES).map(Step::Delete));
        for node in 0..self.operations.len() {
            steps.extend(access::STEPS.map(|step| Step::Access(node, step)));
        }
        for collector in 0..self.collectors {
            steps.extend(collector::STEPS.map(|step| Step::Collector(collector, step)));
        }
        if self.has_disk {
            steps.extend(disk::STEPS.map(Step::Disk));
        }
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = *before;
        match step {
            Step::Delete(range) => world.ranges[range].roots = NONE,
            Step::Access(node, step) => access::take(self, &mut world, node, step)?,
            Step::Collector(collector, step) => collector::take(self, &mut world, collector, step)?,
            Step::Disk(step) => disk::take(self, &mut world, step)?,
        }
        (world != *before).then_some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let safe = Property::always(SAFE, |scenario, world: &World| {
            !world.swept(scenario).meets(world.reachable() | world.held())
        });
        let witnesses = self.witnesses.iter().map(|&(name, holds)| Property::sometimes(name, holds));
        witnesses.chain([safe]).collect()
    }
}

/// Ends a step that cannot be taken.
pub fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
