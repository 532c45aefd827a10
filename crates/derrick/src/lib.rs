//! Placement of components on disks, the code that follows from it, and the choice of a group for a new run.
//! Pure functions on integers: the same input gives the same answer on every machine.

mod absence;
mod assess;
mod blend;
mod central;
mod climber;
mod cluster;
mod code;
mod describe;
mod edp;
mod groups;
mod patterns;
mod resilience;
mod seed;
mod shape;
mod speeds;
mod stand_in;
#[cfg(test)]
mod tests;
mod transition;

pub use assess::{Assessment, Movement, Refusal};
pub use cluster::{Cluster, Disk, Layout, RackId, Racks};
pub use code::{Class, Plan, plan};
pub use describe::{Description, DescriptionError, DiskReport, Report};
pub use edp::{Choice, Chooser, ReadLoad};
pub use groups::{COMPONENTS, LEADS, MOST_SURVIVED, group_of, position_in, split};
pub use resilience::{Home, Survives, tolerance};
pub use speeds::Speeds;
pub use transition::Step;
