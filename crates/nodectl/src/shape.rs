//! The commands that change the cluster's shape, and waiting for the cluster to follow.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use onefold_derrick::Racks;
use tokio::time::{Instant, sleep};

use crate::api::{self, Addition, Alteration, Disk, Health, Status};
use crate::client::{CallError, Client};
use crate::jobs::{self, Bar};
use crate::show;

#[derive(Args)]
pub struct Removing {
    /// Even if less is survived afterwards, or data that only dead disks hold is lost
    #[arg(long)]
    force: bool,
    /// Return once the removal has begun
    #[arg(long)]
    no_wait: bool,
}

/// Returns once `nodes` are up and the cluster has nothing left to do.
pub async fn wait(client: &Client, nodes: usize, timeout: Option<Duration>) -> Result<Status> {
    const POLL: Duration = Duration::from_millis(100);
    let (bar, started) = (Bar, Instant::now());
    loop {
        let awaited = match client.get::<Status>(api::STATUS).await {
            Ok(status) => match status.nodes.iter().filter(|node| node.up).count() {
                up if up < nodes => format!("{up} of {nodes} nodes are up"),
                _ if status.health == Health::Unavailable
                    || !status.protected
                    || status.repairing
                    || status.voters_changing =>
                {
                    bar.show(
                        &status
                            .repair
                            .as_ref()
                            .map_or("waiting".into(), |repair| show::bar(&repair.progress)),
                    );
                    show::safety(&status)
                }
                _ => return Ok(status),
            },
            Err(CallError::Unreachable(error)) => format!("{error:#}"),
            Err(CallError::Refused(error)) => return Err(error),
        };
        if let Some(timeout) = timeout.filter(|&timeout| started.elapsed() >= timeout) {
            bail!("not ready after {}: {awaited}", humantime::format_duration(timeout));
        }
        sleep(POLL).await;
    }
}

/// `words` are `PATH[=SIZE]`, after the node's name if that is needed.
pub async fn add_disk(client: &Client, words: &[String], no_wait: bool) -> Result<Status> {
    let (disk, node) = words.split_last().context("name a folder")?;
    let addition = Addition { node: node.first().cloned(), disk: disk.parse()? };
    let begun = client.submit(api::ADD_DISK, &addition).await?;
    if no_wait { Ok(begun) } else { wait(client, 1, None).await }
}

/// `names` are a disk's path or id, after its node's name if that is needed.
pub async fn remove_disk(client: &Client, names: &[String], how: Removing) -> Result<Status> {
    let Status { disks, .. } = client.get(api::STATUS).await?;
    let (name, node) = names.split_last().context("name a disk")?;
    let path = std::path::absolute(name).unwrap_or_default();
    let is_meant = |disk: &&Disk| {
        node.iter().all(|node| *node == disk.node) && (disk.id == *name || Path::new(&disk.path) == path)
    };
    match &disks.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [] => bail!("there is no disk {name:?}; `nodectl disk list` shows them"),
        [disk] => {
            let status = remove(client, vec![disk.id.clone()], how).await?;
            let mut staying =
                status.disks.iter().filter(|it| it.node == disk.node && it.leaving.is_none()).peekable();
            if staying.peek().is_some() && staying.all(|disk| disk.added) {
                eprintln!(
                    "None of {:?}'s disks is on its command line now. Put them there before it restarts.",
                    disk.node
                );
            }
            Ok(status)
        }
        several => bail!("{} nodes have a disk at {name:?}; put the node's name before it", several.len()),
    }
}

pub async fn remove_nodes(client: &Client, names: &[String], how: Removing) -> Result<Status> {
    let Status { nodes, disks, .. } = client.get(api::STATUS).await?;
    for name in names {
        let is_known = nodes.iter().any(|node| node.name == *name);
        ensure!(is_known, "there is no node {name:?}; `nodectl node list` shows them");
        let stores = disks.iter().any(|disk| disk.node == *name);
        ensure!(stores, "{name:?} holds no data; stop it, and the cluster forgets it");
    }
    let disks = disks.into_iter().filter(|disk| names.contains(&disk.node));
    remove(client, disks.map(|disk| disk.id).collect(), how).await
}

async fn remove(
    client: &Client,
    disks: Vec<String>,
    Removing { force, no_wait }: Removing,
) -> Result<Status> {
    let begun = client.submit(api::SHAPE, &Alteration::Remove { disks: disks.clone(), force }).await?;
    if no_wait {
        return Ok(begun);
    }
    let ended = |status: Status| match status.disks.iter().find(|disk| disks.contains(&disk.id)) {
        None => Ok(status),
        Some(disk) => Err(Some(status.repair.as_ref().map_or_else(
            || api::Progress { phase: disk.leaving.clone().unwrap_or_default(), ..Default::default() },
            |repair| repair.progress.clone(),
        ))),
    };
    jobs::follow(client, api::STATUS, ended).await
}

pub async fn set(
    client: &Client,
    survive: Option<u32>,
    racks: Option<Racks>,
    no_wait: bool,
) -> Result<Status> {
    let begun = client.submit(api::SHAPE, &Alteration::Set { survive, racks }).await?;
    if no_wait { Ok(begun) } else { wait(client, 1, None).await }
}
