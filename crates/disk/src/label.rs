//! What makes a folder a disk: whose it is, and which.

use std::io;

use onefold_block::record::Record;
use onefold_block::{ClusterId, DiskId, NodeId};
use serde::{Deserialize, Serialize};

use crate::fs::{Access, FileSystem};
use crate::slots::Slots;
use crate::{fragments, logs};

const NAME: &str = "label";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub cluster: ClusterId,
    pub node: NodeId,
    pub disk: DiskId,
    /// A random secret that goes into the checksum of every frame.
    pub salt: u64,
}

impl Record for Label {
    const NAME: &'static str = "the disk's label";
    const VERSION: u8 = 1;
}

impl Label {
    /// None if the folder holds nothing of a store.
    pub fn read(fs: &dyn FileSystem) -> io::Result<Option<Self>> {
        if let (_, Some(bytes)) = Slots::open(fs, NAME)? {
            return Self::decode(&bytes).map(Some).map_err(io::Error::other);
        }
        let is_segment = |name: &String| {
            let stem = name.strip_suffix(fragments::SUFFIX).or(name.strip_suffix(logs::SUFFIX));
            stem.is_some_and(|stem| stem.parse::<u64>().is_ok())
        };
        if fs.list()?.iter().any(is_segment) {
            return Err(io::Error::other(
                "it holds segments but no readable label; empty it to use it again",
            ));
        }
        Ok(None)
    }

    pub fn write(&self, fs: &dyn FileSystem) -> io::Result<()> {
        Slots::open(fs, NAME)?.0.write(fs, &self.encode())
    }

    /// Fails if the folder was emptied or swapped while in use.
    pub(crate) fn check_present(fs: &dyn FileSystem) -> io::Result<()> {
        let open = |slot| fs.open(&format!("{NAME}.{slot}"), Access::Buffered);
        open(0).or_else(|_| open(1)).map(drop).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its label is gone"),
            _ => error,
        })
    }
}
