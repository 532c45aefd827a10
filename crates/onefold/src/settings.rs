//! The command line. Each flag may also come from `ONEFOLD_*` or, failing that, from a TOML file.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::builder::RangedI64ValueParser;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use onefold_derrick::MOST_SURVIVED;
use onefold_node::{Memory, Survive};
use onefold_nodectl::disks::{DiskSetting, size};
use onefold_objects::{KeyPair, Timestamp};
use onefold_rpc::SHORTEST_SECRET;
use onefold_s3::TlsFiles;

const DEFAULT_RPC: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9002);

/// A deduplicating, erasure-coded, S3-compatible object store for backups.
#[derive(Parser)]
#[command(name = "onefold", version, after_help = "Nodes of a cluster share ONEFOLD_CLUSTER_SECRET.")]
enum Command {
    /// Store data and serve S3: a whole store, or one machine of a cluster
    Serve {
        /// A folder to use as a disk, optionally capped as in /mnt/a=4TiB. Repeat it for each disk
        #[arg(
            long,
            env = "ONEFOLD_DISK",
            value_name = "DIR[=SIZE]",
            value_delimiter = ',',
            default_value = "onefold-data"
        )]
        disk: Vec<DiskSetting>,
        /// How many disks or nodes may fail at once, as far as their number allows. It counts at the founding, and when it differs from the last start's [default: 2]
        #[arg(long, env = "ONEFOLD_SURVIVE", value_name = "N", value_parser = survive())]
        survive: Option<u32>,
        /// Found a cluster if the nodes in --join know of none. Without --join this goes without saying
        #[arg(long, env = "ONEFOLD_INIT")]
        init: bool,
        #[command(flatten)]
        access: AccessFlags,
        #[command(flatten)]
        node: NodeFlags,
    },
    /// Store a cluster's data
    StorageNode {
        /// A folder to use as a disk, optionally capped as in /mnt/a=4TiB. Repeat it for each disk
        #[arg(long, env = "ONEFOLD_DISK", value_name = "DIR[=SIZE]", value_delimiter = ',')]
        disk: Vec<DiskSetting>,
        /// Found a cluster, unless this node is in one or a node in --join knows of one
        #[arg(long, env = "ONEFOLD_INIT")]
        init: bool,
        /// How many disks or nodes of the cluster that --init founds may fail at once [default: 2]
        #[arg(long, env = "ONEFOLD_SURVIVE", value_name = "N", value_parser = survive())]
        survive: Option<u32>,
        #[command(flatten)]
        node: NodeFlags,
    },
    /// Serve S3 from a cluster, keeping nothing on disk
    AccessNode {
        #[command(flatten)]
        access: AccessFlags,
        #[command(flatten)]
        node: NodeFlags,
    },
    /// Let a stopped node go on without the voters, or its own disks, that are gone for good
    Recover {
        /// The node's disks that survive
        #[arg(long, env = "ONEFOLD_DISK", value_name = "DIR", value_delimiter = ',', num_args = 1..)]
        disk: Vec<DiskSetting>,
        /// The node's TOML file, to take the disks from
        #[arg(long, env = "ONEFOLD_CONFIG", value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct AccessFlags {
    /// Where to serve S3
    #[arg(long, env = "ONEFOLD_S3", value_name = "ADDR", value_parser = address, default_value = "127.0.0.1:9000")]
    pub s3: SocketAddr,
    /// A domain under which BUCKET.DOMAIN names a bucket, as BUCKET.localhost always does
    #[arg(long, env = "ONEFOLD_DOMAIN", value_delimiter = ',')]
    pub domain: Vec<String>,
    /// A file of master keys, newest first, kept off the disks. ONEFOLD_MASTER_KEY may hold them instead [default: the cluster holds one]
    #[arg(long, env = "ONEFOLD_MASTER_KEY_FILE", value_name = "FILE")]
    pub master_key_file: Option<PathBuf>,
    /// The address of a proxy that takes only TLS from its clients, whose requests then count as secure
    #[arg(long, env = "ONEFOLD_TLS_PROXY", value_name = "IP", value_delimiter = ',')]
    pub tls_proxy: Vec<IpAddr>,
    /// The most S3 connections at once [default: one for each MiB of memory]
    #[arg(long, env = "ONEFOLD_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: Option<u32>,
    /// Today's date, to vouch for the clocks after long downtime, so that locks and lifecycle rules go by them again
    #[arg(long, env = "ONEFOLD_CONFIRM_DATE", value_name = "YYYY-MM-DD", value_parser = date)]
    pub confirm_date: Option<Timestamp>,
}

#[derive(Args)]
pub struct NodeFlags {
    /// The RPC port of a node of the cluster. Repeat it, or list several with commas
    #[arg(long, env = "ONEFOLD_JOIN", value_name = "ADDR", value_delimiter = ',', value_parser = remote)]
    pub join: Vec<String>,
    /// Where to serve other nodes [default: 127.0.0.1:9002]
    #[arg(long, env = "ONEFOLD_RPC", value_name = "ADDR", value_parser = address)]
    rpc: Option<SocketAddr>,
    /// Where other nodes reach the RPC port [default: its own address]
    #[arg(long, env = "ONEFOLD_ADVERTISE", value_name = "ADDR", value_parser = remote)]
    pub advertise: Option<String>,
    /// Where to serve nodectl, metrics and health checks
    #[arg(long, env = "ONEFOLD_ADMIN", value_name = "ADDR", value_parser = address, default_value = "127.0.0.1:9001")]
    pub admin: SocketAddr,
    /// A PEM certificate chain, with which the S3 and admin ports serve TLS. It is read again when it changes
    #[arg(long, env = "ONEFOLD_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, env = "ONEFOLD_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// This node's name [default: the host's, and the RPC port's number]
    #[arg(long, env = "ONEFOLD_NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// The rack that this node's disks are in
    #[arg(long, env = "ONEFOLD_RACK", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub rack: Option<String>,
    /// The memory budget
    #[arg(long, env = "ONEFOLD_MEMORY", value_name = "SIZE", value_parser = memory, default_value = "1GiB")]
    pub memory: Memory,
    /// How long a client may make no progress
    #[arg(long, env = "ONEFOLD_CLIENT_TIMEOUT", value_name = "TIME", value_parser = time, default_value = "30s")]
    pub client_timeout: Duration,
    /// How often to collect garbage while the disks have room. The leading storage node's setting counts
    #[arg(long, env = "ONEFOLD_GC_INTERVAL", value_name = "TIME", value_parser = time, default_value = "1h")]
    pub gc_interval: Duration,
    /// How often to read every fragment and repair what has rotted. The leading storage node's setting counts
    #[arg(long, env = "ONEFOLD_SCRUB_INTERVAL", value_name = "TIME", value_parser = time, default_value = "7d")]
    pub scrub_interval: Duration,
    /// How long a disk may be down, as in a reboot, before its data is rebuilt on others. The leading storage node's setting counts
    #[arg(long, env = "ONEFOLD_REPAIR_GRACE", value_name = "TIME", value_parser = humantime::parse_duration, default_value = "10m")]
    pub repair_grace: Duration,
    /// error, warn, info or debug
    #[arg(long, env = "ONEFOLD_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: tracing::Level,
    /// A TOML file with any of these settings, as in memory = "4GiB"
    #[arg(long, env = "ONEFOLD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub enum Task {
    Serve(Box<Settings>),
    Recover(Vec<DiskSetting>),
}

/// What any of the commands that run a node comes to.
pub struct Settings {
    pub disks: Vec<DiskSetting>,
    pub access: Option<AccessFlags>,
    pub init: bool,
    pub survive: Survive,
    pub node: NodeFlags,
}

fn memory(text: &str) -> Result<Memory> {
    let bytes = usize::try_from(size(text)?)?;
    ensure!(bytes >= Memory::LEAST, "a node needs at least {}", ByteSize(Memory::LEAST as u64));
    Ok(Memory(bytes))
}

fn date(text: &str) -> Result<Timestamp> {
    Ok(humantime::parse_rfc3339(&format!("{text}T00:00:00Z"))
        .ok()
        .context("it must be as in 2030-12-31")?
        .into())
}

fn time(text: &str) -> Result<Duration> {
    Some(humantime::parse_duration(text)?).filter(|time| !time.is_zero()).context("it must be more than zero")
}

fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .context("it is not a host and port such as 0.0.0.0:9000")
}

/// Its name is looked up when it is called, since it may not exist yet.
fn remote(text: &str) -> Result<String> {
    let has_port = |(host, port): (&str, &str)| !host.is_empty() && port.parse::<NonZeroU16>().is_ok();
    ensure!(
        text.rsplit_once(':').is_some_and(has_port) && !text.contains('/'),
        "it is not a host and port such as node1:9002"
    );
    Ok(text.into())
}

fn survive() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(0..=i64::from(MOST_SURVIVED))
}

impl Task {
    /// Exits with clap's message if the command line is wrong.
    pub fn read(arguments: Vec<OsString>) -> Result<Self> {
        let settings = match Command::read(arguments)? {
            Command::Recover { disk, .. } => {
                ensure!(!disk.is_empty(), "name the node's disks that survive with --disk DIR");
                return Ok(Self::Recover(disk));
            }
            Command::Serve { disk, survive, init, access, node } => Settings {
                disks: disk,
                access: Some(access),
                init: init || node.join.is_empty(),
                survive: survive.map_or(Survive::default(), Survive::WhenChanged),
                node,
            },
            Command::StorageNode { disk, init, survive, node } => {
                ensure!(!disk.is_empty(), "a storage node needs --disk DIR");
                ensure!(init || survive.is_none(), "--survive is for the node that is given --init");
                let survive = survive.map_or(Survive::default(), Survive::WhenChanged);
                Settings { disks: disk, access: None, init, survive, node }
            }
            Command::AccessNode { access, node } => {
                ensure!(!node.join.is_empty(), "an access node needs --join ADDR");
                Settings {
                    disks: Vec::new(),
                    access: Some(access),
                    init: false,
                    survive: Survive::default(),
                    node,
                }
            }
        };
        Ok(Self::Serve(Box::new(settings)))
    }
}

impl Settings {
    pub fn tls(&self) -> Result<Option<TlsFiles>> {
        match (self.node.tls_cert.clone(), self.node.tls_key.clone()) {
            (None, None) => Ok(None),
            (Some(chain), Some(key)) => Ok(Some(TlsFiles { chain, key })),
            _ => bail!("give both --tls-cert and --tls-key, or neither"),
        }
    }

    /// Where to serve other nodes, and their secret. None for a machine that serves alone.
    pub fn rpc(&self) -> Result<Option<(SocketAddr, String)>> {
        let NodeFlags { join, rpc, advertise, .. } = &self.node;
        let Some(secret) = variable("ONEFOLD_CLUSTER_SECRET") else {
            let is_whole = self.access.is_some() && !self.disks.is_empty();
            ensure!(
                is_whole && join.is_empty() && rpc.is_none() && advertise.is_none(),
                "set ONEFOLD_CLUSTER_SECRET to the same {SHORTEST_SECRET} or more characters on every node"
            );
            return Ok(None);
        };
        ensure!(
            secret.chars().count() >= SHORTEST_SECRET,
            "ONEFOLD_CLUSTER_SECRET must be at least {SHORTEST_SECRET} characters"
        );
        let rpc = rpc.unwrap_or(DEFAULT_RPC);
        ensure!(
            !rpc.ip().is_unspecified() || advertise.is_some(),
            "other nodes cannot reach this one at {rpc}: give --advertise HOST:PORT"
        );
        Ok(Some((rpc, secret)))
    }
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Command {
    fn read(arguments: Vec<OsString>) -> Result<Self> {
        let mut command = Self::command();
        let matches = command.clone().get_matches_from(&arguments);
        if let Some((name, matches)) = matches.subcommand()
            && let Some(path) = matches.get_one::<PathBuf>("config")
        {
            // A recovery is given the file that the node runs with.
            let recovers = name == "recover";
            let file = crate::config_file::read(&command, if recovers { "serve" } else { name }, path);
            let file = file.with_context(|| path.display().to_string())?;
            for (id, values) in file.into_iter().filter(|(id, _)| !recovers || id == "disk") {
                command = command
                    .mut_subcommand(name, |command| command.mut_arg(id, |flag| flag.default_values(values)));
            }
        }
        Ok(Self::from_arg_matches(&command.get_matches_from(arguments))?)
    }
}

/// The root key has no flag, since any user can read a command line.
pub fn root_key() -> Result<Option<KeyPair>> {
    let is_plain = |c: char| c.is_ascii_graphic() && !"/,=".contains(c);
    match (variable("ONEFOLD_ACCESS_KEY"), variable("ONEFOLD_SECRET_KEY")) {
        (None, None) => Ok(None),
        (Some(access_key), _) if !access_key.chars().all(is_plain) => {
            bail!("ONEFOLD_ACCESS_KEY must be ASCII without spaces, slashes, commas or equals signs")
        }
        (_, Some(secret_key)) if secret_key.len() < 8 => {
            bail!("ONEFOLD_SECRET_KEY must be at least 8 characters")
        }
        (Some(access_key), Some(secret_key)) => Ok(Some(KeyPair { access_key, secret_key })),
        _ => bail!("set both ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY, or neither"),
    }
}
