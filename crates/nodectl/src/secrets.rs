//! The commands for the master key and for named keys.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand, ValueEnum};

use crate::client::Client;
use crate::commands::print;
use crate::keys::{FORMAT, NamedKeys, Order, PATH, Report, Secrets};

/// So that an order fits in a request's head.
const KEYS_AT_ONCE: usize = 32;

#[derive(Subcommand)]
pub enum SecretsCommand {
    /// Save the master key and the keys beneath it. Whoever has them and the disks can read encrypted objects
    Export {
        /// A new file [default: standard output]
        file: Option<PathBuf>,
    },
    /// Give the cluster back the keys of an export that it lacks. Nothing is taken away
    Import {
        /// [default: standard input]
        file: Option<PathBuf>,
    },
    /// Change to the first master key that the access nodes were given, or else to a new one on the disks
    Rotate {
        /// Have the cluster hold the new master key, even if the access nodes were given one
        #[arg(long)]
        on_disks: bool,
        /// Put new objects beyond the old master key's reach. They will not deduplicate against older ones
        #[arg(long)]
        new_data_key: bool,
    },
}

#[derive(Subcommand)]
pub enum KmsCommand {
    /// Show the named keys of every account
    List,
    /// Make a key that requests can name for SSE-KMS
    Create(Named),
    /// Refuse reads and writes of the objects under a key
    Disable(Named),
    /// Take a disabled key back into use
    Enable(Named),
    /// Erase a disabled key, and with it every object under it, for good
    Destroy(Named),
    /// Say what becomes of a request that names a key which does not exist
    Unknown { action: Unknown },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Unknown {
    /// The key is made, if the request is from the bucket's owner
    Create,
    Refuse,
}

#[derive(Args)]
pub struct Named {
    name: String,
    /// The account whose buckets use the key
    #[arg(long, value_name = "NAME", default_value = "root")]
    account: String,
}

impl SecretsCommand {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::Export { file } => export(client, json, file.as_deref()).await,
            Self::Import { file } => import(client, json, file.as_deref()).await,
            Self::Rotate { on_disks, new_data_key } => print(
                json,
                &client.submit(PATH, &Order::Rotate { on_disks, new_data_key }).await?,
                Report::show,
            ),
        }
    }
}

/// The cluster is told that they are saved only once they are.
async fn export(client: &Client, json: bool, file: Option<&Path>) -> Result<()> {
    let secrets: Secrets = client.submit(PATH, &Order::Export).await?;
    let text = serde_json::to_string_pretty(&secrets)? + "\n";
    match file {
        Some(path) => save(path, &text).with_context(|| format!("cannot write {}", path.display()))?,
        None => std::io::stdout().write_all(text.as_bytes())?,
    }
    let report = client.submit(PATH, &Order::Saved { changes: secrets.changes }).await?;
    file.map_or(Ok(()), |_| print(json, &report, Report::show))
}

/// An older export may have the only copy of a key, so none is overwritten.
fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}

async fn import(client: &Client, json: bool, file: Option<&Path>) -> Result<()> {
    let text = match file {
        Some(path) => fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => std::io::read_to_string(std::io::stdin())?,
    };
    // The parser's own message might quote a key.
    let mut secrets: Secrets = serde_json::from_str(&text)
        .map_err(|error| anyhow!("line {} is not as `nodectl secrets export` writes it", error.line()))?;
    ensure!(
        secrets.format == FORMAT,
        "the export has format {}, and this build reads {FORMAT}",
        secrets.format
    );
    let named = std::mem::take(&mut secrets.named_keys);
    let mut report: Report = client.submit(PATH, &Order::Import(secrets.clone())).await?;
    for batch in named.chunks(KEYS_AT_ONCE) {
        let secrets = Secrets { named_keys: batch.to_vec(), ..secrets.clone() };
        report = client.submit(PATH, &Order::Import(secrets)).await?;
    }
    print(json, &report, |report| match report.master_key_on_disks {
        true => report.show(),
        false => {
            report.show() + "\nA node that restarts needs it in --master-key-file or ONEFOLD_MASTER_KEY."
        }
    })
}

impl KmsCommand {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let order = match self {
            Self::List => Order::List,
            Self::Create(Named { name, account }) => Order::Create { account, name },
            Self::Disable(Named { name, account }) => Order::Disable { account, name },
            Self::Enable(Named { name, account }) => Order::Enable { account, name },
            Self::Destroy(Named { name, account }) => Order::Destroy { account, name },
            Self::Unknown { action } => {
                let report: Report =
                    client.submit(PATH, &Order::MakeUnknown(action == Unknown::Create)).await?;
                let outcome = if report.makes_unknown_keys { "makes it" } else { "is refused" };
                return print(json, &report, |_| format!("A request that names an unknown key {outcome}"));
            }
        };
        print(json, &client.submit(PATH, &order).await?, NamedKeys::show)
    }
}
