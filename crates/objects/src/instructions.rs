//! What the operator does to accounts, keys and quotas.
//!
//! An instruction may be sent again after a failure. One that makes a key carries that key, so a repeat finds it there
//! and changes nothing.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::catalog::{Edit, State};
use crate::directory::put_account;
use crate::{AccessKey, Account, AccountId, Bucket, KeyPair, Limit, Objects, Refusal, Result, Timestamp};

/// Every account is held in memory, so there must be bounds.
const ACCOUNTS: usize = 10_000;
const KEYS_PER_ACCOUNT: usize = 50;

/// An account is given by its name or its id.
#[derive(Clone, Serialize, Deserialize)]
pub enum Instruction {
    List {
        account: Option<String>,
    },
    CreateAccount {
        name: String,
        key: KeyPair,
        quota: Option<u64>,
    },
    RemoveAccount {
        account: String,
    },
    SetAccountQuota {
        account: String,
        quota: Option<u64>,
    },
    SetBucketQuota {
        bucket: String,
        quota: Option<u64>,
    },
    CreateKey {
        account: String,
        key: KeyPair,
        limit: Option<Limit>,
    },
    /// The successor has the old key's limit.
    RotateKey {
        access_key: String,
        successor: KeyPair,
        overlap: Duration,
    },
    RevokeKey {
        access_key: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Declined {
    #[error("an account's name is 1 to 64 letters, digits and characters of +=,.@_- and is not all digits")]
    BadName,
    #[error("an account of this name exists")]
    NameTaken,
    #[error("there are {ACCOUNTS} accounts, which is the most there may be")]
    TooManyAccounts,
    #[error("there is no such account")]
    NoSuchAccount,
    #[error("the account still has buckets")]
    HasBuckets,
    #[error("the root account cannot be removed")]
    RootAccount,
    #[error("the account has {KEYS_PER_ACCOUNT} keys, which is the most it may have")]
    TooManyKeys,
    #[error("there is no such key")]
    NoSuchKey,
    #[error("the root key is replaced by starting a node with new ONEFOLD_ACCESS_KEY and ONEFOLD_SECRET_KEY")]
    RootKey,
}

/// An account without its secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct AccountView {
    pub id: AccountId,
    pub name: String,
    pub quota: Option<u64>,
    pub keys: Vec<KeyView>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyView {
    pub access_key: String,
    pub is_root: bool,
    pub limit: Option<Limit>,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
}

type Decision = Result<(Vec<Edit>, Vec<Arc<Account>>), Refusal>;

impl Objects {
    /// Returns the accounts that the instruction was about, once every access node enforces it.
    pub async fn carry_out(&self, instruction: &Instruction) -> Result<Vec<AccountView>> {
        let now = Timestamp::now(&self.env);
        let accounts = self.ranges.change_catalog(|state| self.decide(state, instruction, now)).await?;
        Ok(accounts.iter().map(|account| view(account, now)).collect())
    }

    fn decide(&self, state: &State, instruction: &Instruction, now: Timestamp) -> Decision {
        if let Instruction::CreateAccount { key, .. }
        | Instruction::CreateKey { key, .. }
        | Instruction::RotateKey { successor: key, .. } = instruction
            && let Some(holder) = state.by_access_key.get(&key.access_key)
            && holder.secret_key(&key.access_key) == Some(&key.secret_key)
        {
            return Ok((Vec::new(), vec![holder.clone()]));
        }
        let changed = match instruction {
            Instruction::List { account: None } => {
                return Ok((Vec::new(), state.accounts.values().cloned().collect()));
            }
            Instruction::List { account: Some(account) } => {
                return Ok((Vec::new(), vec![find(state, account)?]));
            }
            Instruction::RemoveAccount { account } => return remove(state, find(state, account)?),
            Instruction::SetBucketQuota { bucket, quota } => {
                let bucket = Bucket { quota: *quota, ..Bucket::clone(&*state.bucket(bucket)?) };
                return Ok((vec![Edit::PutBucket(bucket.into())], Vec::new()));
            }
            Instruction::CreateAccount { name, key, quota } => {
                Account { quota: *quota, ..self.new_account(state, name, key)? }
            }
            Instruction::SetAccountQuota { account, quota } => {
                Account { quota: *quota, ..Account::clone(&*find(state, account)?) }
            }
            Instruction::CreateKey { account, key, limit } => {
                let key = AccessKey { limit: limit.clone(), ..AccessKey::new(key.clone(), now) };
                with_key(Account::clone(&*find(state, account)?), key, now)?
            }
            Instruction::RotateKey { access_key, successor, overlap } => {
                let (mut account, place) = holder(state, access_key, now)?;
                let old = &mut account.keys[place];
                let end = Timestamp(now.0.saturating_add(overlap.as_millis().try_into().unwrap_or(u64::MAX)));
                old.expires = Some(old.expires.map_or(end, |earlier| earlier.min(end)));
                let key = AccessKey { limit: old.limit.clone(), ..AccessKey::new(successor.clone(), now) };
                with_key(account, key, now)?
            }
            Instruction::RevokeKey { access_key } => {
                let (mut account, place) = holder(state, access_key, Timestamp::default())?;
                account.keys.remove(place);
                account
            }
        };
        put_account(state, changed).map(|(edits, account)| (edits, vec![account]))
    }

    pub(crate) fn new_account(&self, state: &State, name: &str, key: &KeyPair) -> Result<Account, Declined> {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte);
        if name.len() > 64 || !name.bytes().all(fits) || name.bytes().all(|byte| byte.is_ascii_digit()) {
            Err(Declined::BadName)
        } else if name == Account::ROOT_NAME || state.account(name).is_some() {
            Err(Declined::NameTaken)
        } else if state.accounts.len() >= ACCOUNTS {
            Err(Declined::TooManyAccounts)
        } else {
            Ok(Account::new(AccountId(state.next_id()), name, key.clone(), &self.env))
        }
    }
}

fn find(state: &State, account: &str) -> Result<Arc<Account>, Declined> {
    state.account(account).cloned().ok_or(Declined::NoSuchAccount)
}

fn remove(state: &State, account: Arc<Account>) -> Decision {
    if account.id == AccountId::ROOT {
        Err(Declined::RootAccount.into())
    } else if state.buckets_of(account.id).next().is_some() {
        Err(Declined::HasBuckets.into())
    } else {
        Ok((vec![Edit::RemoveAccount(account.id)], vec![account]))
    }
}

/// The account of a key that holds at `time` and that the operator may change, and its place there.
fn holder(state: &State, access_key: &str, time: Timestamp) -> Result<(Account, usize), Declined> {
    let account = state.by_access_key.get(access_key).ok_or(Declined::NoSuchKey)?;
    let place = account.place_of(access_key).filter(|&place| account.keys[place].holds_at(time));
    match place.ok_or(Declined::NoSuchKey)? {
        0 if account.id == AccountId::ROOT => Err(Declined::RootKey),
        place => Ok((Account::clone(account), place)),
    }
}

/// Also drops the keys that have expired.
fn with_key(mut account: Account, key: AccessKey, now: Timestamp) -> Result<Account, Declined> {
    account.keys.retain(|key| key.holds_at(now));
    account.keys.push(key);
    if account.keys.len() > KEYS_PER_ACCOUNT { Err(Declined::TooManyKeys) } else { Ok(account) }
}

fn view(account: &Account, now: Timestamp) -> AccountView {
    let view = |(place, key): (usize, &AccessKey)| KeyView {
        access_key: key.pair.access_key.clone(),
        is_root: account.id == AccountId::ROOT && place == 0,
        limit: key.limit.clone(),
        created: key.created,
        expires: key.expires,
    };
    let keys = account.keys.iter().enumerate().filter(|(_, key)| key.holds_at(now)).map(view).collect();
    AccountView { id: account.id, name: account.name.clone(), quota: account.quota, keys }
}
