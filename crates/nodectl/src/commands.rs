//! The commands of `nodectl`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use onefold_derrick::Racks;
use serde::Serialize;

use crate::accounts::{AccountCommand, BucketCommand, KeyCommand};
use crate::api::{self, Begun, Job, Requested, Status};
use crate::auth::AdminKey;
use crate::client::Client;
use crate::plan::Plan;
use crate::secrets::{KmsCommand, SecretsCommand};
use crate::shape::{self, Removing, wait};
use crate::{jobs, show};

/// Operates a Onefold cluster. It signs in with ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY.
#[derive(Parser)]
#[command(name = "nodectl", version)]
struct Arguments {
    /// The admin port of any node, after https:// if it serves TLS
    #[arg(long, global = true, env = "ONEFOLD_ADMIN", value_name = "ADDR", default_value = "127.0.0.1:9001")]
    admin: String,
    /// A PEM file of the certificates to trust, in place of the system's. It makes https the default
    #[arg(long, global = true, env = "ONEFOLD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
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
    /// Wait until the cluster survives all that it can, and has nothing left to repair or move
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
    Node(NodeCommand),
    /// The cluster's disks
    #[command(subcommand)]
    Disk(DiskCommand),
    /// The cluster's settings
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Accounts, which own buckets
    #[command(subcommand)]
    Account(AccountCommand),
    /// The access keys of accounts
    #[command(subcommand)]
    Key(KeyCommand),
    /// The buckets of every account
    #[command(subcommand)]
    Bucket(BucketCommand),
    /// Named keys for SSE-KMS
    #[command(subcommand)]
    Kms(KmsCommand),
    /// The master key, and what recovery from a disaster needs
    #[command(subcommand)]
    Secrets(SecretsCommand),
    /// Run a whole cycle of garbage collection, which frees what was deleted before it
    Gc(Waiting),
    /// Work out what deleting some objects would free, given what they share with the rest
    Usage {
        #[arg(value_name = "BUCKET[/PREFIX]")]
        path: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Read everything that is stored, repair what parity can, and name each damaged object
    Verify(Waiting),
    /// Read every fragment on every disk, and repair those that have rotted
    Scrub(Waiting),
    /// After more failures than were to be survived: give up what is lost, and put the rest back in service
    AcceptLoss {
        /// Also treat the keys of lost key ranges as deleted, so that listings pass over them
        #[arg(long)]
        forget_keys: bool,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Wait for a usage, verify or accept-loss that was begun with --no-wait, and show its result
    Job {
        #[arg(value_parser = job_id)]
        id: String,
    },
    /// Work out the capacity and resilience of a cluster that is described in TOML. It needs no cluster
    Plan {
        file: PathBuf,
        /// Also show what would move if this cluster became that one
        #[arg(long, value_name = "EARLIER_FILE")]
        from: Option<PathBuf>,
    },
    /// Print the read-only token with which Prometheus reads /metrics from another machine
    MetricsToken,
}

#[derive(Subcommand)]
enum NodeCommand {
    /// Show each one and whether it is up
    List,
    /// Move all data off these nodes, and drop them from the cluster
    Remove {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        how: Removing,
    },
}

#[derive(Subcommand)]
enum DiskCommand {
    /// Show each one and whether it is up
    List,
    /// Give a running node another disk, or a blank one in place of one that failed
    #[command(override_usage = "nodectl disk add [OPTIONS] [NODE] PATH[=SIZE]")]
    Add {
        /// A folder on the node, optionally capped as in /mnt/a=4TiB, after the node's name if there are several
        #[arg(required = true, num_args = 1..=2, value_name = "PATH")]
        words: Vec<String>,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Move all data off a disk, and drop it from the cluster
    #[command(override_usage = "nodectl disk remove [OPTIONS] [NODE] DISK")]
    Remove {
        /// The disk's path or id, after its node's name if several nodes have that path
        #[arg(required = true, num_args = 1..=2, value_name = "DISK")]
        names: Vec<String>,
        #[command(flatten)]
        how: Removing,
    },
}

#[derive(Subcommand)]
enum ClusterCommand {
    /// Change what is survived. Stored data is recoded in the background
    Set {
        /// How many nodes or disks may fail at once
        #[arg(long, value_name = "N", required_unless_present = "racks")]
        survive: Option<u32>,
        /// Keep each group in one rack, or spread it to survive the loss of a rack
        #[arg(long, value_parser = racks())]
        racks: Option<Racks>,
        #[command(flatten)]
        waiting: Waiting,
    },
}

fn racks() -> impl TypedValueParser<Value = Racks> {
    let names = PossibleValuesParser::new(["together", "spread"]);
    names.map(|name| if name == "spread" { Racks::Spread } else { Racks::Together })
}

#[derive(Args)]
struct Waiting {
    /// Return once the work has been asked for
    #[arg(long)]
    no_wait: bool,
}

fn job_id(text: &str) -> Result<String> {
    ensure!(text.chars().all(|c| c.is_ascii_hexdigit() || c == '-'), "it is not the id of a job");
    Ok(text.into())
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

async fn run(Arguments { admin, ca, json, command }: Arguments) -> Result<()> {
    if let Command::Plan { file, from } = &command {
        return print(json, &Plan::of(file, from.as_deref())?, Plan::show);
    }
    let variable = |name| {
        std::env::var(name).ok().with_context(|| format!("{name} is not set; it is part of the root key"))
    };
    let key = AdminKey::of_root(&variable("ONEFOLD_ACCESS_KEY")?, &variable("ONEFOLD_SECRET_KEY")?);
    let client = Client::new(&admin, ca.as_deref(), key)?;
    match command {
        Command::Status => print(json, &client.get(api::STATUS).await?, show::status),
        Command::Wait { nodes, timeout } => print(json, &wait(&client, nodes, timeout).await?, show::safety),
        Command::Node(NodeCommand::List) => {
            let Status { nodes, .. } = client.get(api::STATUS).await?;
            print(json, &serde_json::json!({ "nodes": nodes }), |_| show::nodes(&nodes))
        }
        Command::Disk(DiskCommand::List) => {
            let Status { disks, .. } = client.get(api::STATUS).await?;
            print(json, &serde_json::json!({ "disks": disks }), |_| show::disks(&disks))
        }
        Command::Node(NodeCommand::Remove { names, how }) => {
            print(json, &shape::remove_nodes(&client, &names, how).await?, show::safety)
        }
        Command::Disk(DiskCommand::Add { words, waiting }) => {
            print(json, &shape::add_disk(&client, &words, waiting.no_wait).await?, show::safety)
        }
        Command::Disk(DiskCommand::Remove { names, how }) => {
            print(json, &shape::remove_disk(&client, &names, how).await?, show::safety)
        }
        Command::Cluster(ClusterCommand::Set { survive, racks, waiting }) => {
            print(json, &shape::set(&client, survive, racks, waiting.no_wait).await?, show::safety)
        }
        Command::Account(command) => command.run(&client, json).await,
        Command::Key(command) => command.run(&client, json).await,
        Command::Bucket(command) => command.run(&client, json).await,
        Command::Kms(command) => command.run(&client, json).await,
        Command::Secrets(command) => command.run(&client, json).await,
        Command::Gc(Waiting { no_wait }) => match client.post(api::GC).await? {
            requested if no_wait => {
                print(json, &requested, |_| "A cycle will begin; `nodectl status` shows it".into())
            }
            Requested { request } => print(json, &jobs::cycle(&client, request).await?, show::cycle),
        },
        Command::Usage { path, waiting } => {
            let path =
                hex_simd::encode_to_string(path.trim_start_matches("s3://"), hex_simd::AsciiCase::Lower);
            begin_job(&client, json, &format!("{}?{path}", api::USAGE), waiting).await
        }
        Command::Verify(waiting) => begin_job(&client, json, api::VERIFY, waiting).await,
        Command::Scrub(waiting) => scrub(&client, json, waiting).await,
        Command::AcceptLoss { forget_keys, waiting } => {
            let path = format!("{}?{}", api::ACCEPT_LOSS, if forget_keys { api::FORGET } else { "" });
            begin_job(&client, json, path.trim_end_matches('?'), waiting).await
        }
        Command::Job { id } => finish_job(&client, json, &id).await,
        Command::Plan { .. } => unreachable!("it needs no client"),
        Command::MetricsToken => {
            let token = key.metrics_token();
            print(json, &serde_json::json!({ "token": token }), |_| token.clone())
        }
    }
}

async fn scrub(client: &Client, json: bool, waiting: Waiting) -> Result<()> {
    let requested: Requested = client.post(api::SCRUB).await?;
    if waiting.no_wait {
        return print(json, &requested, |_| "A scrub will begin; `nodectl status` shows it".into());
    }
    let scrub = jobs::scrub(client, requested.request).await?;
    print(json, &scrub, api::Scrub::show)?;
    ensure!(
        scrub.damaged_objects == 0 && scrub.error.is_none(),
        "some data is damaged beyond repair; `nodectl verify` names it"
    );
    Ok(())
}

async fn begin_job(client: &Client, json: bool, path: &str, waiting: Waiting) -> Result<()> {
    let begun: Begun = client.post(path).await?;
    match waiting.no_wait {
        true => print(json, &begun, |Begun { job }| format!("Begun; `nodectl job {job}` shows the result")),
        false => finish_job(client, json, &begun.job).await,
    }
}

async fn finish_job(client: &Client, json: bool, id: &str) -> Result<()> {
    match jobs::job(client, id).await? {
        Job::Usage(usage) => print(json, &usage, show::usage),
        Job::Verified(found) => {
            print(json, &found, api::Verification::show)?;
            ensure!(found.is_sound(), "some data is damaged beyond repair");
            Ok(())
        }
        Job::Accepted(accepted) => print(json, &accepted, api::Accepted::show),
        Job::Failed(why) => bail!(why),
        Job::Running(_) => bail!("the job has not ended"),
    }
}

pub fn print<T: Serialize>(json: bool, document: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(document)? } else { for_people(document) };
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
