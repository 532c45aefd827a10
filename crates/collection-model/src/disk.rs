//! A disk that sweeps by writing a new generation without the condemned blocks and dropping the old one.
//!
//! It may miss a cycle, sweep by a verdict long after the next one, and crash halfway.

use crate::blocks::{Blocks, NONE, Verdict};
use crate::safeguard::Safeguard::*;
use crate::world::{Scenario, World, require};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Disk {
    /// All that it was ever given. The dedup index may name any of them.
    pub written: Blocks,
    /// None once it is dropped.
    old: Option<Blocks>,
    new: Option<Blocks>,
    is_new_synced: bool,
    /// What it was told to sweep by.
    pub order: Option<Verdict>,
}

impl Disk {
    pub fn add(&mut self, blocks: Blocks) {
        self.written |= blocks;
        *self.new.as_mut().unwrap_or(self.old.get_or_insert(NONE)) |= blocks;
        self.old.iter_mut().for_each(|old| *old |= blocks);
    }

    pub fn lost(&self) -> Blocks {
        self.written - self.old.unwrap_or(NONE) - self.new.unwrap_or(NONE)
    }

    /// Whether a crash has left it with two generations.
    pub fn was_interrupted(&self) -> bool {
        self.new.is_some() && self.order.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    TakeOrder,
    Rewrite,
    Sync,
    DropOld,
    Crash,
}

pub const STEPS: [Step; 5] = [Step::TakeOrder, Step::Rewrite, Step::Sync, Step::DropOld, Step::Crash];

pub fn take(scenario: &Scenario, world: &mut World, step: Step) -> Option<()> {
    let (disk, latest) = (&mut world.disk, world.control.verdict);
    match step {
        Step::TakeOrder => {
            require(disk.order.is_none() && (latest.is_final || !scenario.has(SweepsAwaitFinalVerdict)))?;
            disk.order = Some(latest);
        }
        Step::Rewrite => {
            let order = disk.order.filter(|_| disk.new.is_none())?;
            let horizon = if scenario.has(SweepsKeepTheirHorizon) { order.horizon } else { latest.horizon };
            disk.new = Some(disk.old? - Verdict { horizon, ..order }.condemned(world.fresh));
        }
        Step::Sync => disk.is_new_synced = disk.new.is_some(),
        Step::DropOld => {
            require(disk.new.is_some() && (disk.is_new_synced || !scenario.has(CompactionSyncsFirst)))?;
            disk.old = None;
        }
        Step::Crash => (disk.new, disk.order) = (disk.new.filter(|_| disk.is_new_synced), None),
    }
    if disk.old.is_none() && disk.is_new_synced {
        *disk = Disk { written: disk.written, old: disk.new, ..Disk::default() };
    }
    Some(())
}
