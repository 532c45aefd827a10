//! The programs under test, and `nodectl` aimed at one node.

use std::net::SocketAddr;
use std::process::Command;

use crate::{Authority, Exit, Keys, Process};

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

/// The admin port of one node, as `nodectl` shows it.
pub struct Admin {
    pub(crate) binaries: Binaries,
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<Authority>,
}

impl Admin {
    /// Runs `nodectl --admin ADDR` with these arguments.
    pub fn nodectl(&self, args: &[&str]) -> Exit {
        let mut command = self.binaries.nodectl();
        command.envs(self.tls.iter().map(|authority| ("ONEFOLD_CA", authority.file())));
        Process::run(command.arg("--admin").arg(self.address.to_string()).args(args))
    }

    /// The document of `nodectl --json status`.
    pub fn status(&self) -> serde_json::Value {
        self.json(&["status"])
    }

    /// The document of a command that must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.nodectl(&[&["--json"], args].concat()).success())
            .expect("one JSON document")
    }

    /// A number from the status, such as `stored_bytes`.
    pub fn count(&self, field: &str) -> u64 {
        let status = self.status();
        status[field].as_u64().unwrap_or_else(|| panic!("no number `{field}` in {status}"))
    }
}
