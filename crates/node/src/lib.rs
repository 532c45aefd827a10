//! A node: its disks, and the layers wired together on them. It serves no S3 and reads no setting.

mod config;
mod drive;
mod errand;
mod fleet;
mod found;
mod keys;
mod memory;
mod node;
mod opened;
mod recovery;
mod steward;
mod storage;
#[cfg(test)]
mod tests;
mod totals;

pub use config::{Config, Rpc, Survive};
pub use drive::{Drive, FolderDrive};
pub use found::StartError;
pub use memory::Memory;
pub use node::Node;
pub use recovery::{Remains, recover};
pub use totals::Totals;
