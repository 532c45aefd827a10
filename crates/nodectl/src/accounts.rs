//! The commands about accounts, keys and buckets.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::Subcommand;

use crate::access::{self, Account, Accounts, Done, Instruction, Issued, Key, KeyPolicy, Keys};
use crate::client::Client;
use crate::commands::print;
use crate::{api, disks, show};

#[derive(Subcommand)]
pub enum AccountCommand {
    /// Make an account and its first key
    Create {
        name: String,
        /// The most logical bytes that its buckets may hold, such as 4TiB
        #[arg(long, value_name = "SIZE", value_parser = quota, default_value = "none")]
        quota: Quota,
    },
    /// Show each one with its usage and quota
    List,
    /// Change an account's quota
    Set {
        /// Its name or id
        account: String,
        /// A size such as 4TiB, or none
        #[arg(long, value_name = "SIZE", value_parser = quota)]
        quota: Quota,
    },
    /// Remove an account that has no buckets, and its keys
    Remove {
        /// Its name or id
        account: String,
    },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Give an account another key
    Create {
        /// Its name or id
        account: String,
        /// Limit the key: read-only, write-without-delete, or the path of a policy in JSON
        #[arg(long, value_parser = policy)]
        policy: Option<KeyPolicy>,
    },
    /// Show the keys of one account or of all, without their secrets
    List { account: Option<String> },
    /// Make a key with the same account and policy, and end this one after an overlap
    Rotate {
        access_key: String,
        /// How long both keys work
        #[arg(long, value_name = "TIME", value_parser = overlap, default_value = "1day")]
        overlap: Duration,
    },
    /// End a key now
    Revoke { access_key: String },
}

#[derive(Subcommand)]
pub enum BucketCommand {
    /// Show each one with its account, objects and bytes
    List,
    /// Change a bucket's quota
    Set {
        bucket: String,
        /// A size such as 4TiB, or none
        #[arg(long, value_name = "SIZE", value_parser = quota)]
        quota: Quota,
    },
}

#[derive(Clone, Copy)]
pub struct Quota(Option<u64>);

fn quota(text: &str) -> Result<Quota> {
    Ok(Quota(if text == "none" { None } else { Some(disks::size(text)?) }))
}

fn overlap(text: &str) -> Result<Duration> {
    let overlap = humantime::parse_duration(text)?;
    anyhow::ensure!(overlap <= Duration::from_hours(366 * 24), "an overlap is at most a year");
    Ok(overlap)
}

fn policy(text: &str) -> Result<KeyPolicy> {
    Ok(match text {
        "read-only" => KeyPolicy::ReadOnly,
        "write-without-delete" => KeyPolicy::WriteWithoutDelete,
        path => {
            let document = std::fs::read_to_string(path)
                .context("it is not read-only, write-without-delete or a file of text that can be read")?;
            // A longer one might not fit in a request, and so would not get the node's answer.
            anyhow::ensure!(document.len() <= 10 << 10, "a key's policy is at most 10 KiB");
            KeyPolicy::Document(document)
        }
    })
}

impl AccountCommand {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::Create { name, quota } => {
                issue(client, json, Instruction::CreateAccount { name, quota_bytes: quota.0 }).await
            }
            Self::List => {
                print(json, &client.submit(access::PATH, &Instruction::ListAccounts).await?, accounts)
            }
            Self::Set { account, quota } => {
                let instruction = Instruction::SetAccountQuota { account, quota_bytes: quota.0 };
                change(client, json, instruction, "The quota is set").await
            }
            Self::Remove { account } => {
                change(client, json, Instruction::RemoveAccount { account }, "The account is removed").await
            }
        }
    }
}

impl KeyCommand {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::Create { account, policy } => {
                issue(client, json, Instruction::CreateKey { account, policy }).await
            }
            Self::List { account } => {
                print(json, &client.submit(access::PATH, &Instruction::ListKeys { account }).await?, keys)
            }
            Self::Rotate { access_key, overlap } => {
                let overlap_millis = overlap.as_millis() as u64;
                issue(client, json, Instruction::RotateKey { access_key, overlap_millis }).await
            }
            Self::Revoke { access_key } => {
                change(client, json, Instruction::RevokeKey { access_key }, "The key is revoked").await
            }
        }
    }
}

impl BucketCommand {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::List => print(json, &client.get(api::BUCKETS).await?, buckets),
            Self::Set { bucket, quota } => {
                let instruction = Instruction::SetBucketQuota { bucket, quota_bytes: quota.0 };
                change(client, json, instruction, "The quota is set").await
            }
        }
    }
}

async fn change(client: &Client, json: bool, instruction: Instruction, done: &str) -> Result<()> {
    print(json, &client.submit(access::PATH, &instruction).await?, |_: &Done| done.into())
}

async fn issue(client: &Client, json: bool, instruction: Instruction) -> Result<()> {
    print(
        json,
        &client.submit(access::PATH, &instruction).await?,
        |Issued { id, name, access_key, secret_key }| {
            format!(
                "This is a new key of the account {name} ({id}). Save it: it is not shown again.\n\n  \
             export AWS_ACCESS_KEY_ID={access_key} AWS_SECRET_ACCESS_KEY={secret_key}\n"
            )
        },
    )
}

fn or_dash(value: Option<u64>, show: fn(u64) -> String) -> String {
    value.map_or("-".into(), show)
}

fn time(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).to_string()
}

fn accounts(Accounts { accounts }: &Accounts) -> String {
    let row = |Account { id, name, keys, buckets, logical_bytes, quota_bytes }: &Account| {
        let (size, quota) = (show::size(*logical_bytes), or_dash(*quota_bytes, show::size));
        vec![name.clone(), id.clone(), keys.to_string(), buckets.to_string(), size, quota]
    };
    show::listing(["ACCOUNT", "ID", "KEYS", "BUCKETS", "SIZE", "QUOTA"], accounts.iter().map(row))
}

fn keys(Keys { keys }: &Keys) -> String {
    let row = |key: &Key| {
        let policy = match key.policy {
            None if key.root => "root key",
            None => "-",
            Some(KeyPolicy::ReadOnly) => "read-only",
            Some(KeyPolicy::WriteWithoutDelete) => "write-without-delete",
            Some(KeyPolicy::Document(_)) => "document",
        };
        let (created, expires) = (time(key.created), or_dash(key.expires, time));
        vec![key.account.clone(), key.access_key.clone(), policy.into(), created, expires]
    };
    show::listing(["ACCOUNT", "ACCESS KEY", "POLICY", "CREATED", "EXPIRES"], keys.iter().map(row))
}

fn buckets(api::Buckets { buckets }: &api::Buckets) -> String {
    let row = |bucket: &api::Bucket| {
        let (size, quota) = (show::size(bucket.logical_bytes), or_dash(bucket.quota_bytes, show::size));
        vec![bucket.name.clone(), bucket.account.clone(), bucket.objects.to_string(), size, quota]
    };
    show::listing(["BUCKET", "ACCOUNT", "OBJECTS", "SIZE", "QUOTA"], buckets.iter().map(row))
}
