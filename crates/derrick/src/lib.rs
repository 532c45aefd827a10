//! Placement of components on disks, and the code that follows from it. Pure functions.

mod code;
mod place;
mod resilience;

pub use code::{Class, Plan, plan};
pub use place::{COMPONENTS, place};
pub use resilience::{Home, Survives, tolerance};
