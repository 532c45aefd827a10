//! Accounts and buckets: stored in the first range, and cached whole on every node under a version.
//!
//! A change is a compare-and-swap on the version, followed by a sweep that has every owner refuse requests
//! checked against an older one. An answer that no owner will check comes from [`Ranges::fresh`], which
//! finishes that sweep first, in case the node that made the change has died.

mod restore;
mod state;
mod stored;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

pub use restore::unissued_id;
pub use state::{Deletion, Edit, LastId, State};
pub use stored::{Commit, Fetch, plain, version_in};

use self::stored::Fetched;
use crate::ranges::{PATIENCE, Ranges, unavailable};
use crate::sweep::Task;
use crate::{Error, Refusal, Result, layout};

/// A cache that is current spares a request the need for the catalog's owner.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Catalog {
    state: RwLock<State>,
    /// A version that every owner is known to enforce.
    enforced: AtomicU64,
    /// Counts the refreshes begun.
    begun: AtomicU64,
    /// Held during a refresh. The number of the last one that succeeded.
    refreshed: Mutex<u64>,
    changing: Mutex<()>,
}

impl Catalog {
    /// The cache, which may be out of date.
    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.read())
    }

    fn version(&self) -> u64 {
        self.state.read().version
    }
}

impl Ranges {
    /// Reads a state that has every change finished before the call, and that every owner enforces.
    pub async fn fresh<T>(&self, read: impl FnOnce(&State) -> T) -> Result<T> {
        self.catch_up().await?;
        let (answer, version) = self.catalog.read(|state| (read(state), state.version));
        self.enforce(version).await?;
        Ok(answer)
    }

    /// Finds something in the cache, for a request that an owner will check. Only a fresh state refuses.
    pub async fn look_up<T>(&self, find: impl Fn(&State) -> Result<T, Refusal>) -> Result<T> {
        match self.catalog.read(&find) {
            Ok(found) => Ok(found),
            Err(_) => Ok(Box::pin(self.fresh(find)).await??),
        }
    }

    /// Commits the edits that `decide` makes of the current state, if any, and has them enforced.
    pub async fn change_catalog<T>(
        &self,
        decide: impl Fn(&State) -> Result<(Vec<Edit>, T), Refusal>,
    ) -> Result<T> {
        let began = Instant::now();
        let changing = self.catalog.changing.lock().await;
        let (outcome, version) = loop {
            if began.elapsed() > PATIENCE {
                return Err(unavailable("other changes to accounts and buckets keep coming first").into());
            }
            self.catch_up().await?;
            let (decision, version) = self.catalog.read(|state| (decide(state), state.version));
            match decision {
                Ok((edits, outcome)) if !edits.is_empty() => {
                    let commit = Commit { after: version, writes: edits.iter().map(Edit::write).collect() };
                    if self.call(&commit).await? {
                        let mut state = self.catalog.state.write();
                        if state.version == version {
                            state.advance(&commit.writes)?;
                        }
                        break (Ok(outcome), version + 1);
                    }
                }
                unchanged => break (unchanged.map(|(_, outcome)| outcome), version),
            }
        };
        drop(changing);
        self.enforce(version).await?;
        Ok(outcome?)
    }

    async fn enforce(&self, version: u64) -> Result<()> {
        if self.catalog.enforced.load(Ordering::SeqCst) < version {
            self.sweep(layout::everything(), Task::Enforce(version)).await?;
            self.catalog.enforced.fetch_max(version, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Brings the cache up to a version that an owner has asked for.
    pub async fn catch_up_to(&self, version: u64) -> Result<()> {
        if self.catalog.version() < version {
            self.catch_up().await?;
        }
        Ok(())
    }

    /// Brings the cache up to date, and tells its version. Callers that wait share the next refresh.
    pub async fn catch_up(&self) -> Result<u64> {
        let Catalog { begun, refreshed, .. } = &self.catalog;
        let too_early = begun.load(Ordering::SeqCst);
        let refresh = async {
            let mut refreshed = refreshed.lock().await;
            if *refreshed <= too_early {
                let number = begun.fetch_add(1, Ordering::SeqCst) + 1;
                self.refresh().await?;
                *refreshed = number;
            }
            Ok(self.catalog.version())
        };
        let late = || Err(Error::from(unavailable("the owner of accounts and buckets does not answer")));
        timeout(PATIENCE + Duration::from_secs(1), refresh).await.unwrap_or_else(|_| late())
    }

    async fn refresh(&self) -> Result<()> {
        // A state read in pages, which is right only once the changes made meanwhile have been replayed on it.
        let mut loaded: Option<State> = None;
        loop {
            let after = loaded.as_ref().map_or_else(|| self.catalog.version(), |state| state.version);
            let enforced = self.catalog.enforced.load(Ordering::SeqCst);
            let Fetched::Changes { changes, enforced, more } =
                self.call(&Fetch::Changes { after, enforced }).await?
            else {
                loaded = Some(self.load().await?);
                continue;
            };
            self.catalog.enforced.fetch_max(enforced, Ordering::SeqCst);
            let replay = |state: &mut State| {
                let known = (state.version - after) as usize;
                changes.iter().skip(known).try_for_each(|writes| state.advance(writes))
            };
            match &mut loaded {
                Some(loaded) => replay(loaded)?,
                None => replay(&mut self.catalog.state.write())?,
            }
            if more {
                continue;
            }
            if let Some(loaded) = loaded {
                let mut state = self.catalog.state.write();
                if loaded.version > state.version {
                    *state = loaded;
                }
            }
            return Ok(());
        }
    }

    async fn load(&self) -> Result<State> {
        let (mut state, mut first_version) = (State::default(), None);
        let mut next = Some(Bytes::from_static(layout::CATALOG));
        while let Some(from) = next.take() {
            if let Fetched::Page { version, writes, more } = self.call(&Fetch::Page { from }).await? {
                state.advance(&writes)?;
                (state.version, next) = (*first_version.get_or_insert(version), more);
            }
        }
        Ok(state)
    }

    /// Keeps the cache current. The catalog's owner also clears away buckets whose deleters did not finish.
    pub async fn tend_catalog(self: Arc<Self>) {
        loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            if self.catch_up().await.is_err() || self.holdings.covering(layout::CATALOG).is_none() {
                continue;
            }
            for id in self.catalog.read(State::removed_buckets) {
                self.purge(id).await;
            }
        }
    }
}
