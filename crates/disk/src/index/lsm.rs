//! An index in a folder. One that cannot be opened, or that failed a read, starts again empty.
//!
//! With no space, writes stay in memory up to a bound and are refused beyond it. Each write looks for room
//! again, so the index recovers by itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::{fs, io};

use parking_lot::Mutex;

use super::journal::{Batch, Journal};
use super::tables::Tables;
use super::{Edit, Index};
use crate::fs::is_lack_of_space;

/// A file in the index's folder that asks the next start to throw the index away.
const SPOILED: &str = "spoiled";
/// A flush holds up writes, so it is kept short.
const MOST_UNFLUSHED: u64 = 8 << 20;

pub struct LsmIndex {
    path: PathBuf,
    memory_bytes: u64,
    /// Unset while the index is empty and there has been no room to create it.
    tables: OnceLock<Arc<Tables>>,
    writer: Mutex<Option<Writer>>,
}

struct Writer {
    tables: Arc<Tables>,
    journal: Journal,
    merging: Option<JoinHandle<()>>,
}

impl LsmIndex {
    pub fn open(path: &Path, memory_bytes: u64) -> io::Result<Self> {
        let index =
            Self { path: path.into(), memory_bytes, tables: OnceLock::new(), writer: Mutex::default() };
        if !path.join(SPOILED).exists() {
            match index.open_as_is() {
                Ok(writer) => *index.writer.lock() = Some(writer),
                Err(error) => tracing::warn!(?path, %error, "the index does not open and will be rebuilt"),
            }
        }
        match index.with_writer(|_| Ok(())) {
            Err(error) if !is_lack_of_space(&error) => Err(error),
            _ => Ok(index),
        }
    }

    fn open_as_is(&self) -> io::Result<Writer> {
        let (journal, tables) = (self.path.join("journal"), self.path.join("tree"));
        // Replayed without the tables, the journal would leave out the batches before it.
        if journal.exists() && !tables.join("current").exists() {
            return Err(io::Error::other("its tables are gone"));
        }
        if !journal.exists() {
            fs::create_dir_all(&self.path)?;
            Tables::open(&tables, 0, Vec::new())?;
        }
        let (journal, batches) = Journal::open(&journal)?;
        let tables = Arc::new(Tables::open(&tables, self.memory_bytes / 2, batches)?);
        Ok(Writer { tables: self.tables.get_or_init(|| tables).clone(), journal, merging: None })
    }

    fn with_writer(&self, job: impl FnOnce(&mut Writer) -> io::Result<()>) -> io::Result<()> {
        let result = match &mut *self.writer.lock() {
            Some(writer) => job(writer),
            absent => {
                if self.path.exists() {
                    fs::remove_dir_all(&self.path)?;
                }
                self.open_as_is().and_then(|writer| job(absent.insert(writer)))
            }
        };
        result
            .map_err(|error| if is_lack_of_space(&error) { io::ErrorKind::StorageFull.into() } else { error })
    }

    fn read<T: Default>(&self, read: impl FnOnce(&Tables) -> io::Result<T>) -> io::Result<T> {
        let Some(tables) = self.tables.get() else { return Ok(T::default()) };
        read(tables).map_err(|error| match fs::File::create(self.path.join(SPOILED)) {
            Ok(_) => io::Error::other(format!("the index is damaged, and a restart rebuilds it: {error}")),
            Err(error) => error,
        })
    }
}

impl Writer {
    fn flush(&mut self) -> io::Result<()> {
        if self.tables.is_behind() {
            self.merging.take().map(JoinHandle::join);
            self.tables.merge()?;
        }
        self.tables.flush()?;
        self.journal.clear()?;
        if self.merging.as_ref().is_none_or(JoinHandle::is_finished) {
            let tables = self.tables.clone();
            let merge = move || {
                if let Err(error) = tables.merge() {
                    tracing::warn!(%error, "the tables of an index were not merged");
                }
            };
            self.merging = Some(thread::Builder::new().name("index".into()).spawn(merge)?);
        }
        Ok(())
    }
}

impl Drop for Writer {
    /// The folder may be opened again at once.
    fn drop(&mut self) {
        self.tables.stop_merging();
        self.merging.take().map(JoinHandle::join);
    }
}

impl Index for LsmIndex {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.read(|tables| tables.get(key))
    }

    fn scan(&self, first: &[u8], last: &[u8], limit: usize) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.read(|tables| tables.scan(first, last, limit))
    }

    fn write(&self, edits: Vec<Edit>) -> io::Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        // The edits of a batch share a number, so only the last for each key may stay.
        let edits = edits.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect();
        self.with_writer(|writer| {
            let is_due = writer.tables.unflushed() >= MOST_UNFLUSHED.min(self.memory_bytes / 2);
            if is_due || !writer.journal.is_whole() {
                writer.flush().or_else(|error| if is_due { Err(error) } else { Ok(()) })?;
            }
            let batch = Batch { number: writer.tables.next_number(), edits };
            if let Err(error) = writer.journal.append(&batch) {
                tracing::warn!(path = ?self.path, %error, "the index keeps its latest entries in memory");
            }
            writer.tables.apply(batch);
            Ok(())
        })
    }

    fn reclaim(&self) -> io::Result<()> {
        let flushed =
            self.with_writer(|writer| if writer.tables.unflushed() > 0 { writer.flush() } else { Ok(()) });
        let purged = flushed.and_then(|()| self.tables.get().map_or(Ok(()), |tables| tables.purge()));
        purged.or_else(|error| if is_lack_of_space(&error) { Ok(()) } else { Err(error) })
    }
}
