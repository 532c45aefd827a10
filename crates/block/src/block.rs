//! Immutable blocks and how they are fingerprinted.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Address, DomainId, Fingerprint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A chunk of an object.
    Data = 0,
    /// An inner block of an object's tree.
    Pointer = 1,
    /// A node of the OMT.
    Node = 2,
}

/// How a block's body was packed. Zero means as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodecId(pub u8);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub domain: DomainId,
    pub kind: Kind,
    pub fingerprint: Fingerprint,
    /// Every block that this one keeps alive, in the clear so that walking a tree needs no key.
    pub children: Vec<Address>,
    pub codec: CodecId,
    /// The length of the body once unpacked.
    pub plain_len: u32,
    pub body: Bytes,
}

impl Block {
    /// About what the block takes, in a run or in memory.
    pub fn stored_len(&self) -> usize {
        self.body.len() + self.children.len() * size_of::<Address>()
    }
}

/// The root of a tree of blocks, as metadata holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    #[default]
    Empty,
    /// A small root that rides in the log record until a merge moves it into a run. Its children, if it
    /// has any, are committed.
    Carried(Arc<Block>),
    Stored(Address),
}

impl Content {
    /// The stored blocks that it refers to directly.
    pub fn addresses(&self) -> &[Address] {
        match self {
            Self::Empty => &[],
            Self::Carried(block) => &block.children,
            Self::Stored(address) => std::slice::from_ref(address),
        }
    }
}

/// A dedup domain with its key. Without the key nobody can tell which bytes a fingerprint stands for.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    pub id: DomainId,
    pub key: [u8; 32],
}

impl Domain {
    /// The domain of the store's own blocks, such as OMT nodes.
    pub const SYSTEM: Self = Self { id: DomainId(0), key: [0; 32] };

    pub fn fingerprint(&self, kind: Kind, children: &[Address], plain: &[u8]) -> Fingerprint {
        let mut hash = Sha256::new_with_prefix(self.head(kind, children.len(), plain.len()));
        for child in children {
            hash.update(child.fingerprint.0);
            hash.update(child.run.to_key());
            hash.update(child.number.to_be_bytes());
        }
        hash.update(plain);
        Fingerprint(hash.finalize().into())
    }

    /// The fingerprints of data blocks, faster than one by one.
    pub fn fingerprint_chunks(&self, chunks: &[Bytes]) -> Vec<Fingerprint> {
        let messages: Vec<_> =
            chunks.iter().map(|chunk| (self.head(Kind::Data, 0, chunk.len()), &chunk[..])).collect();
        crate::sha_lanes::digests(&messages).into_iter().map(Fingerprint).collect()
    }

    /// The lengths come first, so no input is a prefix of another and a digest cannot be extended.
    fn head(&self, kind: Kind, children: usize, plain_len: usize) -> [u8; 64] {
        let mut head = [0; 64];
        head[..32].copy_from_slice(&self.key);
        head[32] = kind as u8;
        head[40..48].copy_from_slice(&(children as u64).to_le_bytes());
        head[48..56].copy_from_slice(&(plain_len as u64).to_le_bytes());
        head
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Domain").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RunId;

    #[test]
    fn a_fingerprint_covers_key_kind_children_and_bytes() {
        let other = Domain { id: DomainId(1), key: [1; 32] };
        let base = Domain::SYSTEM.fingerprint(Kind::Data, &[], b"x");
        assert_eq!(Domain::SYSTEM.fingerprint_chunks(&["x".into()]), [base]);
        let child = Address { run: RunId::default(), number: 0, fingerprint: base };
        let mut all = vec![
            base,
            other.fingerprint(Kind::Data, &[], b"x"),
            Domain::SYSTEM.fingerprint(Kind::Pointer, &[], b"x"),
            Domain::SYSTEM.fingerprint(Kind::Data, &[], b"y"),
            Domain::SYSTEM.fingerprint(Kind::Data, &[child], b"x"),
            Domain::SYSTEM.fingerprint(Kind::Data, &[Address { number: 1, ..child }], b"x"),
        ];
        all.sort();
        all.dedup();
        assert_eq!(all.len(), 6);
    }
}
