//! Placement of components on disks, and the code that follows from it.
