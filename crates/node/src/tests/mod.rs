//! The whole node on disks that lose power, break and rot.

mod crashes;
mod faults;
mod machine;
