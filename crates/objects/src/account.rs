//! Accounts and their keys. Each account deduplicates within a domain of its own.

use std::fmt;

use onefold_block::record::Record;
use onefold_block::{Domain, DomainId};
use onefold_env::Random;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AccountId(pub u64);

impl AccountId {
    pub const ROOT: Self = Self(1);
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
    pub(crate) keys: Vec<KeyPair>,
}

impl Record for Account {
    const NAME: &'static str = "an account";
    const VERSION: u8 = 1;
}

impl Account {
    pub(crate) fn new(id: AccountId, name: &str, key: KeyPair, random: &Random) -> Self {
        // Zero is the system's domain.
        let domain = Domain { id: DomainId(random.u64().max(1)), key: random.bytes() };
        Self { id, name: name.into(), domain, keys: vec![key] }
    }

    pub fn secret_key(&self, access_key: &str) -> Option<&str> {
        self.keys.iter().find(|key| key.access_key == access_key).map(|key| key.secret_key.as_str())
    }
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
        let random = Random::seeded(1);
        let key = KeyPair::generate(&random);
        let account = Account::new(AccountId::ROOT, "root", key.clone(), &random);
        let shown = format!("{account:?}");
        assert!(shown.contains(&key.access_key));
        assert!(!shown.contains(&key.secret_key));
        assert!(!shown.contains(&format!("{:?}", account.domain.key)));
    }
}
