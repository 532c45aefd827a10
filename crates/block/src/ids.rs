//! The identities that stored records carry.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }
    };
}

id! {
    /// A set of blocks that deduplicate against each other.
    DomainId
}
id! {
    /// One formatting of one disk. A wiped disk gets a new id.
    DiskId
}
id! {
    /// A cluster, from its founding on.
    ClusterId
}
id! {
    /// A node, whatever its name and address become.
    NodeId
}
id! {
    /// The log of a key range. An id is used again once its log is retired.
    OwnerId
}
id! {
    /// A period of garbage collection. Each cycle begins two or more.
    Epoch
}

/// A number that is issued once in a cluster's life. Later ones compare higher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Serial {
    /// Granted by the control state to one start of one process.
    pub incarnation: u32,
    pub count: u64,
}

/// One writing of a run. A higher one supersedes a lower one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Generation {
    /// One more than the highest that its writer saw.
    pub round: u32,
    /// Tells apart two writers of the same round.
    pub serial: Serial,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    /// Random leading bits, which name the run's group; then [`Self::is_tree`] and [`Self::epoch`].
    pub position: u64,
    pub serial: Serial,
}

impl Serial {
    /// Bytes that sort as the serials do.
    pub fn to_key(self) -> [u8; 12] {
        let mut key = [0; 12];
        key[..4].copy_from_slice(&self.incarnation.to_be_bytes());
        key[4..].copy_from_slice(&self.count.to_be_bytes());
        key
    }
}

impl RunId {
    pub const LAST: Self =
        Self { position: u64::MAX, serial: Serial { incarnation: u32::MAX, count: u64::MAX } };
    const TREE: u64 = 1 << 32;

    /// Only the first 31 bits of `position` are kept.
    pub fn new(position: u64, is_tree: bool, epoch: Epoch, serial: Serial) -> Self {
        assert!(epoch.0 < Self::TREE, "epochs last for over a century at one a second");
        Self { position: (position >> 33 << 33) | if is_tree { Self::TREE } else { 0 } | epoch.0, serial }
    }

    /// Whether its blocks may have children. Marking never reads the others.
    pub fn is_tree(self) -> bool {
        self.position & Self::TREE != 0
    }

    /// The epoch in which it was named.
    pub fn epoch(self) -> Epoch {
        Epoch(self.position % Self::TREE)
    }

    /// Bytes that sort as the ids do.
    pub fn to_key(self) -> [u8; 20] {
        let mut key = [0; 20];
        key[..8].copy_from_slice(&self.position.to_be_bytes());
        key[8..].copy_from_slice(&self.serial.to_key());
        key
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}-{}", self.position, self.serial.incarnation, self.serial.count)
    }
}

/// A keyed SHA-256 of a block's kind, children and plain bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 32]);

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[..6].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Where a block lives. It holds for the block's life, whatever happens to the run's fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub run: RunId,
    pub number: u32,
    pub fingerprint: Fingerprint,
}
