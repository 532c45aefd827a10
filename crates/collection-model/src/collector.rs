//! A collector: it marks, condemns, closes the ranges, takes a census, and publishes a final verdict.
//!
//! It may crash at any step, and it does not know whether it is still the leader.

use crate::blocks::{Blocks, Epoch, NONE, Verdict};
use crate::safeguard::Safeguard::*;
use crate::world::{NODES, RANGES, Scenario, World, require};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Phase {
    #[default]
    Idle,
    Guessing,
    Paused,
    Counted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Collector {
    phase: Phase,
    /// The epoch that it last set.
    epoch: Epoch,
    horizon: Epoch,
    marks: Blocks,
    closed: [bool; RANGES],
    heard: [bool; NODES],
    /// The roots of closed ranges and of held trees.
    roots: Blocks,
    flat: Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Begin,
    /// Marks from a range. It is only a guess, so it may be left out or repeated.
    Guess(usize),
    Condemn,
    Close(usize),
    Census(usize),
    /// The nodes that it has not heard count as silent.
    Count,
    /// Ends its own pause, or one that it finds on.
    Abandon,
    Publish,
    Crash,
}

pub const STEPS: [Step; 12] = {
    use Step::*;
    [
        Begin,
        Guess(0),
        Guess(1),
        Condemn,
        Close(0),
        Close(1),
        Census(0),
        Census(1),
        Count,
        Abandon,
        Publish,
        Crash,
    ]
};

pub fn take(scenario: &Scenario, world: &mut World, id: usize, step: Step) -> Option<()> {
    let (me, control) = (&mut world.collectors[id], &mut world.control);
    let is_ours = control.epoch == me.epoch || !scenario.has(ChangesCompareEpoch);
    let is_all_closed = me.closed == [true; RANGES];
    match (me.phase, step) {
        (Phase::Idle, Step::Begin) => {
            require(!control.is_paused() && control.epoch + 2 <= scenario.last_epoch)?;
            control.epoch += 1;
            *me = Collector { phase: Phase::Guessing, epoch: control.epoch, horizon: control.epoch, ..*me };
        }
        (Phase::Guessing, Step::Guess(range)) => me.marks.mark(world.ranges[range].roots),
        (Phase::Guessing, Step::Condemn) => {
            require(is_ours && control.epoch < scenario.last_epoch)?;
            control.epoch += 1;
            control.closing = control.epoch;
            control.verdict = Verdict { horizon: me.horizon, marks: me.marks, is_final: false };
            (me.phase, me.epoch) = (Phase::Paused, control.epoch);
        }
        (Phase::Paused, Step::Close(range)) => {
            require(!std::mem::replace(&mut me.closed[range], true))?;
            world.ranges[range].closing = control.closing;
            me.roots |= if scenario.has(ClosedRootsAreMarked) { world.ranges[range].roots } else { NONE };
        }
        (Phase::Paused, Step::Census(node)) => {
            require(node < scenario.operations.len() && !std::mem::replace(&mut me.heard[node], true))?;
            require(is_all_closed || !scenario.has(CensusFollowsClosing))?;
            require(world.nodes[node].knows(me.epoch) || !scenario.has(CensusAwaitsVerdict))?;
            let hold = world.nodes[node].report(node, me.epoch);
            if scenario.has(HoldsAreMarked) {
                me.roots |= hold.trees;
                me.flat |= hold.flat;
            }
        }
        (Phase::Paused, Step::Count) => {
            require(is_ours && is_all_closed && (control.is_paused() || !scenario.has(CountNeedsPause)))?;
            let since = |node| if scenario.has(VoidHoldsStayVoid) { control.heard_since(node) } else { 0 };
            control.heard = std::array::from_fn(|node| me.heard[node].then(|| since(node)));
            (control.open, control.closed) = (me.epoch, me.epoch);
            me.mark_on(scenario);
        }
        (Phase::Idle, Step::Abandon) => control.open = control.closing,
        (Phase::Paused, Step::Abandon) => {
            require(is_ours)?;
            control.open = me.epoch;
            me.enter(Phase::Guessing);
        }
        (Phase::Counted, Step::Publish) => {
            require(is_ours)?;
            control.verdict = Verdict { horizon: me.horizon, marks: me.marks, is_final: true };
            *world.finals.iter_mut().find(|slot| slot.is_none())? = Some(control.verdict);
            *me = Collector::default();
        }
        (_, Step::Crash) => *me = Collector::default(),
        _ => return None,
    }
    Some(())
}

impl Collector {
    fn mark_on(&mut self, scenario: &Scenario) {
        if !scenario.has(FlatMarksComeLast) {
            self.marks |= self.flat;
        }
        self.marks.mark(self.roots);
        self.marks |= self.flat;
        self.enter(Phase::Counted);
    }

    /// Keeps the marks, and forgets the pause.
    fn enter(&mut self, phase: Phase) {
        *self =
            Self { phase, epoch: self.epoch, horizon: self.horizon, marks: self.marks, ..Self::default() };
    }
}
