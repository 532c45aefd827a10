//! One `onefold serve` process, with its disks in a temporary folder and its ports chosen by the kernel.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use crate::daemon::{Daemon, wipe};
use crate::{Admin, Authority, Binaries, Client, Exit, Keys, Process};

/// How to start a [`Store`]: one disk and default settings, unless changed.
pub struct Setup {
    binaries: Binaries,
    disks: usize,
    disk_size: Option<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    parent: PathBuf,
    tls: Option<Authority>,
}

impl Setup {
    pub fn new(binaries: Binaries) -> Self {
        Self {
            binaries,
            disks: 1,
            disk_size: None,
            args: vec![],
            env: vec![],
            parent: std::env::temp_dir(),
            tls: None,
        }
    }

    pub fn disks(self, disks: usize) -> Self {
        Self { disks, ..self }
    }

    /// Caps every disk, as in `64MiB`.
    pub fn disk_size(self, size: &str) -> Self {
        Self { disk_size: Some(size.into()), ..self }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.into()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Both ports serve TLS, and the store's clients and `nodectl` speak it.
    pub fn tls(self, authority: &Authority) -> Self {
        Self { tls: Some(authority.clone()), ..self }
    }

    /// Where the temporary folder goes.
    pub fn within(self, parent: &Path) -> Self {
        Self { parent: parent.into(), ..self }
    }

    /// Returns once the store serves.
    pub fn start(self) -> Store {
        let dir = TempDir::with_prefix_in("onefold-", &self.parent).expect("a folder for the disks");
        let mut daemon = Daemon::spawn("the store", self.command(dir.path()));
        let ports = Ports::of(&mut daemon).expect("the store to start");
        Store { daemon, ports, setup: self, dir }
    }

    fn command(&self, dir: &Path) -> Command {
        let mut command = self.binaries.onefold();
        command.current_dir(dir).args(["serve", "--s3", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
        for index in 0..self.disks {
            let mut disk = disk_in(dir, index).into_os_string();
            if let Some(size) = &self.disk_size {
                disk.push(format!("={size}"));
            }
            command.arg("--disk").arg(disk);
        }
        command.args(self.tls.iter().flat_map(Authority::flags));
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }
}

fn disk_in(dir: &Path, index: usize) -> PathBuf {
    dir.join(format!("disk{index}"))
}

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// Drops every file under `dir` from the page cache.
pub fn evict(dir: &Path) {
    for file in files_in(dir).into_iter().filter_map(|file| fs::File::open(file).ok()) {
        file.sync_all().expect("a sync");
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).expect("advice on a file");
    }
}

struct Ports {
    s3: SocketAddr,
    admin: SocketAddr,
}

impl Ports {
    fn of(daemon: &mut Daemon) -> Result<Self, Exit> {
        Ok(Self { s3: daemon.announced("S3:")?, admin: daemon.announced("Admin:")? })
    }
}

/// Dropping it kills the process and removes the disks.
pub struct Store {
    // Declared before `dir`, so that the process dies before its disks go.
    daemon: Daemon,
    ports: Ports,
    setup: Setup,
    dir: TempDir,
}

impl Store {
    pub fn s3(&self) -> SocketAddr {
        self.ports.s3
    }

    pub fn admin(&self) -> SocketAddr {
        self.ports.admin
    }

    /// A client with the root key. A restart changes the port, so take a new one after it.
    pub fn client(&self) -> Client {
        Client::new(self.s3(), Keys::root()).over(self.setup.tls.as_ref())
    }

    pub fn pid(&self) -> u32 {
        self.daemon.process.pid()
    }

    /// The latest process, for its output and for finer control of its end.
    pub fn process(&mut self) -> &mut Process {
        &mut self.daemon.process
    }

    /// The command line that starts this store.
    pub fn command(&self) -> Command {
        self.setup.command(self.dir.path())
    }

    /// Sets or clears a variable for the next start.
    pub fn set_env(&mut self, name: &str, value: Option<&str>) {
        self.setup.env.retain(|(old, _)| old != name);
        self.setup.env.extend(value.map(|value| (name.into(), value.into())));
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process().kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.process().terminate()
    }

    /// Kills the process if it still runs, and starts another on the same disks.
    pub fn restart(&mut self) {
        self.try_restart().expect("the store to start again");
    }

    pub fn try_restart(&mut self) -> Result<(), Exit> {
        self.daemon.respawn(self.command());
        self.ports = Ports::of(&mut self.daemon)?;
        Ok(())
    }

    /// The folder of a disk, counted from 0.
    pub fn disk(&self, index: usize) -> PathBuf {
        disk_in(self.dir.path(), index)
    }

    /// Leaves an empty folder where the disk was.
    pub fn wipe_disk(&self, index: usize) {
        wipe(&self.disk(index));
    }

    /// The space that the file system has allocated to all the disks' files.
    pub fn allocated(&self) -> u64 {
        files_in(self.dir.path())
            .iter()
            .filter_map(|file| file.metadata().ok())
            .map(|it| it.blocks() * 512)
            .sum()
    }

    /// Restarts it with nothing of its disks in the page cache.
    pub fn restart_cold(&mut self) {
        self.terminate();
        evict(self.dir.path());
        self.restart();
    }

    /// The standard error of every process so far.
    pub fn log(&self) -> String {
        self.daemon.log()
    }

    pub fn nodectl(&self, args: &[&str]) -> Exit {
        self.operator().nodectl(args)
    }

    pub fn status(&self) -> serde_json::Value {
        self.operator().status()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        self.operator().json(args)
    }

    pub fn count(&self, field: &str) -> u64 {
        self.operator().count(field)
    }

    fn operator(&self) -> Admin {
        Admin { binaries: self.setup.binaries, address: self.admin(), tls: self.setup.tls.clone() }
    }
}
