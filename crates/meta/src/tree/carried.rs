//! Moving the blocks that rode in the log into runs.
//!
//! They go in key order through a writer of their own, so neighbouring keys read back as one extent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use onefold_block::{Address, Block, BlockWriter, Fingerprint, Result};

use crate::change::Change;

/// Blocks in one call to the writer.
const BATCH: usize = 128;

/// Finds or puts each distinct carried block. The caller commits the writer.
pub async fn store(
    writer: &dyn BlockWriter,
    changes: &[Arc<Change>],
) -> Result<HashMap<Fingerprint, Address>> {
    let mut seen = HashSet::new();
    let blocks: Vec<&Block> = changes
        .iter()
        .filter_map(|change| change.carried())
        .filter(|block| seen.insert(block.fingerprint))
        .collect();
    let mut stored = HashMap::with_capacity(blocks.len());
    for batch in blocks.chunks(BATCH) {
        let fingerprints: Vec<Fingerprint> = batch.iter().map(|block| block.fingerprint).collect();
        let found = writer.find(&fingerprints).await?;
        let new: Vec<Block> = batch
            .iter()
            .zip(&found)
            .filter(|(_, found)| found.is_none())
            .map(|(&block, _)| block.clone())
            .collect();
        let named = if new.is_empty() { Vec::new() } else { writer.put(new).await? };
        stored.extend(found.into_iter().flatten().chain(named).map(|address| (address.fingerprint, address)));
        tokio::task::yield_now().await;
    }
    Ok(stored)
}
