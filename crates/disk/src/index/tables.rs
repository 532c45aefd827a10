//! The sorted tables of an index, and its latest entries in memory: fjall's tree without fjall's database.
//!
//! That database refuses every write after one has found no space, and keeps 64 MB of journal before it lets
//! any go. The tree alone is unharmed by a failed flush or merge, apart from the files that it leaves.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use lsm_tree::compaction::Leveled;
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, SeqNo, SequenceNumberCounter};
use parking_lot::RwLock;

use super::journal::Batch;

const OPEN_FILES: usize = 256;
const MOST_UNMERGED: usize = 24;
const TABLE_BYTES: u64 = 64 << 20;
/// No reader needs anything but the latest value.
const LATEST: SeqNo = SeqNo::MAX;
/// Written with each flush, so that the highest number in the tables outlives the removal of every entry.
const FLUSHED: [u8; 1] = [0];
/// Beside its entries, a flush writes a filter, an index and the list of tables.
const FLUSH_SLACK: u64 = 256 << 10;

pub(super) struct Tables {
    path: PathBuf,
    tree: AnyTree,
    numbers: SequenceNumberCounter,
    /// Shared by the jobs that write tables, and taken whole to remove what failed ones left.
    writing: RwLock<()>,
    is_stopped: AtomicBool,
}

fn inner_key(key: &[u8]) -> Vec<u8> {
    [&[1], key].concat()
}

fn to_io(error: lsm_tree::Error) -> io::Error {
    match error {
        lsm_tree::Error::Io(error) => error,
        error => io::Error::other(error),
    }
}

impl Tables {
    /// Takes those of `batches` that the tables lack.
    pub fn open(path: &Path, cache_bytes: u64, batches: Vec<Batch>) -> io::Result<Self> {
        let numbers = SequenceNumberCounter::default();
        let tree = Config::new(path, numbers.clone(), SequenceNumberCounter::default())
            .use_cache(Arc::new(Cache::with_capacity_bytes(cache_bytes)))
            .use_descriptor_table(Some(Arc::new(DescriptorTable::new(OPEN_FILES))))
            .open()
            .map_err(to_io)?;
        let flushed = tree.get_highest_persisted_seqno();
        let tables =
            Self { path: path.into(), tree, numbers, writing: RwLock::default(), is_stopped: false.into() };
        batches
            .into_iter()
            .filter(|batch| Some(batch.number) > flushed)
            .for_each(|batch| tables.apply(batch));
        tables.numbers.set(tables.tree.get_highest_seqno().map_or(1, |highest| highest + 1));
        Ok(tables)
    }

    pub fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.tree.get(inner_key(key), LATEST).map_err(to_io)?.map(|value| value.to_vec()))
    }

    pub fn scan(&self, first: &[u8], last: &[u8], limit: usize) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let entries = self.tree.range(inner_key(first)..=inner_key(last), LATEST, None).take(limit);
        let entries = entries.map(|entry| entry.into_inner().map_err(to_io));
        entries.map(|entry| entry.map(|(key, value)| (key[1..].to_vec(), value.to_vec()))).collect()
    }

    pub fn next_number(&self) -> u64 {
        self.numbers.next()
    }

    pub fn apply(&self, Batch { number, edits }: Batch) {
        for (key, value) in edits {
            match value {
                Some(value) => self.tree.insert(inner_key(&key), value, number),
                None => self.tree.remove(inner_key(&key), number),
            };
        }
    }

    /// The bytes that are only in memory.
    pub fn unflushed(&self) -> u64 {
        self.tree.version_memtable_size_sum()
    }

    /// Whether so many flushes await merging that more would slow every read.
    pub fn is_behind(&self) -> bool {
        self.tree.l0_run_count() >= MOST_UNMERGED
    }

    /// No batch may be applied meanwhile.
    pub fn flush(&self) -> io::Result<()> {
        let stats = rustix::fs::statvfs(&self.path)?;
        if stats.f_bavail * stats.f_frsize < self.unflushed() + FLUSH_SLACK {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.tree.insert(FLUSHED, [], self.numbers.next());
        self.write(|| self.tree.flush_active_memtable(LATEST))
    }

    /// Merges tables until that changes nothing, or until it is stopped.
    pub fn merge(&self) -> io::Result<()> {
        while !self.is_stopped.load(Relaxed) {
            let before = self.tree.current_version().id();
            self.write(|| self.tree.compact(Arc::new(Leveled::default()), LATEST))?;
            if self.tree.current_version().id() == before {
                break;
            }
        }
        Ok(())
    }

    pub fn stop_merging(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    /// Rewrites all the tables if an eighth of their entries are removals.
    pub fn purge(&self) -> io::Result<()> {
        if self.tree.tombstone_count() * 8 < self.tree.approximate_len().max(1) as u64 {
            return Ok(());
        }
        self.write(|| self.tree.major_compact(TABLE_BYTES, LATEST))
    }

    fn write(&self, job: impl FnOnce() -> lsm_tree::Result<()>) -> io::Result<()> {
        let (first, result) = {
            let _shared = self.writing.read();
            (self.tree.next_table_id(), job())
        };
        if result.is_err() {
            let _alone = self.writing.write();
            let kept: BTreeSet<_> =
                self.tree.current_version().iter_tables().map(|table| table.id()).collect();
            for id in (first..self.tree.next_table_id()).filter(|id| !kept.contains(id)) {
                fs::remove_file(self.path.join("tables").join(id.to_string())).ok();
            }
        }
        result.map_err(to_io)
    }
}
