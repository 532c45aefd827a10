//! One fair lock for each family of keys. A family takes memory only while it is held or awaited.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedRwLockReadGuard, RwLock, RwLockWriteGuard};

#[derive(Default)]
pub struct Locks {
    families: Families,
    /// Whoever holds a family holds this shared.
    all: Arc<RwLock<()>>,
}

type Families = Arc<Mutex<HashMap<Arc<[u8]>, Family>>>;

#[derive(Default)]
struct Family {
    turn: Arc<tokio::sync::Mutex<()>>,
    claims: usize,
}

pub struct Guard {
    _turn: OwnedMutexGuard<()>,
    _shared: OwnedRwLockReadGuard<()>,
    _claim: Claim,
}

/// Keeps the family in the table, from before the wait until after the release.
struct Claim {
    families: Families,
    family: Arc<[u8]>,
}

impl Locks {
    pub async fn lock(&self, family: &[u8]) -> Guard {
        let family: Arc<[u8]> = family.into();
        let turn = {
            let mut table = self.families.lock();
            let entry = table.entry(family.clone()).or_default();
            entry.claims += 1;
            entry.turn.clone()
        };
        let claim = Claim { families: self.families.clone(), family };
        Guard { _turn: turn.lock_owned().await, _shared: self.all.clone().read_owned().await, _claim: claim }
    }

    /// Waits for the holders of all families, and keeps new ones waiting.
    pub async fn lock_all(&self) -> RwLockWriteGuard<'_, ()> {
        self.all.write().await
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut table = self.families.lock();
        if let Some(entry) = table.get_mut(&self.family) {
            entry.claims -= 1;
            if entry.claims == 0 {
                table.remove(&self.family);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_the_same_family_waits_and_nothing_is_left_behind() {
        let locks = Locks::default();
        let held = locks.lock(b"a").await;
        assert!(locks.lock(b"a").now_or_never().is_none());
        assert!(locks.lock(b"ab").now_or_never().is_some());
        drop(held);
        assert!(locks.lock(b"a").now_or_never().is_some());
        assert!(locks.families.lock().is_empty());
    }
}
