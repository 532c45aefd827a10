//! What an operator may ask about keys, as a value, so that any node can pass it to an access node.

use serde::{Deserialize, Serialize};

use super::named::describe;
use super::{Backup, Canvass, NamedKeyInfo, Rotation};
use crate::catalog::State;
use crate::{AccountId, Error, Objects, Result};

/// The error is a refusal, in words for the operator.
pub(super) type Verdict<T> = Result<T, String>;

#[derive(Serialize, Deserialize)]
pub enum KeyOrder {
    Report,
    Rotate(Rotation),
    Export,
    /// An export with this many changes is in a safe place.
    Saved(u64),
    Import(Backup),
    MakeUnknown(bool),
    List,
    /// Each names an account, and then its key.
    Create(String, String),
    Enable(String, String),
    Disable(String, String),
    Destroy(String, String),
}

#[derive(Serialize, Deserialize)]
pub enum KeyAnswer {
    Report(KeyReport),
    Backup(Backup),
    Keys(Vec<NamedKeyInfo>),
}

#[derive(Serialize, Deserialize)]
pub struct KeyReport {
    /// `None` until the first key is needed.
    pub master_id: Option<u64>,
    pub on_disks: bool,
    pub data_keys: usize,
    pub saved: bool,
    pub makes_unknown: bool,
    /// The access nodes that are up and do not show the master key.
    pub lacking: Vec<String>,
}

impl Objects {
    pub async fn order_keys(&self, order: KeyOrder) -> onefold_block::Result<Result<KeyAnswer, String>> {
        match self.obey_key_order(order).await {
            Ok(verdict) => Ok(verdict),
            Err(Error::Refused(refusal)) => Ok(Err(refusal.to_string())),
            Err(Error::Store(error)) => Err(error),
        }
    }

    async fn obey_key_order(&self, order: KeyOrder) -> Result<Verdict<KeyAnswer>> {
        let verdict = match order {
            KeyOrder::Report => Ok(()),
            KeyOrder::Rotate(rotation) => self.rotate(rotation).await?,
            KeyOrder::Export => return Ok(Ok(KeyAnswer::Backup(self.export().await?))),
            KeyOrder::Saved(changes) => {
                Ok(self.edit_ring(|ring| ring.saved = ring.saved.max(changes)).await?)
            }
            KeyOrder::Import(backup) => self.import(backup).await?,
            KeyOrder::MakeUnknown(makes) => Ok(self.edit_ring(|ring| ring.makes_unknown = makes).await?),
            KeyOrder::List => {
                let list = |state: &State| state.keys.all_named().map(|key| describe(state, key)).collect();
                return Ok(Ok(KeyAnswer::Keys(self.ranges.fresh(list).await?)));
            }
            KeyOrder::Create(ref account, ref name)
            | KeyOrder::Enable(ref account, ref name)
            | KeyOrder::Disable(ref account, ref name)
            | KeyOrder::Destroy(ref account, ref name) => {
                return match self.ranges.fresh(|state| account_called(state, account)).await? {
                    Some(account) => self.change_key(&order, account, name).await,
                    None => Ok(Err(format!("no account is called {account:?}"))),
                };
            }
        };
        Ok(match verdict {
            Ok(()) => Ok(KeyAnswer::Report(self.key_report().await?)),
            Err(why) => Err(why),
        })
    }

    async fn change_key(
        &self,
        order: &KeyOrder,
        account: AccountId,
        name: &str,
    ) -> Result<Verdict<KeyAnswer>> {
        let verdict = match order {
            KeyOrder::Create(..) => Ok(self.create_key(account, name).await?),
            KeyOrder::Destroy(..) => self.destroy_key(account, name).await?,
            _ => Ok(self.enable_key(account, name, matches!(order, KeyOrder::Enable(..))).await?),
        };
        let show =
            |state: &State| state.keys.named(account, name).iter().map(|key| describe(state, key)).collect();
        Ok(verdict.map(|()| KeyAnswer::Keys(self.ranges.catalog.read(show))))
    }

    async fn key_report(&self) -> Result<KeyReport> {
        let ring = self.ranges.fresh(|state| state.keys.ring.clone()).await?;
        let lacking = match ring.as_ref().filter(|ring| ring.master.is_none()) {
            Some(ring) => self.nodes_lacking(ring.master_id).await,
            None => Vec::new(),
        };
        Ok(KeyReport {
            master_id: ring.as_ref().map(|ring| ring.master_id),
            on_disks: ring.as_ref().is_none_or(|ring| ring.master.is_some()),
            data_keys: ring.as_ref().map_or(0, |ring| ring.data_keys.len()),
            saved: ring.as_ref().is_some_and(|ring| ring.saved == ring.changes),
            makes_unknown: ring.as_ref().is_none_or(|ring| ring.makes_unknown),
            lacking,
        })
    }

    /// By name. One that does not answer is among them.
    pub(super) async fn nodes_lacking(&self, master_id: u64) -> Vec<String> {
        let answers = self.ranges.canvass(&Canvass::default()).await.into_iter();
        answers.filter(|(_, ids)| !ids.contains(&master_id)).map(|(name, _)| name).collect()
    }

    /// Spares the other access nodes the wait for their next refresh.
    pub(super) async fn spread_catalog(&self) {
        self.ranges.canvass(&Canvass { catch_up: true, import: None }).await;
    }
}

/// A removed account goes by its id.
fn account_called(state: &State, name: &str) -> Option<AccountId> {
    state
        .account(name)
        .map(|it| it.id)
        .or(AccountId::parse(name).filter(|id| state.keys.named.contains_key(id)))
}
