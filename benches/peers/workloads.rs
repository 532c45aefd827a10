//! What is measured, and the multiple of MinIO's rate that each row should reach.

use onefold_harness::{KIB, MIB};

use crate::server::Layout;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Put,
    Get,
    List,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    New,
    /// Nine tenths are stretches of an earlier upload, at other offsets.
    MostlyDuplicate,
}

/// Steps that run in order on one fresh store, each on the objects that its PUT left.
pub struct Group {
    pub size: usize,
    pub clients: usize,
    pub content: Content,
    /// With the targets for one machine and for a cluster.
    steps: &'static [(Step, [f64; 2])],
}

pub const GROUPS: [Group; 5] = {
    use Content::{MostlyDuplicate, New};
    use Step::{Delete, Get, List, Put};
    [
        Group { size: 16 * MIB, clients: 8, content: New, steps: &[(Put, [2.0, 1.5]), (Get, [2.0, 1.5])] },
        Group { size: 16 * MIB, clients: 8, content: MostlyDuplicate, steps: &[(Put, [3.0, 2.0])] },
        Group { size: MIB, clients: 32, content: New, steps: &[(Put, [4.0, 2.0]), (Get, [4.0, 2.0])] },
        Group { size: 256 * MIB, clients: 1, content: New, steps: &[(Put, [1.3, 1.2]), (Get, [2.0, 1.2])] },
        Group {
            size: 4 * KIB,
            clients: 32,
            content: New,
            steps: &[(Put, [10.0, 2.0]), (Get, [3.0, 2.0]), (List, [10.0, 2.0]), (Delete, [10.0, 2.0])],
        },
    ]
};

/// The most that Onefold's peak memory may be, as a share of MinIO's.
pub const MEMORY_TARGET: f64 = 0.5;

#[derive(Clone, PartialEq)]
pub struct Row {
    pub name: String,
    pub step: Step,
    pub target: f64,
    /// What the rate counts, and how many of them one object is.
    pub unit: &'static str,
    pub units_per_object: f64,
}

impl Group {
    /// One with no steps.
    pub fn of_new(size: usize, clients: usize) -> Self {
        Self { size, clients, content: Content::New, steps: &[] }
    }

    pub fn rows(&self, layout: Layout) -> impl Iterator<Item = Row> {
        self.steps.iter().map(move |&(step, targets)| self.row(step, targets[layout as usize]))
    }

    fn row(&self, step: Step, target: f64) -> Row {
        let (size, unit, units_per_object) = match self.size {
            MIB.. => (format!("{} MiB", self.size / MIB), "MiB", (self.size / MIB) as f64),
            _ => (format!("{} KiB", self.size / KIB), "op", 1.0),
        };
        let shape = format!("{size} × {}", self.clients);
        let (name, unit) = match (step, self.content) {
            (Step::Put, Content::New) => (format!("PUT {shape}, new"), unit),
            (Step::Put, Content::MostlyDuplicate) => {
                (format!("PUT {shape}, 90% duplicate and shifted"), unit)
            }
            (Step::Get, _) => (format!("GET {shape}"), unit),
            (Step::Delete, _) => (format!("DELETE {shape}"), unit),
            (Step::List, _) => ("List".into(), "key"),
        };
        Row { name, step, target, unit, units_per_object }
    }
}
