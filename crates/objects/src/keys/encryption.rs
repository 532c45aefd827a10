//! How one object or upload is encrypted, and finding its cipher for a write or a read.

use std::fmt;
use std::sync::Arc;

use onefold_block::DomainId;
use onefold_reduce::{Cipher, Secret};
use serde::{Deserialize, Serialize};

use super::{AccountKey, KeyFault, NamedKey, StoredKeys};
use crate::catalog::State;
use crate::{Bucket, Objects, Result, Upload};

/// What a bucket does with objects whose requests ask for nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DefaultEncryption {
    pub method: Method,
    pub bucket_key: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Managed,
    /// Without a name, [`KeyName::DEFAULT`].
    Named(Option<String>),
}

/// A named key as one object uses it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyName {
    pub name: String,
    /// It goes into the object's cipher.
    pub context: Option<String>,
    /// Stored and reported. Every use of a key is as cheap as AWS's bucket keys make it.
    pub bucket_key: bool,
}

impl KeyName {
    /// Every account may use it.
    pub const DEFAULT: &str = "alias/aws/s3";
}

/// What a write asks for.
#[derive(Clone, Debug)]
pub enum KeyChoice {
    Managed,
    Named(KeyName),
    Customer(Secret),
}

impl KeyChoice {
    /// The client's key, in a request that goes on with an upload. Some clients repeat how that was created.
    pub(crate) fn for_upload<'a>(
        given: Option<&'a Self>,
        own: Option<&Encryption>,
    ) -> Result<Option<&'a Secret>, KeyFault> {
        match (given, own.map(|own| &own.origin)) {
            (Some(Self::Customer(key)), _) => Ok(Some(key)),
            (None, _) | (Some(Self::Managed), Some(Origin::Managed(_))) => Ok(None),
            (Some(Self::Named(given)), Some(Origin::Named(_, own)))
                if given.name == own.name && (given.context.is_none() || given.context == own.context) =>
            {
                Ok(None)
            }
            _ => Err(KeyFault::NotAsCreated),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Origin {
    Managed(AccountKey),
    Named(AccountKey, KeyName),
    Customer { salt: [u8; 16] },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Encryption {
    pub(crate) origin: Origin,
    /// The cipher's, by which a wrong key is told.
    pub(crate) domain: DomainId,
    /// `None` as it comes from the map, until it is unlocked.
    #[serde(skip)]
    pub(crate) cipher: Option<Arc<Cipher>>,
}

impl PartialEq for Encryption {
    fn eq(&self, other: &Self) -> bool {
        (&self.origin, self.domain) == (&other.origin, other.domain)
    }
}

impl Eq for Encryption {}

impl fmt::Debug for Encryption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encryption").field("origin", &self.origin).finish_non_exhaustive()
    }
}

impl Encryption {
    pub fn is_by_customer(&self) -> bool {
        matches!(self.origin, Origin::Customer { .. })
    }

    pub fn key_name(&self) -> Option<&KeyName> {
        if let Origin::Named(_, name) = &self.origin { Some(name) } else { None }
    }

    pub(crate) fn cipher(&self) -> Result<&Arc<Cipher>, KeyFault> {
        self.cipher.as_ref().ok_or(KeyFault::CustomerKeyNeeded)
    }

    /// Whether something new may be stored under it. Only an upload that is open may keep a retired data key.
    pub(crate) fn vet(&self, keys: &StoredKeys, is_new: bool) -> Result<(), KeyFault> {
        if let (true, Origin::Managed(key) | Origin::Named(key, _)) = (is_new, &self.origin)
            && keys.ring.as_ref().and_then(|ring| ring.newest()) != Some(key.data_key)
        {
            return Err(KeyFault::Outdated);
        }
        let Origin::Named(key, name) = &self.origin else { return Ok(()) };
        keys.usable(key.account, &name.name).map(drop)
    }
}

fn customer_cipher(key: &Secret, salt: &[u8; 16]) -> Arc<Cipher> {
    Cipher::new(&key.derive("customer", &[salt])).into()
}

fn named_cipher(account: &Secret, material: &Secret, name: &KeyName) -> Arc<Cipher> {
    let context = name.context.as_deref().unwrap_or_default();
    Cipher::new(&account.derive("named", &[&material.0, context.as_bytes()])).into()
}

impl Objects {
    /// For a new object or upload in `bucket`, unlocked. Keys are those of the bucket's owner, who alone makes
    /// one by naming it.
    pub async fn encryption(&self, bucket: &Bucket, choice: KeyChoice) -> Result<Box<Encryption>> {
        let (origin, cipher) = match choice {
            KeyChoice::Managed => {
                let key = self.newest_key(bucket).await?;
                (Origin::Managed(key), self.ranges.managed_cipher(key).await?)
            }
            KeyChoice::Named(name) => {
                let key = self.newest_key(bucket).await?;
                let account = self.ranges.account_secret(key).await?;
                let named = self.key_to_write(bucket.owner, &name.name, key.guest.is_none()).await?;
                let cipher = named_cipher(&account, named.material.first().ok_or(KeyFault::Lost)?, &name);
                (Origin::Named(key, name), cipher)
            }
            KeyChoice::Customer(key) => {
                let salt = Secret(self.domain(bucket).await?.key).derive("salt", &[]).first();
                (Origin::Customer { salt }, customer_cipher(&key, &salt))
            }
        };
        Ok(Box::new(Encryption { origin, domain: cipher.domain.id, cipher: Some(cipher) }))
    }

    async fn newest_key(&self, bucket: &Bucket) -> Result<AccountKey> {
        let data_key = self.keyring().await?.newest().ok_or(KeyFault::Lost)?;
        Ok(AccountKey { data_key, account: bucket.owner, guest: self.guest(bucket) })
    }

    /// Finds the cipher of what was read from the map. A client's key must be given just if it is the one.
    pub(super) async fn unlock(
        &self,
        encryption: Option<&mut Encryption>,
        customer: Option<&Secret>,
    ) -> Result<()> {
        let Some(encryption) = encryption else {
            return if customer.is_some() { Err(KeyFault::CustomerKeyNeedless.into()) } else { Ok(()) };
        };
        let fits = |cipher: &Arc<Cipher>| cipher.domain.id == encryption.domain;
        let cipher = match (&encryption.origin, customer) {
            (Origin::Customer { salt }, Some(key)) => {
                Some(customer_cipher(key, salt)).filter(fits).ok_or(KeyFault::CustomerKeyWrong)?
            }
            (Origin::Customer { .. }, None) => return Err(KeyFault::CustomerKeyNeeded.into()),
            (_, Some(_)) => return Err(KeyFault::CustomerKeyNeedless.into()),
            (Origin::Managed(key), None) => self.ranges.managed_cipher(*key).await?,
            (Origin::Named(key, name), None) => {
                let account = self.ranges.account_secret(*key).await?;
                let named = self.key_to_read(*key, &name.name).await?;
                let mut ciphers =
                    named.material.iter().map(|material| named_cipher(&account, material, name));
                ciphers.find(fits).ok_or(KeyFault::Lost)?
            }
        };
        encryption.cipher = Some(cipher);
        Ok(())
    }

    /// Finds the cipher for a part of `upload`.
    pub async fn unlock_upload(
        &self,
        upload: Upload,
        given: Option<&KeyChoice>,
    ) -> Result<Option<Box<Encryption>>> {
        let mut encryption = upload.description.encryption;
        let customer = KeyChoice::for_upload(given, encryption.as_deref())?;
        self.unlock(encryption.as_deref_mut(), customer).await?;
        Ok(encryption)
    }

    /// The owner that gave the object has just checked that the cache is current.
    async fn key_to_read(&self, key: AccountKey, name: &str) -> Result<Arc<NamedKey>> {
        let find = |state: &State| match state.keys.usable(key.account, name) {
            Err(KeyFault::Unknown) => Err(KeyFault::Lost.into()),
            found => Ok(found?.clone()),
        };
        self.ranges.look_up(find).await
    }

    /// Returns once every access node in reach encrypts as it says. The writes of any other are refused by their
    /// keys' owners until it has caught up.
    pub async fn set_default_encryption(&self, bucket: &Bucket, to: Option<DefaultEncryption>) -> Result<()> {
        if let Some(DefaultEncryption { method: Method::Named(Some(name)), .. }) = &to {
            self.key_to_write(bucket.owner, name, self.guest(bucket).is_none()).await?;
        }
        let set = |bucket: &mut Bucket| {
            bucket.encryption.clone_from(&to);
            Ok(())
        };
        self.configure_bucket(bucket, set).await?;
        self.spread_catalog().await;
        Ok(())
    }
}
