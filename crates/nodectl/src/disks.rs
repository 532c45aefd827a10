//! A disk as an operator names it, to `onefold` and to `nodectl`.

use std::str::FromStr;

use anyhow::{Error, Result, anyhow, ensure};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

pub fn size(text: &str) -> Result<u64> {
    text.parse::<ByteSize>()
        .map(|size| size.0)
        .map_err(|_| anyhow!("{text:?} is not a size such as 512MiB or 4TB"))
}

/// `DIR[=SIZE]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskSetting {
    pub path: String,
    pub cap: Option<u64>,
}

impl FromStr for DiskSetting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, cap) = match text.rsplit_once('=').filter(|(_, cap)| !cap.contains('/')) {
            Some((path, cap)) => (path, Some(size(cap)?)),
            None => (text, None),
        };
        ensure!(!path.is_empty(), "the folder is missing");
        ensure!(cap != Some(0), "the size must be more than zero");
        Ok(Self { path: path.into(), cap })
    }
}
