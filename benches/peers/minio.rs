//! Finding, installing and running MinIO.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use onefold_harness::{Client, Keys, PATIENCE, Port, Process, Request};
use tempfile::TempDir;

use crate::server::{DISKS, Layout, SURVIVE};

pub struct Minio {
    // Declared first, so that the processes die before their drives go.
    nodes: Vec<Node>,
    dir: TempDir,
}

struct Node {
    process: Process,
    port: Port,
    _console: Port,
}

impl Minio {
    pub async fn start(layout: Layout, parent: &Path) -> Result<Self> {
        let (program, dir) = (program()?, TempDir::with_prefix_in("minio-", parent)?);
        let home = dir.path().display();
        let (ports, drives): (Vec<_>, Vec<_>) = match layout {
            Layout::Machine => (vec![Port::reserve()], vec![format!("{home}/d{{1...{DISKS}}}")]),
            Layout::Cluster => (1..=DISKS)
                .map(|drive| {
                    let port = Port::reserve();
                    let url = format!("http://{port}{home}/d{drive}");
                    (port, url)
                })
                .unzip(),
        };
        let spawn = |port: Port| {
            let (keys, console) = (Keys::root(), Port::reserve());
            let process = Process::spawn(
                Command::new(&program)
                    .env_clear()
                    .env("HOME", dir.path())
                    .env("MINIO_ROOT_USER", keys.access)
                    .env("MINIO_ROOT_PASSWORD", keys.secret)
                    // Allows drives on the root file system.
                    .env("MINIO_CI_CD", "1")
                    .env("MINIO_STORAGE_CLASS_STANDARD", format!("EC:{SURVIVE}"))
                    .env("MINIO_UPDATE", "off")
                    // Tells each of several processes on one host which drive is its own.
                    .envs((layout == Layout::Cluster).then(|| ("_MINIO_SERVER_LOCAL", port.to_string())))
                    .args([
                        "server",
                        "--address",
                        &port.to_string(),
                        "--console-address",
                        &console.to_string(),
                    ])
                    .args(&drives),
            );
            Node { process, port, _console: console }
        };
        let mut minio = Self { nodes: ports.into_iter().map(spawn).collect(), dir };
        minio.wait_until_whole().await?;
        Ok(minio)
    }

    pub fn client(&self) -> Client {
        Client::new(self.nodes[0].port.address(), Keys::root())
    }

    pub fn pids(&self) -> Vec<u32> {
        self.nodes.iter().map(|node| node.process.pid()).collect()
    }

    /// MinIO serves before it has found all its drives, and would be measured writing to fewer.
    async fn wait_until_whole(&mut self) -> Result<()> {
        let (started, mut probes) = (Instant::now(), tokio::time::interval(Duration::from_millis(100)));
        while !self.writes_to_every_drive().await {
            if let Some(exit) = self.nodes.iter_mut().find_map(|node| node.process.exit()) {
                bail!("MinIO did not start: {exit}");
            }
            ensure!(started.elapsed() < PATIENCE, "MinIO does not serve: {}", self.nodes[0].process.stderr());
            probes.tick().await;
        }
        Ok(())
    }

    async fn writes_to_every_drive(&self) -> bool {
        let (client, bucket) = (self.client(), format!("probe-{}", fastrand::u64(..)));
        for request in [Request::put(""), Request::put("probe").body("probe")] {
            if !client.try_send(request.in_bucket(&bucket)).await.is_ok_and(|answer| answer.is_success()) {
                return false;
            }
        }
        (1..=DISKS).all(|drive| self.dir.path().join(format!("d{drive}/{bucket}/probe")).exists())
    }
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
