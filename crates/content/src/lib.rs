//! Byte streams to trees of blocks and back.
//!
//! Each transfer asks the memory budget for room to work ahead. One that gets none goes on in small steps
//! and never waits for it, so slow clients that hold the budget cannot stop others.

mod md5;
mod reader;
#[cfg(test)]
mod tests;
mod tree;
mod writer;

use std::sync::Arc;

use onefold_block::{BlockStore, Content, Domain, Flow, Hold, Result};
use onefold_env::Env;
use onefold_reduce::Cipher;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use md5::update as update_md5_lanes;
pub use tree::Root;
pub use writer::{ContentWriter, Written};

#[derive(Clone)]
pub struct Contents {
    shared: Arc<Shared>,
    hold: Option<Arc<dyn Hold>>,
    cipher: Option<Arc<Cipher>>,
}

struct Shared {
    blocks: Arc<dyn BlockStore>,
    env: Env,
    lanes: Arc<md5::Lanes>,
    budget: Arc<Semaphore>,
}

impl Contents {
    /// `memory_bytes` bounds what all transfers together hold beyond their smallest step.
    pub fn new(blocks: Arc<dyn BlockStore>, env: Env, memory_bytes: usize) -> Self {
        let lanes = md5::Lanes::new(env.cpu.clone());
        let shared = Arc::new(Shared { blocks, env, lanes, budget: Arc::new(Semaphore::new(memory_bytes)) });
        Self { shared, hold: None, cipher: None }
    }

    /// Begins an operation.
    pub fn hold(&self) -> Arc<dyn Hold> {
        self.shared.blocks.hold()
    }

    /// A handle that writes under `hold`.
    pub fn under(&self, hold: Arc<dyn Hold>) -> Self {
        Self { hold: Some(hold), ..self.clone() }
    }

    /// A handle that seals the chunks that it writes, which must be of the cipher's domain, and opens those
    /// that it reads. Pointer blocks hold only addresses and lengths, and stay as they are.
    pub fn sealed_by(&self, cipher: Arc<Cipher>) -> Self {
        Self { cipher: Some(cipher), ..self.clone() }
    }

    /// Joins trees, given with their lengths, by writing pointers only.
    pub async fn concat(&self, domain: &Domain, parts: Vec<(Content, u64)>) -> Result<Content> {
        let mut tree = tree::Builder::new(self.block_writer(Flow::Shared), domain.clone());
        for (content, len) in parts {
            tree.push_content(content, len).await?;
        }
        tree.finish(Root::Carried).await
    }

    fn block_writer(&self, flow: Flow) -> Arc<dyn onefold_block::BlockWriter> {
        self.hold.clone().unwrap_or_else(|| self.hold()).writer(flow).into()
    }

    /// Room for a transfer of `len` bytes that would hold `most` at a time.
    fn try_reserve(&self, len: u64, most: usize) -> Option<OwnedSemaphorePermit> {
        self.shared.budget.clone().try_acquire_many_owned(len.min(most as u64) as u32).ok()
    }
}
