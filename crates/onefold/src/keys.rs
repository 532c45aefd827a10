//! The admin API's orders about encryption's keys.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use onefold_control::Control;
use onefold_node::Node;
use onefold_nodectl::keys::{self as api, Order, SavedKey, Secrets};
use onefold_objects::{
    AccountId, Backup, KeyAnswer, KeyOrder, KeyReport, KeyState, NamedKey, NamedKeyInfo, Rotation, Secret,
    Timestamp,
};
use serde_json::{Value, json};

use crate::master_key::from_hex;

const REPORT_PATIENCE: Duration = Duration::from_secs(4);

/// The inner error is a refusal.
pub async fn obey(node: &Node, order: Order) -> Result<Result<Value>> {
    let cluster = node.control.state().cluster.to_string();
    let logged = match order {
        Order::List | Order::Saved { .. } => None,
        Order::Import(_) => Some(json!("import")),
        ref holds_no_secret => Some(json!(holds_no_secret)),
    };
    let order = match order {
        Order::Rotate { on_disks, new_data_key } => KeyOrder::Rotate(Rotation { on_disks, new_data_key }),
        Order::Export => KeyOrder::Export,
        Order::Saved { changes } => KeyOrder::Saved(changes),
        Order::Import(secrets) => match backup(secrets, &cluster) {
            Ok(backup) => KeyOrder::Import(backup),
            Err(refusal) => return Ok(Err(refusal)),
        },
        Order::MakeUnknown(makes) => KeyOrder::MakeUnknown(makes),
        Order::List => KeyOrder::List,
        Order::Create { account, name } => KeyOrder::Create(account, name),
        Order::Enable { account, name } => KeyOrder::Enable(account, name),
        Order::Disable { account, name } => KeyOrder::Disable(account, name),
        Order::Destroy { account, name } => KeyOrder::Destroy(account, name),
    };
    let answer = node.order_keys(order).await?;
    if let (Ok(_), Some(order)) = (&answer, logged) {
        tracing::info!(%order, "obeyed an order about keys");
    }
    Ok(answer.map_err(|refusal| anyhow!(refusal)).map(|answer| match answer {
        KeyAnswer::Report(it) => json!(describe(it)),
        KeyAnswer::Backup(backup) => json!(secrets(backup, cluster)),
        KeyAnswer::Keys(keys) => json!(api::NamedKeys { keys: keys.into_iter().map(named).collect() }),
    }))
}

pub async fn report(node: &Node) -> Option<api::Report> {
    match tokio::time::timeout(REPORT_PATIENCE, node.order_keys(KeyOrder::Report)).await {
        Ok(Ok(Ok(KeyAnswer::Report(report)))) => Some(describe(report)),
        _ => None,
    }
}

fn describe(report: KeyReport) -> api::Report {
    api::Report {
        master_key_id: report.master_id.map(|id| format!("{id:016x}")),
        master_key_on_disks: report.on_disks,
        data_keys: report.data_keys,
        saved: report.saved,
        makes_unknown_keys: report.makes_unknown,
        nodes_lacking_master_key: report.lacking,
    }
}

fn state(state: KeyState) -> api::State {
    match state {
        KeyState::Enabled => api::State::Enabled,
        KeyState::Disabled(_) => api::State::Disabled,
        KeyState::Destroyed => api::State::Destroyed,
    }
}

fn named(key: NamedKeyInfo) -> api::NamedKey {
    api::NamedKey {
        account: key.account,
        name: key.name,
        state: state(key.state),
        created: key.created.0 / 1000,
    }
}

fn secrets(backup: Backup, cluster: String) -> Secrets {
    let hex = |key: &Secret| hex_simd::encode_to_string(key.0, hex_simd::AsciiCase::Lower);
    let saved = |key: NamedKey| SavedKey {
        account_id: key.account.0,
        name: key.name,
        state: state(key.state),
        created: key.created.0,
        material: key.material.iter().map(hex).collect(),
    };
    Secrets {
        format: api::FORMAT,
        cluster,
        changes: backup.changes,
        master_key: hex(&backup.master),
        master_key_on_disks: backup.on_disks,
        makes_unknown_keys: backup.makes_unknown,
        data_keys: backup.data_keys.iter().map(hex).collect(),
        named_keys: backup.named.into_iter().map(saved).collect(),
    }
}

fn backup(secrets: Secrets, cluster: &str) -> Result<Backup> {
    ensure!(
        secrets.cluster == cluster,
        "the export is of cluster {:?}, and this is {cluster}",
        secrets.cluster
    );
    let key = |hex: &String| from_hex(hex).context("a key in the export is not 64 hexadecimal digits");
    let named = |saved: SavedKey| {
        let state = match saved.state {
            api::State::Enabled => KeyState::Enabled,
            api::State::Disabled => KeyState::Disabled(0),
            api::State::Destroyed => KeyState::Destroyed,
        };
        let material = saved.material.iter().map(key).collect::<Result<_>>()?;
        let (account, created) = (AccountId(saved.account_id), Timestamp(saved.created));
        Ok(NamedKey { account, name: saved.name, created, state, material })
    };
    Ok(Backup {
        changes: secrets.changes,
        master: key(&secrets.master_key)?,
        on_disks: secrets.master_key_on_disks,
        makes_unknown: secrets.makes_unknown_keys,
        data_keys: secrets.data_keys.iter().map(key).collect::<Result<_>>()?,
        named: secrets.named_keys.into_iter().map(named).collect::<Result<_>>()?,
    })
}
