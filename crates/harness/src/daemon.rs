//! A server across its restarts: the latest process, and the log of them all.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use crate::{Exit, Process};

/// If a test fails, dropping it shows the end of its log.
pub(crate) struct Daemon {
    name: String,
    pub process: Process,
    earlier_logs: String,
}

impl Daemon {
    pub fn spawn(name: &str, mut command: Command) -> Self {
        Self { name: name.into(), process: Process::spawn(&mut command), earlier_logs: String::new() }
    }

    /// Kills the process first, if it still runs.
    pub fn respawn(&mut self, mut command: Command) {
        self.process.kill();
        self.earlier_logs = self.log();
        self.process = Process::spawn(&mut command);
    }

    /// Waits for the line that starts with `label`, which says that the server is ready, and gives its address.
    pub fn announced(&mut self, label: &str) -> Result<SocketAddr, Exit> {
        self.process.wait_ready(|process| {
            let stdout = process.stdout();
            let mut lines = stdout.split_inclusive('\n');
            let rest = lines.find_map(|line| line.strip_prefix(label)?.strip_suffix('\n'))?;
            rest.split_once("://")?.1.parse().ok()
        })
    }

    /// The standard error of every process so far.
    pub fn log(&self) -> String {
        self.earlier_logs.clone() + &self.process.stderr()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        const LINES: usize = 20;
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(LINES)).collect();
            eprintln!("The log of {} ends:\n{}", self.name, tail.join("\n"));
        }
    }
}

/// Leaves an empty folder where the disk was.
pub(crate) fn wipe(disk: &Path) {
    fs::remove_dir_all(disk).expect("a disk to wipe");
    fs::create_dir(disk).expect("an empty folder in its place");
}
