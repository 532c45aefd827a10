//! Making the catalog usable again after metadata was given up. The first range's owner does this as it
//! opens, before it serves anything.
//!
//! The version and the id counter may have been lost or gone back. Both leap to values that follow from the
//! control state, so every cache loads afresh and no new bucket inherits the objects of a lost one.

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_control::Losses;
use onefold_meta::{Map, Value};

use super::stored::Version;
use super::{LastId, plain, version_in};
use crate::Result;
use crate::keys::Keyring;
use crate::layout::{self, end_of};
use crate::ranges::Ranges;

const WRITES_AT_ONCE: usize = 1000;

/// Higher than the id of any account or bucket that was made before metadata was given up for this time.
pub fn unissued_id(accepted: u64) -> u64 {
    accepted * 1_000_000_000
}

impl Ranges {
    pub async fn restore_catalog(&self, map: &Map, losses: &Losses) -> Result<()> {
        let version = losses.accepted << 32;
        if version == 0 || version_in(&map.snapshot().await?).await? >= version {
            return Ok(());
        }
        // A node that has run since before the loss still knows the records. The lost tail of a log leaves no
        // gap, and objects in other ranges may need the keys that were made in it. No named key is ever removed.
        let (mut known, ring) = self.catalog.read(|state| (state.writes(), state.keys.ring.clone()));
        known.retain(|(key, _)| key.starts_with(layout::NAMED_KEYS) || losses.reach(key, &end_of(key)));
        for writes in known.chunks(WRITES_AT_ONCE) {
            let mut transaction = map.lock(layout::CATALOG).await?;
            for (key, bytes) in writes.iter().cloned() {
                if let (Some(bytes), None) = (bytes, transaction.view().get(&key).await?) {
                    transaction.put(key, Value { bytes, ..Value::default() });
                }
            }
            transaction.commit().await?;
        }

        let mut transaction = map.lock(layout::CATALOG).await?;
        if let Some(ring) = ring {
            let stored = transaction.view().get(layout::KEYRING).await?;
            let stored = stored.map(|value| Keyring::decode(&value.bytes)).transpose()?;
            if stored.is_none_or(|stored| ring.succeeds(&stored)) {
                transaction.put(Bytes::from_static(layout::KEYRING), plain(&*ring));
            }
        }
        let stored = transaction.view().get(layout::LAST_ID).await?;
        let stored = stored.map(|value| LastId::decode(&value.bytes)).transpose()?;
        let last = stored.map_or(0, |last| last.0).max(unissued_id(losses.accepted));
        transaction.put(Bytes::from_static(layout::LAST_ID), plain(&LastId(last)));
        transaction.delete_range(layout::journal(0), layout::journal(u64::MAX));
        transaction.put(Bytes::from_static(layout::VERSION), plain(&Version(version)));
        Ok(transaction.commit().await?)
    }
}
