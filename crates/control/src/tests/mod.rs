//! Whole clusters on an in-memory network, faulty disks and paused time.

mod faults;
mod joining;
mod placement;
mod recovery;
mod register;
mod storage;
mod world;
