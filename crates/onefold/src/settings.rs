//! The command line. Each flag may also come from `ONEFOLD_*` or, failing that, from a TOML file.

use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use onefold_node::Memory;
use onefold_objects::KeyPair;
use toml::{Spanned, Value};

/// A deduplicating, erasure-coded, S3-compatible object store for backups.
#[derive(Parser)]
#[command(name = "onefold", version)]
pub enum Command {
    /// Run a whole store on this machine
    Serve(Serve),
}

#[derive(Args)]
pub struct Serve {
    /// A folder to use as a disk, optionally capped as in /mnt/a=4TiB. Repeat it for each disk
    #[arg(long, env = "ONEFOLD_DISK", value_name = "DIR[=SIZE]", value_delimiter = ',', value_parser = disk, default_value = "onefold-data")]
    pub disk: Vec<DiskSetting>,
    /// How many disks may fail at once, as far as their number allows [default: 2, or what was last set]
    #[arg(long, env = "ONEFOLD_SURVIVE", value_name = "N", value_parser = clap::value_parser!(u32).range(0..=5))]
    pub survive: Option<u32>,
    /// Where to serve S3
    #[arg(long, env = "ONEFOLD_S3", value_name = "ADDR", value_parser = address, default_value = "127.0.0.1:9000")]
    pub s3: SocketAddr,
    /// Where to serve nodectl, metrics and health checks
    #[arg(long, env = "ONEFOLD_ADMIN", value_name = "ADDR", value_parser = address, default_value = "127.0.0.1:9001")]
    pub admin: SocketAddr,
    /// A domain under which BUCKET.DOMAIN names a bucket, as BUCKET.localhost always does
    #[arg(long, env = "ONEFOLD_DOMAIN", value_delimiter = ',')]
    pub domain: Vec<String>,
    /// The memory budget
    #[arg(long, env = "ONEFOLD_MEMORY", value_name = "SIZE", value_parser = memory, default_value = "1GiB")]
    pub memory: Memory,
    /// How long a client may make no progress
    #[arg(long, env = "ONEFOLD_CLIENT_TIMEOUT", value_name = "TIME", value_parser = time, default_value = "30s")]
    pub client_timeout: Duration,
    /// The most S3 connections at once [default: one for each MiB of memory]
    #[arg(long, env = "ONEFOLD_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: Option<u32>,
    /// This node's name [default: the host's]
    #[arg(long, env = "ONEFOLD_NAME")]
    pub name: Option<String>,
    /// error, warn, info or debug
    #[arg(long, env = "ONEFOLD_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: tracing::Level,
    /// A TOML file with any of these settings, as in memory = "4GiB"
    #[arg(long, env = "ONEFOLD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskSetting {
    pub path: PathBuf,
    pub cap: Option<u64>,
}

fn size(text: &str) -> Result<u64> {
    text.parse::<ByteSize>()
        .map(|size| size.0)
        .map_err(|_| anyhow!("{text:?} is not a size such as 512MiB or 4TB"))
}

fn disk(text: &str) -> Result<DiskSetting> {
    let (path, cap) = match text.rsplit_once('=').filter(|(_, cap)| !cap.contains('/')) {
        Some((path, cap)) => (path, Some(size(cap)?)),
        None => (text, None),
    };
    anyhow::ensure!(!path.is_empty(), "the folder is missing");
    Ok(DiskSetting { path: path.into(), cap })
}

fn memory(text: &str) -> Result<Memory> {
    let bytes = usize::try_from(size(text)?)?;
    anyhow::ensure!(bytes >= Memory::LEAST, "a node needs at least {}", ByteSize(Memory::LEAST as u64));
    Ok(Memory(bytes))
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

impl Command {
    /// Exits with clap's message if the command line is wrong.
    pub fn read(arguments: Vec<OsString>) -> Result<Self> {
        let mut command = Self::command();
        let matches = command.clone().get_matches_from(&arguments);
        if let Some((name, matches)) = matches.subcommand()
            && let Some(path) = matches.get_one::<PathBuf>("config")
        {
            for (id, values) in read_file(&command, name, path).with_context(|| path.display().to_string())? {
                command = command
                    .mut_subcommand(name, |command| command.mut_arg(id, |flag| flag.default_values(values)));
            }
        }
        Ok(Self::from_arg_matches(&command.get_matches_from(arguments))?)
    }
}

/// The file's settings as the flags' ids and values.
fn read_file(command: &clap::Command, subcommand: &str, path: &Path) -> Result<Vec<(String, Vec<String>)>> {
    let text = std::fs::read_to_string(path)?;
    let line_of = |offset: usize| 1 + text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count();
    let table: std::collections::BTreeMap<Spanned<String>, Value> =
        toml::from_str(&text).map_err(|error| {
            anyhow!("line {}: {}", line_of(error.span().map_or(0, |span| span.start)), error.message())
        })?;

    let mut settings = Vec::new();
    for (key, value) in table {
        let (line, id) = (line_of(key.span().start), key.get_ref().replace('-', "_"));
        let mut flags =
            command.find_subcommand(subcommand).into_iter().flat_map(clap::Command::get_arguments);
        let Some(flag) = flags.find(|flag| flag.get_id() == &id && id != "config") else {
            bail!("line {line}: `onefold {subcommand}` has no setting {:?}", key.get_ref());
        };
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let values = match value.as_array() {
            Some(values) if flag.get_value_delimiter().is_some() => values.iter().map(as_text).collect(),
            _ => vec![as_text(&value)],
        };
        for value in &values {
            let alone = clap::Command::new("").arg(flag.clone().env(None).action(clap::ArgAction::Set));
            if let Err(error) =
                alone.try_get_matches_from(["".into(), format!("--{}={value}", id.replace('_', "-"))])
            {
                let why =
                    std::error::Error::source(&error).map_or("it is not valid".into(), ToString::to_string);
                bail!("line {line}: {} cannot be {value:?}: {why}", key.get_ref());
            }
        }
        settings.push((id, values));
    }
    Ok(settings)
}

/// The root key has no flag, since any user can read a command line.
pub fn root_key() -> Result<Option<KeyPair>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &str, flags: &[&str]) -> Result<Serve> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("onefold.toml");
        std::fs::write(&path, file)?;
        let arguments =
            ["onefold", "serve", "--config"].into_iter().chain(path.to_str()).chain(flags.iter().copied());
        let Command::Serve(serve) = Command::read(arguments.map(Into::into).collect())?;
        Ok(serve)
    }

    #[test]
    fn a_file_gives_what_flags_do_not_however_it_was_saved() {
        let file = "disk = ['/a', '/b=4TiB']\nsurvive = 1\nclient-timeout = '2m'\nmemory = '2 GiB'\n";
        for file in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
            let serve = read(&file, &["--survive", "3"]).unwrap();
            assert_eq!(serve.disk[1], DiskSetting { path: "/b".into(), cap: Some(4 << 40) });
            assert_eq!(
                (serve.survive, serve.client_timeout.as_secs(), serve.memory.0),
                (Some(3), 120, 2 << 30)
            );
        }
    }

    #[test]
    fn a_mistake_in_a_file_is_named_with_its_line() {
        for (file, expected) in [
            ("survive = 1\nsurvival = 2", "line 2: `onefold serve` has no setting \"survival\""),
            ("\n\nmemory = 'lots'", "line 3: memory cannot be \"lots\": \"lots\" is not a size"),
            ("survive = 1\ns3 = ", "line 2: "),
        ] {
            let error = format!("{:#}", read(file, &[]).err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }
}
