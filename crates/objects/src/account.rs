//! Accounts and their keys. Each account deduplicates within a domain of its own.

use std::fmt;

use onefold_block::record::Record;
use onefold_block::{Domain, DomainId};
use onefold_env::{Env, Random};
use onefold_policy::Policy;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AccountId(pub u64);

impl AccountId {
    pub const ROOT: Self = Self(1);
    /// No account has it.
    pub const ANONYMOUS: Self = Self(0);

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self).filter(|id| id.to_string() == text)
    }
}

/// Twelve digits, the form that S3 clients expect of an account id.
impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub(crate) domain: Domain,
    /// The first of the root account's is the root key.
    pub(crate) keys: Vec<AccessKey>,
    /// The most logical bytes that its buckets may hold.
    pub quota: Option<u64>,
}

impl Record for Account {
    const NAME: &'static str = "an account";
    const VERSION: u8 = 1;
}

impl Account {
    pub(crate) const ROOT_NAME: &str = "root";

    pub(crate) fn new(id: AccountId, name: &str, key: KeyPair, env: &Env) -> Self {
        // Zero is the system's domain.
        let domain = Domain { id: DomainId(env.random.u64().max(1)), key: env.random.bytes() };
        let keys = vec![AccessKey::new(key, Timestamp::now(env))];
        Self { id, name: name.into(), domain, keys, quota: None }
    }

    pub(crate) fn place_of(&self, access_key: &str) -> Option<usize> {
        self.keys.iter().position(|key| key.pair.access_key == access_key)
    }

    pub fn secret_key(&self, access_key: &str) -> Option<&str> {
        Some(&self.keys[self.place_of(access_key)?].pair.secret_key)
    }

    /// A key keeps its limit for life.
    pub fn limit(&self, access_key: &str) -> Option<&Limit> {
        self.keys[self.place_of(access_key)?].limit.as_ref()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AccessKey {
    pub pair: KeyPair,
    pub limit: Option<Limit>,
    pub created: Timestamp,
    /// Set once it has been rotated.
    pub expires: Option<Timestamp>,
}

impl AccessKey {
    pub fn new(pair: KeyPair, created: Timestamp) -> Self {
        Self { pair, limit: None, created, expires: None }
    }

    pub fn holds_at(&self, time: Timestamp) -> bool {
        self.expires.is_none_or(|end| time < end)
    }
}

/// How much of what its account may do a key may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    ReadOnly,
    WriteWithoutDelete,
    Document(Policy),
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPair {
    pub access_key: String,
    pub secret_key: String,
}

impl KeyPair {
    /// Keys as long as AWS's, of characters that need no quoting: 100 and 200 random bits.
    pub fn generate(random: &Random) -> Self {
        fn spell(bytes: &[u8], alphabet: &[u8; 32]) -> String {
            bytes.iter().map(|byte| char::from(alphabet[usize::from(byte % 32)])).collect()
        }
        Self {
            access_key: spell(&random.bytes::<20>(), b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
            secret_key: spell(&random.bytes::<40>(), b"abcdefghijklmnopqrstuvwxyz234567"),
        }
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyPair").field("access_key", &self.access_key).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_holds_no_secret() {
        let env = Env::simulated(1);
        let key = KeyPair::generate(&env.random);
        let account = Account::new(AccountId::ROOT, "root", key.clone(), &env);
        let shown = format!("{account:?}");
        assert!(shown.contains(&key.access_key));
        assert!(!shown.contains(&key.secret_key));
        assert!(!shown.contains(&format!("{:?}", account.domain.key)));
    }
}
