//! The master keys that an access node is given from off the disks. No message quotes one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use onefold_objects::{Error, MasterKeys, Objects, Secret};

use crate::root_key::RETRY;
use crate::settings::{Settings, variable};

const VARIABLE: &str = "ONEFOLD_MASTER_KEY";

pub fn from_hex(text: &str) -> Option<Secret> {
    hex_simd::decode_to_vec(text).ok()?.try_into().ok().map(Secret)
}

fn parse(text: &str) -> Result<Vec<Secret>> {
    let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('#').next());
    let words = lines.flat_map(|line| line.split([',', ' ', '\t'])).filter(|word| !word.is_empty());
    let keys: Option<Vec<_>> = words.map(from_hex).collect();
    keys.filter(|keys| !keys.is_empty())
        .context("a master key is 64 hexadecimal digits, as from `openssl rand -hex 32`")
}

fn read(file: &Path) -> Result<Vec<Secret>> {
    let keys = std::fs::read_to_string(file).map_err(Into::into).and_then(|text| parse(&text));
    keys.with_context(|| format!("cannot use {} (--master-key-file)", file.display()))
}

/// A file is read now, and again whenever a key is looked for.
pub fn given(settings: &Settings) -> Result<Option<MasterKeys>> {
    let Some(access) = &settings.access else { return Ok(None) };
    let file: PathBuf = match (access.master_key_file.clone(), variable(VARIABLE)) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => bail!("give --master-key-file or {VARIABLE}, not both"),
        (None, Some(text)) => {
            let keys = parse(&text).context(VARIABLE)?;
            return Ok(Some(Arc::new(move || keys.clone())));
        }
        (Some(file), None) => file,
    };
    read(&file)?;
    let real = file.canonicalize()?;
    let holds = |disk: &str| Path::new(disk).canonicalize().is_ok_and(|disk| real.starts_with(disk));
    ensure!(
        !settings.disks.iter().any(|disk| holds(&disk.path)),
        "--master-key-file must not be on a --disk"
    );
    Ok(Some(Arc::new(move || {
        read(&file).inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or_default()
    })))
}

/// Plain objects are served whatever this finds. It waits for as long as the metadata cannot be read.
pub async fn check(objects: &Objects) {
    loop {
        match objects.check_master_key().await {
            Err(Error::Store(_)) => tokio::time::sleep(RETRY).await,
            Err(Error::Refused(why)) => return tracing::error!(%why, "encrypted objects cannot be served"),
            Ok(true) => {
                return tracing::warn!("the master key is still on the disks: run `nodectl secrets rotate`");
            }
            Ok(false) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_in_order_and_a_bad_one_is_not_quoted() {
        let (a, b) = ("aa".repeat(32), "BB".repeat(32));
        for text in [format!("{a},{b}"), format!("\u{feff}# new\r\n{a} # since May\r\n\r\n {b}\n")] {
            assert_eq!(parse(&text).unwrap(), [Secret([0xaa; 32]), Secret([0xbb; 32])]);
        }
        for text in ["", "# none", &a[2..], &format!("{a}\n{b}x")] {
            assert!(!format!("{:#}", parse(text).unwrap_err()).contains("aaaa"));
        }
    }
}
