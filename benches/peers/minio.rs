//! Finding, installing and running MinIO.

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use onefold_harness::{Client, Keys, PATIENCE, Process, Request};
use tempfile::TempDir;

use crate::server::{DISKS, SURVIVE};

pub struct Minio {
    // Declared first, so that the process dies before its drives go.
    process: Process,
    address: SocketAddr,
    _dir: TempDir,
}

impl Minio {
    pub async fn start(parent: &Path) -> Result<Self> {
        let (program, keys) = (program()?, Keys::root());
        let dir = TempDir::with_prefix_in("minio-", parent)?;
        let [address, console] = free_addresses()?;
        let process = Process::spawn(
            Command::new(program)
                .env_clear()
                .env("HOME", dir.path())
                .env("MINIO_ROOT_USER", keys.access)
                .env("MINIO_ROOT_PASSWORD", keys.secret)
                // Allows drives on the root file system.
                .env("MINIO_CI_CD", "1")
                .env("MINIO_STORAGE_CLASS_STANDARD", format!("EC:{SURVIVE}"))
                .env("MINIO_UPDATE", "off")
                .args([
                    "server",
                    "--address",
                    &address.to_string(),
                    "--console-address",
                    &console.to_string(),
                ])
                .arg(dir.path().join(format!("d{{1...{DISKS}}}"))),
        );
        let mut minio = Self { process, address, _dir: dir };
        minio.wait_until_serving().await?;
        Ok(minio)
    }

    pub fn client(&self) -> Client {
        Client::new(self.address, Keys::root())
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    async fn wait_until_serving(&mut self) -> Result<()> {
        let (started, mut probes) = (Instant::now(), tokio::time::interval(Duration::from_millis(50)));
        while !self.client().try_send(Request::get("/")).await.is_ok_and(|answer| answer.is_success()) {
            if let Some(exit) = self.process.exit() {
                bail!("MinIO did not start: {exit}");
            }
            ensure!(started.elapsed() < PATIENCE, "MinIO does not serve: {}", self.process.stderr());
            probes.tick().await;
        }
        Ok(())
    }
}

/// MinIO cannot be asked to choose its own ports on loopback.
fn free_addresses() -> Result<[SocketAddr; 2]> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok([first.local_addr()?, second.local_addr()?])
}

/// `$MINIO`, or the one on PATH, or one installed from conda-forge under `target/tools`.
fn program() -> Result<PathBuf> {
    if let Some(given) = std::env::var_os("MINIO") {
        return Ok(given.into());
    }
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools").join("minio-server");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates =
        std::env::split_paths(&path).chain([prefix.join("bin")]).map(|dir| dir.join("minio"));
    if let Some(found) = candidates.find(|program| program.is_file()) {
        return Ok(found);
    }
    eprintln!("installing MinIO in {}", prefix.display());
    let status = Command::new("micromamba")
        .args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "minio-server",
        ])
        .arg("--prefix")
        .arg(&prefix)
        .stdout(std::io::stderr())
        .status()
        .context(
            "MinIO is missing: put it on PATH, set MINIO, or install micromamba so that it can be fetched",
        )?;
    ensure!(status.success(), "micromamba could not install minio-server");
    Ok(prefix.join("bin/minio"))
}
