//! The admin API's documents about encryption's keys.

use serde::{Deserialize, Serialize};

use crate::show;

/// POST, with an [`Order`] as the query.
pub const PATH: &str = "/api/v1/keys";
/// Of a [`Secrets`] document.
pub const FORMAT: u32 = 1;

/// Those that name a key, and `List`, give [`NamedKeys`]. `Export` gives [`Secrets`], and the rest a [`Report`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Rotate { on_disks: bool, new_data_key: bool },
    Export,
    Saved { changes: u64 },
    Import(Secrets),
    MakeUnknown(bool),
    List,
    Create { account: String, name: String },
    Enable { account: String, name: String },
    Disable { account: String, name: String },
    Destroy { account: String, name: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// Absent until the first key is needed.
    pub master_key_id: Option<String>,
    pub master_key_on_disks: bool,
    pub data_keys: usize,
    /// An export has every key.
    pub saved: bool,
    pub makes_unknown_keys: bool,
    /// The access nodes that are up and lack the master key, or do not answer.
    pub nodes_lacking_master_key: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct NamedKeys {
    pub keys: Vec<NamedKey>,
}

#[derive(Serialize, Deserialize)]
pub struct NamedKey {
    pub account: String,
    pub name: String,
    pub state: State,
    /// Seconds since 1970.
    pub created: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Enabled,
    Disabled,
    Destroyed,
}

/// What `secrets export` writes. Keys are in hexadecimal.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    pub format: u32,
    pub cluster: String,
    pub changes: u64,
    pub master_key: String,
    pub master_key_on_disks: bool,
    pub makes_unknown_keys: bool,
    pub data_keys: Vec<String>,
    pub named_keys: Vec<SavedKey>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedKey {
    pub account_id: u64,
    pub name: String,
    pub state: State,
    /// Milliseconds since 1970.
    pub created: u64,
    pub material: Vec<String>,
}

impl Report {
    pub fn show(&self) -> String {
        let place = if self.master_key_on_disks { "on" } else { "off" };
        let lacking = self.nodes_lacking_master_key.join(", ");
        let notes = [
            self.master_key_id.as_ref().map(|id| format!("master key {id} is {place} the disks")),
            (!lacking.is_empty()).then(|| format!("it is MISSING on {lacking}")),
            Some(if self.saved { "saved" } else { "not saved: run `nodectl secrets export FILE`" }.into()),
        ];
        notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

impl NamedKeys {
    pub fn show(&self) -> String {
        let row = |key: &NamedKey| {
            let state = match key.state {
                State::Enabled => "enabled",
                State::Disabled => "disabled",
                State::Destroyed => "destroyed",
            };
            let created = std::time::UNIX_EPOCH + std::time::Duration::from_secs(key.created);
            vec![
                key.account.clone(),
                key.name.clone(),
                state.into(),
                humantime::format_rfc3339(created).to_string(),
            ]
        };
        show::listing(["ACCOUNT", "KEY", "STATE", "CREATED"], self.keys.iter().map(row))
    }
}
