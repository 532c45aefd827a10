//! The few blocks of the model, as sets, and what a verdict says about them.

use std::ops::{BitOr, BitOrAssign, Sub};

pub type Epoch = u8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Blocks(u8);

pub const NONE: Blocks = Blocks(0);
/// On disk from the start, in a run of epoch 0.
pub const DATA: Blocks = Blocks(1);
/// The parent of [`DATA`], in the same run.
pub const POINTER: Blocks = Blocks(2);
/// Written along the way.
pub const FRESH: Blocks = Blocks(4);

impl Blocks {
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn with_children(self) -> Self {
        if self.meets(POINTER) { self | DATA } else { self }
    }

    /// Marks the trees of `roots`, but skips a subtree whose root is marked.
    pub fn mark(&mut self, roots: Self) {
        *self |= (roots - *self).with_children();
    }
}

impl BitOr for Blocks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Blocks {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl Sub for Blocks {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// An allow-list for the runs named before `horizon`. The first one judges nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Verdict {
    pub horizon: Epoch,
    pub marks: Blocks,
    pub is_final: bool,
}

impl Verdict {
    /// `fresh` is the epoch of the run of [`FRESH`], once it has one.
    pub fn condemned(&self, fresh: Option<Epoch>) -> Blocks {
        let old = if self.horizon > 0 { DATA | POINTER } else { NONE };
        let judged = if fresh.is_some_and(|epoch| epoch < self.horizon) { old | FRESH } else { old };
        judged - self.marks
    }
}
