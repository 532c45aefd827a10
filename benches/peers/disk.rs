//! What the disk takes with no server in the way, which bounds every row of new PUTs.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use onefold_block::Buffer;
use onefold_harness::{MIB, random_bytes};
use rustix::fs::OFlags;
use tempfile::TempDir;

use crate::server::{DISKS, SURVIVE};

const FRAGMENT: usize = 2 * MIB;

/// MiB of data a second, if each is written with its parity, directly and synced, to a file for each disk.
pub fn bare_rate(parent: &Path, duration: Duration) -> Result<f64> {
    let dir = TempDir::with_prefix_in("bare-", parent)?;
    let mut fragment = Buffer::new(FRAGMENT);
    fragment.copy_from_slice(&random_bytes(1, FRAGMENT));
    rustix::fs::syncfs(File::open(parent)?)?;
    let started = Instant::now();
    let fill = |disk: usize| -> Result<u64> {
        let (path, direct) = (dir.path().join(disk.to_string()), OFlags::DIRECT.bits().cast_signed());
        let mut file = File::options().write(true).create_new(true).custom_flags(direct).open(path)?;
        while started.elapsed() < duration {
            file.write_all(&fragment)?;
            file.sync_data()?;
        }
        Ok(file.metadata()?.len())
    };
    let raw: Result<u64> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..DISKS).map(|disk| scope.spawn(move || fill(disk))).collect();
        writers.into_iter().map(|writer| writer.join().expect("a writer does not panic")).sum()
    });
    Ok((raw? as usize * (DISKS - SURVIVE) / DISKS / MIB) as f64 / started.elapsed().as_secs_f64())
}
