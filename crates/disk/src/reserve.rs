//! Space set aside in a file, so that a disk can still work its way out when its file system is full.
//!
//! A write that finds no space shortens the file by what it lacks and tries again. The file grows back
//! whenever there is room. It holds no data, so a crash may leave it at any length.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use onefold_block::ALIGN;
use parking_lot::Mutex;

use crate::fs::{FileSystem, is_lack_of_space, open_or_create};

const NAME: &str = "reserve";
pub(crate) const RESERVE_BYTES: u64 = 12 << 20;
/// Without this, logs and upkeep could leave no room to record the discard that would free some.
const LAST_BYTES: u64 = 1 << 20;
/// Released beyond a write's own bytes, for the file system's records of it.
const SLACK: u64 = 32 << 10;

/// How much of the reserve a write may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Nothing,
    /// Log records and the fragments of upkeep.
    Most,
    /// The small writes that everything else waits for: control, fences and discards.
    All,
}

pub(crate) struct Reserve {
    fs: Arc<dyn FileSystem>,
    /// Held while a write uses released space, so that a top-up does not take it back.
    resizing: Mutex<()>,
    is_short: AtomicBool,
}

impl Reserve {
    pub fn open(fs: Arc<dyn FileSystem>) -> io::Result<Self> {
        let reserve = Self { fs, resizing: Mutex::default(), is_short: AtomicBool::new(true) };
        reserve.top_up().map(|()| reserve)
    }

    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    /// Runs `write`, which needs about `bytes`, until it finds space or its claim is used up.
    pub fn spend(
        &self,
        claim: Claim,
        bytes: u64,
        mut write: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut result = write();
        let floor = match claim {
            _ if !result.as_ref().is_err_and(is_lack_of_space) => return result,
            Claim::Nothing => return result,
            Claim::Most => LAST_BYTES,
            Claim::All => 0,
        };
        let _resizing = self.resizing.lock();
        let (file, mut step) =
            (open_or_create(&*self.fs, NAME)?, bytes.saturating_sub(self.fs.space()?.free) + SLACK);
        while result.as_ref().is_err_and(is_lack_of_space) {
            let size = file.size()?;
            if size <= floor {
                // The write is lost, so what was released for it goes back.
                self.grow()?;
                break;
            }
            self.is_short.store(true, Relaxed);
            file.truncate(whole_pages(size.saturating_sub(step)).max(floor))?;
            // Some file systems reuse freed space only once that is synced.
            result = file.sync().and_then(|()| write());
            step *= 2;
        }
        result
    }

    /// Takes back as much as there is room for.
    pub fn top_up(&self) -> io::Result<()> {
        if !self.is_short() {
            return Ok(());
        }
        let _resizing = self.resizing.lock();
        self.grow()
    }

    fn grow(&self) -> io::Result<()> {
        let grow = || {
            let file = open_or_create(&*self.fs, NAME)?;
            let size = file.size()?;
            // All of the free space would leave the file system none for its records of this file.
            let len = whole_pages(size + self.fs.space()?.free.saturating_sub(SLACK)).min(RESERVE_BYTES);
            if len > size {
                file.allocate(len)?;
            }
            self.is_short.store(len.max(size) < RESERVE_BYTES, Relaxed);
            Ok(())
        };
        grow().or_else(|error| if is_lack_of_space(&error) { Ok(()) } else { Err(error) })
    }
}

fn whole_pages(bytes: u64) -> u64 {
    bytes - bytes % ALIGN as u64
}
