//! Settings from a TOML file, checked as the flags of the same names would be.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use toml::{Spanned, Value};

/// The file's settings as the flags' ids and values.
pub fn read(command: &clap::Command, subcommand: &str, path: &Path) -> Result<Vec<(String, Vec<String>)>> {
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

#[cfg(test)]
mod tests {
    use onefold_node::Survive;
    use onefold_nodectl::disks::DiskSetting;

    use super::*;
    use crate::settings::{Settings, Task};

    fn read(file: &str, flags: &[&str]) -> Result<Settings> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("onefold.toml");
        std::fs::write(&path, file)?;
        let arguments =
            ["onefold", "serve", "--config"].into_iter().chain(path.to_str()).chain(flags.iter().copied());
        let Task::Serve(settings) = Task::read(arguments.map(Into::into).collect())? else { unreachable!() };
        Ok(*settings)
    }

    #[test]
    fn a_file_gives_what_flags_do_not_however_it_was_saved() {
        let file = "disk = ['/a', '/b=4TiB']\nsurvive = 1\ninit = true\njoin = ['a:1']\nclient-timeout = '2m'\nmemory = '2 GiB'\nrack = 'r'\nrepair-grace = '1m'\n";
        for file in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
            let serve = read(&file, &["--survive", "3"]).unwrap();
            assert!(serve.init && serve.node.join == ["a:1"]);
            assert_eq!((serve.node.rack.as_deref(), serve.node.repair_grace.as_secs()), (Some("r"), 60));
            assert_eq!(serve.disks[1], DiskSetting { path: "/b".into(), cap: Some(4 << 40) });
            assert_eq!(
                (serve.survive, serve.node.client_timeout.as_secs(), serve.node.memory.0),
                (Survive::WhenChanged(3), 120, 2 << 30)
            );
        }
    }

    #[test]
    fn a_mistake_in_a_file_is_named_with_its_line() {
        for (file, expected) in [
            ("survive = 1\nsurvival = 2", "line 2: `onefold serve` has no setting \"survival\""),
            ("\n\nmemory = 'lots'", "line 3: memory cannot be \"lots\": \"lots\" is not a size"),
            ("survive = 7", "line 1: survive cannot be \"7\": 7 is not in 0..=6"),
            ("survive = 1\ns3 = ", "line 2: "),
        ] {
            let error = format!("{:#}", read(file, &[]).err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }
}
