//! The admin API's documents about accounts, keys and quotas. Times are in seconds since 1970.

use serde::{Deserialize, Serialize};

/// POST, with an [`Instruction`] as the query.
pub const PATH: &str = "/api/v1/accounts";

/// An account is given by its name or its id.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// Gives [`Accounts`].
    ListAccounts,
    /// Gives [`Keys`].
    ListKeys {
        account: Option<String>,
    },
    /// These three give an [`Issued`].
    CreateAccount {
        name: String,
        quota_bytes: Option<u64>,
    },
    CreateKey {
        account: String,
        policy: Option<KeyPolicy>,
    },
    RotateKey {
        access_key: String,
        overlap_millis: u64,
    },
    /// The rest give [`Done`].
    RemoveAccount {
        account: String,
    },
    RevokeKey {
        access_key: String,
    },
    SetAccountQuota {
        account: String,
        quota_bytes: Option<u64>,
    },
    SetBucketQuota {
        bucket: String,
        quota_bytes: Option<u64>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyPolicy {
    ReadOnly,
    WriteWithoutDelete,
    Document(String),
}

#[derive(Serialize, Deserialize)]
pub struct Done {}

/// A new key. Nothing else ever shows its secret.
#[derive(Serialize, Deserialize)]
pub struct Issued {
    /// These two are the account's.
    pub id: String,
    pub name: String,
    pub access_key: String,
    pub secret_key: String,
}

#[derive(Serialize, Deserialize)]
pub struct Accounts {
    pub accounts: Vec<Account>,
}

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub keys: u64,
    pub buckets: u64,
    pub logical_bytes: u64,
    pub quota_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Keys {
    pub keys: Vec<Key>,
}

#[derive(Serialize, Deserialize)]
pub struct Key {
    pub access_key: String,
    pub account: String,
    /// Whether it is the key that the admin API takes.
    pub root: bool,
    pub policy: Option<KeyPolicy>,
    pub created: u64,
    /// When a rotation's overlap ends.
    pub expires: Option<u64>,
}
