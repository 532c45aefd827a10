//! The catalog at its owner: entries, their version, and a journal of the latest changes.
//!
//! The owner does not know what the entries mean. The journal lets a cache catch up without reading them all.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use onefold_block::Result;
use onefold_block::record::Record;
use onefold_meta::{Snapshot, Value};
use serde::{Deserialize, Serialize};

use crate::layout::{self, end_of};
use crate::ranges::{Call, Held, Miss};

const JOURNAL_LEN: u64 = if cfg!(test) { 4 } else { 256 };
const PAGE_LEN: usize = if cfg!(test) { 3 } else { 2000 };
/// An answer ends once it is this long, since a bucket's settings and an account's keys may be long.
const ANSWER_BYTES: usize = if cfg!(test) { 2000 } else { 1 << 20 };

/// A key, and its new value if it is to have one.
pub type Write = (Bytes, Option<Bytes>);

#[derive(Serialize, Deserialize)]
pub(super) struct Version(pub u64);

impl Record for Version {
    const NAME: &'static str = "the catalog's version";
    const VERSION: u8 = 1;
}

#[derive(Serialize, Deserialize)]
struct Journalled(Vec<Write>);

impl Record for Journalled {
    const NAME: &'static str = "an entry of the catalog's journal";
    const VERSION: u8 = 1;
}

pub async fn version_in(view: &Snapshot) -> Result<u64> {
    view.get(layout::VERSION).await?.map_or(Ok(0), |value| Ok(Version::decode(&value.bytes)?.0))
}

/// A value that has no data and counts for nothing.
pub fn plain(record: &impl Record) -> Value {
    Value { bytes: record.encode().into(), ..Value::default() }
}

/// Makes the version after `after`, and answers false if another change has made it.
#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub after: u64,
    pub writes: Vec<Write>,
}

impl Call for Commit {
    type Answer = bool;
    const REPEATABLE: bool = false;

    fn place(&self) -> Bytes {
        Bytes::from_static(layout::CATALOG)
    }

    async fn serve(&self, held: &Held, named: Option<u64>) -> Result<bool, Miss> {
        let mut transaction = held.lock(layout::CATALOG, named).await?;
        if version_in(transaction.view()).await? != self.after {
            return Ok(false);
        }
        for (key, value) in self.writes.iter().cloned() {
            match value {
                Some(bytes) => transaction.put(key, Value { bytes, ..Value::default() }),
                None => transaction.delete(key),
            }
        }
        let version = self.after + 1;
        transaction.put(Bytes::from_static(layout::VERSION), plain(&Version(version)));
        transaction.put(layout::journal(version), plain(&Journalled(self.writes.clone())));
        transaction.delete(layout::journal(version.saturating_sub(JOURNAL_LEN)));
        transaction.commit().await.map_err(|error| Miss::Failed(error.into()))?;
        Ok(true)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Fetch {
    /// It also passes on what the caller knows to be enforced, which spares other nodes a sweep.
    Changes {
        after: u64,
        enforced: u64,
    },
    Page {
        from: Bytes,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Fetched {
    Changes {
        changes: Vec<Vec<Write>>,
        enforced: u64,
        more: bool,
    },
    /// The journal no longer reaches back that far.
    Forgotten,
    Page {
        version: u64,
        writes: Vec<Write>,
        more: Option<Bytes>,
    },
}

impl Call for Fetch {
    type Answer = Fetched;
    const REPEATABLE: bool = true;

    fn place(&self) -> Bytes {
        Bytes::from_static(layout::CATALOG)
    }

    async fn serve(&self, held: &Held, _: Option<u64>) -> Result<Fetched, Miss> {
        let view = held.map.snapshot().await?;
        let version = version_in(&view).await?;
        match *self {
            Self::Changes { after, .. } if after + JOURNAL_LEN < version => Ok(Fetched::Forgotten),
            Self::Changes { after, enforced } => {
                let enforced = held.enforced.fetch_max(enforced, Ordering::Relaxed);
                let (mut changes, mut len) = (Vec::new(), 0);
                let mut entries = view.scan(&layout::journal(after + 1), &layout::journal(version + 1));
                while after + (changes.len() as u64) < version
                    && let Some((_, value)) = entries.next().await?
                {
                    if len >= ANSWER_BYTES {
                        return Ok(Fetched::Changes { changes, enforced, more: true });
                    }
                    len += value.bytes.len();
                    changes.push(Journalled::decode(&value.bytes)?.0);
                }
                Ok(Fetched::Changes { changes, enforced, more: false })
            }
            Self::Page { ref from } => {
                let (mut entries, mut writes) = (view.scan(from, &end_of(layout::CATALOG)), Vec::new());
                let mut len = 0;
                while let Some((key, value)) = entries.next().await? {
                    if writes.len() == PAGE_LEN || len >= ANSWER_BYTES {
                        return Ok(Fetched::Page { version, writes, more: Some(key) });
                    }
                    len += value.bytes.len();
                    writes.push((key, Some(value.bytes)));
                }
                Ok(Fetched::Page { version, writes, more: None })
            }
        }
    }
}
