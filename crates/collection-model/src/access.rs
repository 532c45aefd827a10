//! An access node that runs one operation under one hold, on a view of the control state that may be stale.

use crate::blocks::{Blocks, Epoch, FRESH, NONE, Verdict};
use crate::control::Control;
use crate::safeguard::Safeguard::*;
use crate::world::{Scenario, World, require};

/// What an operation does, in order.
#[derive(Clone, Copy)]
pub enum Call {
    /// Looks for a duplicate. The operation gets no further without one.
    Find(Blocks),
    /// Writes the fresh block.
    Put,
    /// Reads what a range holds.
    Get(usize),
    /// Stores all that the hold keeps in a range.
    Commit(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hold {
    pub began: Epoch,
    /// Each block that a find or a put gave. They are not traversed.
    pub flat: Blocks,
    pub trees: Blocks,
}

/// The first half of a call. Anything may happen before the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Pending {
    Checked(Verdict),
    Named,
    Asked { reported: Epoch },
    Answered { reported: Epoch, roots: Blocks },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Update {
    pub range: usize,
    pub roots: Blocks,
    pub claim: Epoch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccessNode {
    pub view: Control,
    /// The last census that it answered, and the one before.
    reported: [Epoch; 2],
    pub hold: Option<Hold>,
    calls_done: usize,
    pending: Option<Pending>,
    /// On its way to an owner. It may outlive the hold.
    pub update: Option<Update>,
    is_over: bool,
}

impl AccessNode {
    pub fn valid_hold(&self, node: usize, control: &Control) -> Option<Hold> {
        self.hold.filter(|hold| hold.began >= control.heard_since(node))
    }

    pub fn report(&mut self, node: usize, census: Epoch) -> Hold {
        if census > self.reported[0] && !self.is_over {
            self.reported = [census, self.reported[0]];
        }
        self.valid_hold(node, &self.view).unwrap_or_default()
    }

    /// A node with nothing more to do keeps no view, which spares the checker many equal states.
    pub fn knows(&self, epoch: Epoch) -> bool {
        self.is_over || self.view.epoch >= epoch
    }

    fn end(&mut self) {
        *self = Self { update: self.update, is_over: true, ..Self::default() };
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Learn,
    Begin,
    Continue,
    /// The owner takes the update or refuses it.
    Deliver,
    /// The client goes away, or the node dies.
    GiveUp,
    /// The census before the last arrives once more.
    Echo,
}

pub const STEPS: [Step; 6] =
    [Step::Learn, Step::Begin, Step::Continue, Step::Deliver, Step::GiveUp, Step::Echo];

pub fn take(scenario: &Scenario, world: &mut World, id: usize, step: Step) -> Option<()> {
    let node = &mut world.nodes[id];
    require(!node.is_over || step == Step::Deliver)?;
    match step {
        Step::Learn => node.view = world.control,
        Step::Begin => _ = node.hold.get_or_insert(Hold { began: node.view.open, ..Hold::default() }),
        Step::Continue => call(scenario, world, id)?,
        Step::Deliver => {
            let Update { range, roots, claim } = node.update.take()?;
            if claim >= world.ranges[range].closing || !scenario.has(OwnersRefuseOldClaims) {
                world.ranges[range].roots |= roots;
                node.end();
            }
        }
        Step::GiveUp => node.end(),
        Step::Echo => {
            require(!scenario.has(ReportedOnlyRises) && node.reported[1] > 0)?;
            node.reported[0] = node.reported[1];
        }
    }
    Some(())
}

/// Takes the operation's current call one step on.
fn call(scenario: &Scenario, world: &mut World, id: usize) -> Option<()> {
    let node = &mut world.nodes[id];
    let (view, reported) = (node.view, node.reported[0]);
    let is_valid = node.valid_hold(id, &view).is_some();
    let hold = node.hold.as_mut()?;
    let mut is_done = false;
    match (scenario.operations[id].get(node.calls_done)?, node.pending.take()) {
        (Call::Find(block), Some(Pending::Checked(verdict))) => {
            is_done = verdict == view.verdict || !scenario.has(HitsRecheckVerdict);
            hold.flat |= if is_done { *block } else { NONE };
        }
        (Call::Find(block), _) => {
            require(world.disk.written.meets(*block))?;
            require(!view.verdict.condemned(world.fresh).meets(*block) || !scenario.has(HitsObeyVerdict))?;
            node.pending = Some(Pending::Checked(view.verdict));
        }
        (Call::Put, Some(Pending::Named)) => {
            hold.flat |= FRESH;
            world.disk.add(FRESH);
            is_done = true;
        }
        (Call::Put, _) => {
            world.fresh = Some(if scenario.has(LanesSeal) { view.epoch } else { 0 });
            hold.flat |= if scenario.has(NamingHolds) { FRESH } else { NONE };
            node.pending = Some(Pending::Named);
        }
        (Call::Get(_), Some(Pending::Answered { reported: noted, roots })) => {
            is_done = noted == reported || !scenario.has(GetsNoticeCensus);
            hold.trees |= if is_done { roots } else { NONE };
        }
        (Call::Get(range), Some(Pending::Asked { reported })) => {
            let roots = Some(world.ranges[*range].roots).filter(|roots| *roots != NONE)?;
            node.pending = Some(Pending::Answered { reported, roots });
        }
        (Call::Get(_), _) => node.pending = Some(Pending::Asked { reported }),
        (&Call::Commit(range), _) => {
            require(node.update.is_none() && (is_valid || !scenario.has(MissedHoldsAreVoid)))?;
            node.update = Some(Update { range, roots: hold.flat | hold.trees, claim: view.open });
        }
    }
    node.calls_done += usize::from(is_done);
    Some(())
}
