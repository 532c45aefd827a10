//! An index on fjall. One that cannot be opened, or that failed a read, starts again empty.

use std::path::{Path, PathBuf};
use std::{fs, io};

use fjall::{Database, Keyspace, KeyspaceCreateOptions};

use super::{Edit, Index};

/// A file in the index's folder that asks the next start to throw the index away.
const SPOILED: &str = "spoiled";

pub struct LsmIndex {
    path: PathBuf,
    entries: Keyspace,
    database: Database,
}

impl LsmIndex {
    pub fn open(path: &Path, memory_bytes: u64) -> io::Result<Self> {
        if !path.join(SPOILED).exists() {
            match Self::open_as_is(path, memory_bytes) {
                Ok(index) => return Ok(index),
                Err(error) => tracing::warn!(?path, %error, "the index does not open and will be rebuilt"),
            }
        }
        fs::remove_dir_all(path)?;
        Self::open_as_is(path, memory_bytes).map_err(io::Error::other)
    }

    fn open_as_is(path: &Path, memory_bytes: u64) -> fjall::Result<Self> {
        const LEAST_JOURNAL: u64 = 64 << 20;
        let database = Database::builder(path)
            .cache_size(memory_bytes / 2)
            .max_journaling_size(LEAST_JOURNAL)
            .worker_threads(1)
            .open()?;
        let options = || KeyspaceCreateOptions::default().max_memtable_size(memory_bytes / 4);
        Ok(Self { path: path.into(), entries: database.keyspace("entries", options)?, database })
    }

    fn spoil(&self, error: fjall::Error) -> io::Error {
        match fs::write(self.path.join(SPOILED), error.to_string()) {
            Ok(()) => io::Error::other(format!("the index is damaged, and a restart rebuilds it: {error}")),
            Err(error) => error,
        }
    }
}

impl Index for LsmIndex {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.entries.get(key).map_err(|error| self.spoil(error))?.map(|value| value.to_vec()))
    }

    fn scan(&self, first: &[u8], last: &[u8], limit: usize) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let owned =
            |entry: fjall::Guard| entry.into_inner().map(|(key, value)| (key.to_vec(), value.to_vec()));
        let entries: fjall::Result<_> = self.entries.range(first..=last).take(limit).map(owned).collect();
        entries.map_err(|error| self.spoil(error))
    }

    fn write(&self, edits: Vec<Edit>) -> io::Result<()> {
        let mut batch = self.database.batch();
        for (key, value) in edits {
            match value {
                Some(value) => batch.insert(&self.entries, key, value),
                None => batch.remove(&self.entries, key),
            }
        }
        batch.commit().map_err(io::Error::other)
    }
}
