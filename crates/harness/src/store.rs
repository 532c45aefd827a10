//! One `onefold serve` process, with its disks in a temporary folder and its ports chosen by the kernel.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use crate::{Client, Exit, Keys, Process};

/// The programs under test. [`binaries!`](crate::binaries) finds them.
#[derive(Clone, Copy)]
pub struct Binaries {
    pub onefold: &'static str,
    pub nodectl: &'static str,
}

/// The [`Binaries`] that cargo built for the calling test or benchmark.
#[macro_export]
macro_rules! binaries {
    () => {
        $crate::Binaries { onefold: env!("CARGO_BIN_EXE_onefold"), nodectl: env!("CARGO_BIN_EXE_nodectl") }
    };
}

impl Binaries {
    /// `onefold` with the root key and no arguments.
    pub fn onefold(&self) -> Command {
        with_root_key(self.onefold)
    }

    /// `nodectl` with the root key and no arguments.
    pub fn nodectl(&self) -> Command {
        with_root_key(self.nodectl)
    }
}

fn with_root_key(program: &str) -> Command {
    let mut command = Command::new(program);
    // The developer's own settings must not point a test at a real store.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"ONEFOLD_") {
            command.env_remove(name);
        }
    }
    let keys = Keys::root();
    command.env("ONEFOLD_ACCESS_KEY", keys.access).env("ONEFOLD_SECRET_KEY", keys.secret);
    command
}

/// How to start a [`Store`]: one disk and default settings, unless changed.
pub struct Setup {
    binaries: Binaries,
    disks: usize,
    disk_size: Option<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    parent: PathBuf,
}

impl Setup {
    pub fn new(binaries: Binaries) -> Self {
        Self { binaries, disks: 1, disk_size: None, args: vec![], env: vec![], parent: std::env::temp_dir() }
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

    /// Where the temporary folder goes.
    pub fn within(self, parent: &Path) -> Self {
        Self { parent: parent.into(), ..self }
    }

    /// Returns once the store serves.
    pub fn start(self) -> Store {
        let dir = TempDir::with_prefix_in("onefold-", &self.parent).expect("a folder for the disks");
        let serving = Serving::start(self.command(dir.path())).expect("the store to start");
        Store { serving, earlier_logs: String::new(), setup: self, dir }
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
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }
}

fn disk_in(dir: &Path, index: usize) -> PathBuf {
    dir.join(format!("disk{index}"))
}

struct Serving {
    process: Process,
    s3: SocketAddr,
    admin: SocketAddr,
}

impl Serving {
    fn start(mut command: Command) -> Result<Self, Exit> {
        let mut process = Process::spawn(&mut command);
        let (s3, admin) = process.wait_ready(|process| {
            let stdout = process.stdout();
            announced(&stdout, "S3:").zip(announced(&stdout, "Admin:"))
        })?;
        Ok(Self { process, s3, admin })
    }
}

/// The address on the finished line that starts with `label`.
fn announced(stdout: &str, label: &str) -> Option<SocketAddr> {
    let rest = stdout.split_inclusive('\n').find_map(|line| line.strip_prefix(label)?.strip_suffix('\n'))?;
    rest.trim().strip_prefix("http://")?.parse().ok()
}

/// Dropping it kills the process and removes the disks.
pub struct Store {
    // Declared before `dir`, so that the process dies before its disks go.
    serving: Serving,
    earlier_logs: String,
    setup: Setup,
    dir: TempDir,
}

impl Store {
    pub fn s3(&self) -> SocketAddr {
        self.serving.s3
    }

    pub fn admin(&self) -> SocketAddr {
        self.serving.admin
    }

    /// A client with the root key. A restart changes the port, so take a new one after it.
    pub fn client(&self) -> Client {
        Client::new(self.s3(), Keys::root())
    }

    pub fn pid(&self) -> u32 {
        self.serving.process.pid()
    }

    /// The latest process, for its output and for finer control of its end.
    pub fn process(&mut self) -> &mut Process {
        &mut self.serving.process
    }

    /// The command line that starts this store.
    pub fn command(&self) -> Command {
        self.setup.command(self.dir.path())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process().kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.process().ask_to_stop();
        self.process().wait().status
    }

    /// Kills the process if it still runs, and starts another on the same disks.
    pub fn restart(&mut self) {
        self.try_restart().expect("the store to start again");
    }

    pub fn try_restart(&mut self) -> Result<(), Exit> {
        self.kill();
        let serving = Serving::start(self.command())?;
        self.earlier_logs = self.log();
        self.serving = serving;
        Ok(())
    }

    /// The folder of a disk, counted from 0.
    pub fn disk(&self, index: usize) -> PathBuf {
        disk_in(self.dir.path(), index)
    }

    /// Leaves an empty folder where the disk was.
    pub fn wipe_disk(&self, index: usize) {
        fs::remove_dir_all(self.disk(index)).expect("a disk to wipe");
        fs::create_dir(self.disk(index)).expect("an empty folder in its place");
    }

    /// The standard error of every process so far.
    pub fn log(&self) -> String {
        self.earlier_logs.clone() + &self.serving.process.stderr()
    }

    /// Runs `nodectl --admin ADDR` with these arguments.
    pub fn nodectl(&self, args: &[&str]) -> Exit {
        Process::run(self.setup.binaries.nodectl().arg("--admin").arg(self.admin().to_string()).args(args))
    }

    /// The document of `nodectl --json status`.
    pub fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.nodectl(&["--json", "status"]).success()).expect("one JSON document")
    }

    /// A number from the status, such as `stored_bytes`.
    pub fn count(&self, field: &str) -> u64 {
        let status = self.status();
        status[field].as_u64().unwrap_or_else(|| panic!("no number `{field}` in {status}"))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        const LINES: usize = 20;
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(LINES)).collect();
            eprintln!("The store's log ends:\n{}", tail.join("\n"));
        }
    }
}
