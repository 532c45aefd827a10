//! How much a disk may still take. Clients stop short of its end, so that upkeep can go on and free space.

use onefold_block::Result;

use super::LocalDisk;
use crate::{Disk, Purpose};

/// Clients leave this much of the file system to logs, indexes, the control state and upkeep. They leave
/// upkeep a sixteenth of a cap too, but no more than this.
const HEADROOM: u64 = 64 << 20;
/// The most that one run puts on a disk.
const RUN_BYTES: u64 = 8 << 20;

/// A disk with less room than this counts as full. A small one would otherwise be so from the start.
pub fn full_margin(size: u64) -> u64 {
    RUN_BYTES.min(size / 4)
}

impl LocalDisk {
    /// Whether a client's run may not fit. It does not wait for the disk.
    pub fn is_full(&self) -> bool {
        let margin = full_margin(self.0.cap.unwrap_or(u64::MAX));
        // The reserve also notices a quota, which the file system's count of free space may not show.
        self.is_up()
            && (self.0.reserve.is_short() || self.room(Purpose::Client).is_ok_and(|room| room < margin))
    }

    /// Upkeep is not held to the file system's count, since the reserve may make up the rest.
    pub(super) fn room(&self, purpose: Purpose) -> Result<u64> {
        let pending = self.0.fragments.pending();
        let raw = self.0.fragments.book.marks.lock().total().raw;
        let (free, cap) = match purpose {
            Purpose::Upkeep => (u64::MAX, self.0.cap),
            Purpose::Client => {
                let space = self.0.fs.space().map_err(|error| self.0.service.fail(error))?;
                (space.free.saturating_sub(HEADROOM), self.0.cap.map(|cap| cap - HEADROOM.min(cap / 16)))
            }
        };
        Ok(cap.map_or(free, |cap| free.min(cap.saturating_sub(raw))).saturating_sub(pending))
    }
}
