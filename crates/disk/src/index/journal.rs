//! The batches of an index that are not yet in its tables, so that they outlive a killed process.
//!
//! ```text
//! checksum (4) | length (4) | batch
//! ```
//! It is not synced. What it gives back is always the batches up to some point, with none left out.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use onefold_block::record::Record;
use serde::{Deserialize, Serialize};

use super::Edit;
use crate::checksum;

#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    /// Rises from batch to batch.
    pub number: u64,
    pub edits: Vec<Edit>,
}

impl Record for Batch {
    const NAME: &'static str = "a batch of an index";
    const VERSION: u8 = 1;
}

pub(super) struct Journal {
    file: File,
    /// None once a batch was left out, since those after it must not be replayed.
    end: Option<u64>,
}

impl Journal {
    pub fn open(path: &Path) -> io::Result<(Self, Vec<Batch>)> {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let (mut bytes, mut batches, mut end) = (Vec::new(), Vec::new(), 0);
        file.read_to_end(&mut bytes)?;
        while let Some((batch, len)) = parse(&bytes[end..]) {
            batches.push(batch);
            end += len;
        }
        if end < bytes.len() {
            file.set_len(end as u64)?;
            file.sync_data()?;
        }
        Ok((Self { file, end: Some(end as u64) }, batches))
    }

    /// Whether it holds every batch since it was last cleared.
    pub fn is_whole(&self) -> bool {
        self.end.is_some()
    }

    /// After a failure it takes no more until it is cleared.
    pub fn append(&mut self, batch: &Batch) -> io::Result<()> {
        let Some(end) = self.end.take() else { return Ok(()) };
        let body = batch.encode();
        let record = [&checksum(&body).to_le_bytes()[..], &(body.len() as u32).to_le_bytes(), &body].concat();
        self.file.write_all_at(&record, end)?;
        self.end = Some(end + record.len() as u64);
        Ok(())
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.end = None;
        self.file.set_len(0)?;
        self.file.sync_data()?;
        self.end = Some(0);
        Ok(())
    }
}

/// The first batch, and the length of its record.
fn parse(bytes: &[u8]) -> Option<(Batch, usize)> {
    let (sum, rest) = bytes.split_first_chunk()?;
    let (len, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*len) as usize)?;
    let batch = (checksum(body) == u32::from_le_bytes(*sum)).then(|| Batch::decode(body).ok())??;
    Some((batch, sum.len() + len.len() + body.len()))
}
