//! The commands of `nodectl`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Parser, Subcommand};
use serde::Serialize;
use tokio::time::Instant;

use crate::api::{self, Health, Status};
use crate::auth::AdminKey;
use crate::client::{CallError, Client};
use crate::show;

/// Operates a Onefold cluster. It signs in with ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY.
#[derive(Parser)]
#[command(name = "nodectl", version)]
struct Arguments {
    /// The admin port of any node
    #[arg(long, global = true, env = "ONEFOLD_ADMIN", value_name = "ADDR", default_value = "127.0.0.1:9001")]
    admin: String,
    /// Print one JSON document
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show whether the data is safe, and how much space is saved
    Status,
    /// Wait until the cluster is healthy and has no repair left to do
    Wait {
        /// Also wait until this many nodes are up
        #[arg(long, value_name = "N", default_value_t = 1)]
        nodes: usize,
        /// Fail after this long, such as 90s or 10m
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
    /// The cluster's nodes
    #[command(subcommand)]
    Node(Listing),
    /// The cluster's disks
    #[command(subcommand)]
    Disk(Listing),
    /// Print the read-only token with which Prometheus reads /metrics from another machine
    MetricsToken,
}

#[derive(Subcommand)]
enum Listing {
    /// Show each one and whether it is up
    List,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(arguments))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nodectl: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { admin, json, command }: Arguments) -> Result<()> {
    let variable = |name| {
        std::env::var(name).ok().with_context(|| format!("{name} is not set; it is part of the root key"))
    };
    let key = AdminKey::of_root(&variable("ONEFOLD_ACCESS_KEY")?, &variable("ONEFOLD_SECRET_KEY")?);
    let client = Client { address: admin.trim_start_matches("http://").trim_end_matches('/').into(), key };
    match command {
        Command::Status => print(json, &client.get(api::STATUS).await?, show::status),
        Command::Wait { nodes, timeout } => print(json, &wait(&client, nodes, timeout).await?, show::safety),
        Command::Node(Listing::List) => {
            let Status { nodes, .. } = client.get(api::STATUS).await?;
            print(json, &serde_json::json!({ "nodes": nodes }), |_| show::nodes(&nodes))
        }
        Command::Disk(Listing::List) => {
            let Status { disks, .. } = client.get(api::STATUS).await?;
            print(json, &serde_json::json!({ "disks": disks }), |_| show::disks(&disks))
        }
        Command::MetricsToken => {
            let token = key.metrics_token();
            print(json, &serde_json::json!({ "token": token }), |_| token.clone())
        }
    }
}

fn print<T: Serialize>(json: bool, document: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(document)? } else { for_people(document) };
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

async fn wait(client: &Client, nodes: usize, timeout: Option<Duration>) -> Result<Status> {
    const POLL: Duration = Duration::from_millis(100);
    let started = Instant::now();
    loop {
        let awaited = match client.get::<Status>(api::STATUS).await {
            Ok(status) => match status.nodes.iter().filter(|node| node.up).count() {
                up if up < nodes => format!("{up} of {nodes} nodes are up"),
                _ if status.health != Health::Healthy || status.repairing || status.voters_changing => {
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
        tokio::time::sleep(POLL).await;
    }
}
