//! One fair lock for each family of keys. A family takes memory only while it is held or awaited.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

#[derive(Clone, Default)]
pub struct Locks(Arc<Mutex<HashMap<Arc<[u8]>, Family>>>);

#[derive(Default)]
struct Family {
    turn: Arc<tokio::sync::Mutex<()>>,
    claims: usize,
}

pub struct Guard {
    _turn: OwnedMutexGuard<()>,
    _claim: Claim,
}

/// Keeps the family in the table, from before the wait until after the release.
struct Claim {
    locks: Locks,
    family: Arc<[u8]>,
}

impl Locks {
    pub async fn lock(&self, family: &[u8]) -> Guard {
        let family: Arc<[u8]> = family.into();
        let turn = {
            let mut table = self.0.lock();
            let entry = table.entry(family.clone()).or_default();
            entry.claims += 1;
            entry.turn.clone()
        };
        let claim = Claim { locks: self.clone(), family };
        Guard { _turn: turn.lock_owned().await, _claim: claim }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut table = self.locks.0.lock();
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
        assert!(locks.0.lock().is_empty());
    }
}
