//! A child process whose output is captured and which dies with its owner.

use std::fmt;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use crate::wait_for;

pub struct Process {
    child: Child,
    // Files, not pipes: a full pipe would stall the child, and what it wrote is readable at once.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// How a process ended, and all that it printed.
#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let capture = || NamedTempFile::new().expect("a file for a child's output");
        let writer = |file: &NamedTempFile| file.reopen().expect("a second handle on that file");
        let (stdout, stderr) = (capture(), capture());
        let child = command
            .stdin(Stdio::null())
            .stdout(writer(&stdout))
            .stderr(writer(&stderr))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display()));
        Self { child, stdout, stderr }
    }

    /// Runs a command to its end.
    pub fn run(command: &mut Command) -> Exit {
        Self::spawn(command).wait()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// `None` while it runs.
    pub fn exit(&mut self) -> Option<Exit> {
        let status = self.child.try_wait().expect("a child's status")?;
        Some(Exit { status, stdout: self.stdout(), stderr: self.stderr() })
    }

    pub fn wait(&mut self) -> Exit {
        wait_for("a process to exit", || self.exit())
    }

    /// Waits until `ready` gives a value, or the process exits first.
    pub fn wait_ready<T>(&mut self, mut ready: impl FnMut(&Self) -> Option<T>) -> Result<T, Exit> {
        wait_for("a process to be ready", || ready(self).map(Ok).or_else(|| self.exit().map(Err)))
    }

    /// Sends SIGTERM without waiting for its effect.
    pub fn ask_to_stop(&mut self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> ExitStatus {
        self.ask_to_stop();
        self.wait().status
    }

    /// Sends SIGSTOP and waits until it has taken hold.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
        waitid(WaitId::Pid(Pid::from_child(&self.child)), WaitIdOptions::STOPPED).expect("a child to stop");
    }

    /// Sends SIGCONT.
    pub fn wake(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGKILL and waits until the process is gone.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().expect("a killed child's status");
    }

    fn signal(&mut self, signal: Signal) {
        // Once reaped, the id may belong to another process.
        if self.exit().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("a signal to a child");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Whether the process has the folder open, or anything in it.
pub fn holds_open(pid: u32, folder: &Path) -> bool {
    let open = fs::read_dir(format!("/proc/{pid}/fd")).expect("a running process").flatten();
    open.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|path| path.starts_with(folder))
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("a child's output")).into_owned()
}

impl Exit {
    /// The standard output of a process that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self}");
        self.stdout
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}{}", self.status, self.stdout, self.stderr)
    }
}

impl std::error::Error for Exit {}

/// What running processes have used so far, read from Linux's `/proc`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time of all threads.
    pub cpu: Duration,
    /// The highest resident size, in bytes.
    pub peak_memory: u64,
}

impl Usage {
    /// The sum over these processes.
    pub fn of(pids: &[u32]) -> Self {
        let mut total = Self::default();
        for pid in pids {
            let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).expect("a running process");
            total.cpu += cpu_time(&read("stat")).expect("times in a process's stat file");
            total.peak_memory += peak_memory(&read("status")).expect("VmHWM in a process's status file");
        }
        total
    }
}

fn cpu_time(stat: &str) -> Option<Duration> {
    // The name may hold spaces, so count from its end: utime and stime are the 12th and 13th fields after it.
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: u64 = fields.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

fn peak_memory(status: &str) -> Option<u64> {
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
}
