//! The admin API's instructions about accounts, keys and quotas. A secret is made here, and leaves in one reply.

use std::time::Duration;

use anyhow::{Context, Result};
use onefold_env::Env;
use onefold_node::Node;
use onefold_nodectl::access::{self as api, KeyPolicy};
use onefold_objects::{AccountView, BucketUsage, Instruction, KeyPair, KeyView, Limit};
use onefold_policy::{Holder, Policy};
use serde_json::{Value, json};

/// The inner error is a refusal.
pub async fn carry_out(node: &Node, env: &Env, asked: api::Instruction) -> Result<Result<Value>> {
    let key = KeyPair::generate(&env.random);
    let instruction = match translate(&asked, key.clone()) {
        Ok(instruction) => instruction,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let accounts = match node.collector.instruct(instruction).await? {
        Ok(accounts) => accounts,
        Err(refusal) => return Ok(Err(refusal.into())),
    };
    Ok(Ok(match asked {
        api::Instruction::ListAccounts => {
            let buckets = node.collector.buckets().await?;
            json!(api::Accounts { accounts: accounts.into_iter().map(|it| describe(it, &buckets)).collect() })
        }
        api::Instruction::ListKeys { .. } => {
            json!(api::Keys { keys: accounts.into_iter().flat_map(keys).collect() })
        }
        api::Instruction::CreateAccount { .. }
        | api::Instruction::CreateKey { .. }
        | api::Instruction::RotateKey { .. } => {
            let AccountView { id, name, .. } =
                accounts.into_iter().next().context("no account has the key")?;
            let KeyPair { access_key, secret_key } = key;
            tracing::info!(account = name, access_key, "issued a key");
            json!(api::Issued { id: id.to_string(), name, access_key, secret_key })
        }
        _ => {
            tracing::info!(instruction = %json!(asked), "carried out an instruction");
            json!(api::Done {})
        }
    }))
}

/// `key` is for an instruction that makes one.
fn translate(instruction: &api::Instruction, key: KeyPair) -> Result<Instruction> {
    Ok(match instruction {
        api::Instruction::ListAccounts => Instruction::List { account: None },
        api::Instruction::ListKeys { account } => Instruction::List { account: account.clone() },
        api::Instruction::CreateAccount { name, quota_bytes } => {
            Instruction::CreateAccount { name: name.clone(), key, quota: *quota_bytes }
        }
        api::Instruction::CreateKey { account, policy } => Instruction::CreateKey {
            account: account.clone(),
            key,
            limit: policy.as_ref().map(limit).transpose()?,
        },
        api::Instruction::RotateKey { access_key, overlap_millis } => {
            let overlap = Duration::from_millis(*overlap_millis);
            Instruction::RotateKey { access_key: access_key.clone(), successor: key, overlap }
        }
        api::Instruction::RemoveAccount { account } => {
            Instruction::RemoveAccount { account: account.clone() }
        }
        api::Instruction::RevokeKey { access_key } => {
            Instruction::RevokeKey { access_key: access_key.clone() }
        }
        api::Instruction::SetAccountQuota { account, quota_bytes } => {
            Instruction::SetAccountQuota { account: account.clone(), quota: *quota_bytes }
        }
        api::Instruction::SetBucketQuota { bucket, quota_bytes } => {
            Instruction::SetBucketQuota { bucket: bucket.clone(), quota: *quota_bytes }
        }
    })
}

fn limit(policy: &KeyPolicy) -> Result<Limit> {
    Ok(match policy {
        KeyPolicy::ReadOnly => Limit::ReadOnly,
        KeyPolicy::WriteWithoutDelete => Limit::WriteWithoutDelete,
        KeyPolicy::Document(text) => match Policy::parse(text, Holder::Key) {
            Ok(policy) => Limit::Document(policy),
            Err(why) => anyhow::bail!("the policy is refused: {why}"),
        },
    })
}

fn describe(AccountView { id, name, quota, keys }: AccountView, buckets: &[BucketUsage]) -> api::Account {
    let own = || buckets.iter().filter(|bucket| bucket.account == name);
    let (buckets, logical_bytes) = (own().count() as u64, own().map(|bucket| bucket.logical_bytes).sum());
    let keys = keys.len() as u64;
    api::Account { id: id.to_string(), name, keys, buckets, logical_bytes, quota_bytes: quota }
}

fn keys(AccountView { name, keys, .. }: AccountView) -> impl Iterator<Item = api::Key> {
    keys.into_iter().map(move |KeyView { access_key, is_root, limit, created, expires }| api::Key {
        access_key,
        account: name.clone(),
        root: is_root,
        policy: limit.map(|limit| match limit {
            Limit::ReadOnly => KeyPolicy::ReadOnly,
            Limit::WriteWithoutDelete => KeyPolicy::WriteWithoutDelete,
            Limit::Document(policy) => KeyPolicy::Document(policy.text().into()),
        }),
        created: created.0 / 1000,
        expires: expires.map(|time| time.0 / 1000),
    })
}
