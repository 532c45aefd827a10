//! A node: its disks, and the layers wired together on them. It opens no port and reads no setting.

mod drive;
mod memory;
mod node;
mod storage;
#[cfg(test)]
mod tests;

pub use drive::{Drive, FolderDrive};
pub use memory::Memory;
pub use node::{Config, Node};
pub use storage::StartError;
