//! A node: its disks, and the layers wired together on them. It serves no S3 and reads no setting.

mod config;
mod drive;
mod fleet;
mod memory;
mod node;
mod storage;
#[cfg(test)]
mod tests;
mod totals;

pub use config::{Config, Rpc, Survive};
pub use drive::{Drive, FolderDrive};
pub use memory::Memory;
pub use node::Node;
pub use storage::StartError;
pub use totals::Totals;
