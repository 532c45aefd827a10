//! Finding, installing and running MinIO.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use onefold_harness::{Client, Keys, PATIENCE, Port, Process, Request, evict};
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
    command: Command,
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
            let mut command = Command::new(&program);
            command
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
                .args(["server", "--address", &port.to_string(), "--console-address", &console.to_string()])
                .args(&drives);
            Node { process: Process::spawn(&mut command), port, command, _console: console }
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

    /// The time from the first object's return to the wiped first drive until the last's. MinIO's wait before
    /// it notices the drive is left out.
    pub async fn rebuild(&mut self, bucket: &str, objects: usize) -> Result<Duration> {
        const POLL: Duration = Duration::from_millis(100);
        let (node, drive) = (&mut self.nodes[0], self.dir.path().join("d1"));
        node.process.terminate();
        std::fs::remove_dir_all(&drive).and_then(|()| std::fs::create_dir(&drive))?;
        evict(self.dir.path());
        node.process = Process::spawn(&mut node.command);

        let (mut began, mut advanced, mut healed) = (None, Instant::now(), 0);
        while healed < objects {
            tokio::time::sleep(POLL).await;
            // A folder's links count its subfolders, at no cost that MinIO would feel.
            let now =
                drive.join(bucket).metadata().map_or(0, |folder| folder.nlink().saturating_sub(2) as usize);
            if now > healed {
                (healed, advanced) = (now, Instant::now());
                began.get_or_insert(advanced);
            }
            ensure!(
                advanced.elapsed() < PATIENCE,
                "MinIO has healed {healed} of {objects} objects, and stopped"
            );
        }
        Ok(advanced - began.context("no objects")?)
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
