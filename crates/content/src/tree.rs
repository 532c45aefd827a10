//! Pointer blocks, and building a tree of them from left to right.
//!
//! A pointer block ends after a child whose fingerprint says so. Two streams that share a stretch of
//! chunks therefore share the pointers above it too. Leaves need not all be at one depth.

use std::sync::Arc;

use onefold_block::record::Record;
use onefold_block::{Address, Block, BlockWriter, Content, Domain, Error, Kind, Result};
use onefold_reduce::{Plain, unpack};
use serde::{Deserialize, Serialize};

const FEWEST_CHILDREN: usize = 32;
const MOST_CHILDREN: usize = 256;
/// One fingerprint in this many ends a pointer block.
const CUT_ODDS: u8 = 64;
/// The largest root that rides in a log record.
const MOST_CARRIED: usize = 32 << 10;
/// A tree of no more leaves is one pointer block, which can be carried. It then needs no run of its own.
const MOST_FLAT: usize = MOST_CARRIED / (size_of::<Address>() + size_of::<u32>()) - 1;

/// Where the root of a new tree goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// Into the log record if it is small, which saves writing a run.
    Carried,
    Stored,
}

/// A subtree and the number of bytes under it.
#[derive(Clone, Copy)]
pub(crate) struct Child {
    pub address: Address,
    pub len: u64,
}

/// The body of a pointer block: the bytes under each child.
#[derive(Serialize, Deserialize)]
struct Lengths(Vec<u64>);

impl Record for Lengths {
    const NAME: &'static str = "a pointer block";
    const VERSION: u8 = 1;
}

pub(crate) fn children(pointer: &Block) -> Result<Vec<Child>> {
    let Lengths(lengths) = Lengths::decode(&unpack(pointer)?)?;
    if pointer.kind != Kind::Pointer || lengths.len() != pointer.children.len() {
        return Err(Error::Damaged(format!("block {:?} is not a pointer block", pointer.fingerprint)));
    }
    Ok(pointer.children.iter().zip(lengths).map(|(&address, len)| Child { address, len }).collect())
}

pub(crate) struct Builder {
    pub blocks: Arc<dyn BlockWriter>,
    pub domain: Domain,
    /// The leaves, until they are too many for one pointer block.
    flat: Vec<Child>,
    /// The children that have no parent yet, lowest level first.
    levels: Vec<Vec<Child>>,
}

impl Builder {
    pub fn new(blocks: Arc<dyn BlockWriter>, domain: Domain) -> Self {
        Self { blocks, domain, flat: Vec::new(), levels: Vec::new() }
    }

    pub async fn push(&mut self, child: Child) -> Result<()> {
        self.flat.push(child);
        if self.flat.len() > MOST_FLAT || !self.levels.is_empty() {
            for child in std::mem::take(&mut self.flat) {
                self.push_at(0, child).await?;
            }
        }
        Ok(())
    }

    pub async fn push_content(&mut self, content: Content, len: u64) -> Result<()> {
        let address = match content {
            Content::Empty => return Ok(()),
            Content::Stored(address) => address,
            Content::Carried(block) => self.blocks.put(vec![Arc::unwrap_or_clone(block)]).await?[0],
        };
        self.push(Child { address, len }).await
    }

    async fn push_at(&mut self, mut level: usize, mut child: Child) -> Result<()> {
        loop {
            if level == self.levels.len() {
                self.levels.push(Vec::new());
            }
            if !is_complete(&self.levels[level]) {
                self.levels[level].push(child);
                return Ok(());
            }
            let siblings = std::mem::replace(&mut self.levels[level], vec![child]);
            child = self.parent_of(&siblings).await?;
            level += 1;
        }
    }

    /// Closes every level and commits the blocks.
    pub async fn finish(mut self, root: Root) -> Result<Content> {
        let mut level = 0;
        while level + 1 < self.levels.len() {
            let siblings = std::mem::take(&mut self.levels[level]);
            let parent = self.parent_of(&siblings).await?;
            level += 1;
            self.push_at(level, parent).await?;
        }
        match self.levels.last().unwrap_or(&self.flat).as_slice() {
            [] => Ok(Content::Empty),
            [only] => self.blocks.commit().await.map(|()| Content::Stored(only.address)),
            top => self.finish_with(self.pointer(top), Plain::pack, root).await,
        }
    }

    /// Ends the tree with `top` as its root and commits the blocks.
    pub async fn finish_with(
        &self,
        top: Plain,
        pack: impl FnOnce(Plain) -> Block,
        root: Root,
    ) -> Result<Content> {
        let content = match self.find(top).await?.map_err(pack) {
            Ok(address) => Content::Stored(address),
            Err(block) if root == Root::Carried && block.stored_len() <= MOST_CARRIED => {
                Content::Carried(Arc::new(block))
            }
            Err(block) => Content::Stored(self.blocks.put(vec![block]).await?[0]),
        };
        self.blocks.commit().await?;
        Ok(content)
    }

    async fn parent_of(&self, siblings: &[Child]) -> Result<Child> {
        if let [only] = siblings {
            return Ok(*only);
        }
        let address = match self.find(self.pointer(siblings)).await?.map_err(Plain::pack) {
            Ok(address) => address,
            Err(block) => self.blocks.put(vec![block]).await?[0],
        };
        Ok(Child { address, len: siblings.iter().map(|child| child.len).sum() })
    }

    async fn find(&self, plain: Plain) -> Result<Result<Address, Plain>> {
        Ok(self.blocks.find(&[plain.fingerprint]).await?[0].ok_or(plain))
    }

    fn pointer(&self, siblings: &[Child]) -> Plain {
        let (addresses, lengths) = siblings.iter().map(|child| (child.address, child.len)).unzip();
        Plain::new(&self.domain, Kind::Pointer, addresses, Lengths(lengths).encode().into())
    }
}

fn is_complete(siblings: &[Child]) -> bool {
    let ends = |last: &Child| last.address.fingerprint.0[31].is_multiple_of(CUT_ODDS);
    siblings.len() == MOST_CHILDREN
        || (siblings.len() >= FEWEST_CHILDREN && siblings.last().is_some_and(ends))
}
