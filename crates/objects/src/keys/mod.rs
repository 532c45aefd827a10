//! Encryption's keys, and which of them an object is under.
//!
//! ```text
//! master key ──wraps──▶ data key ──and an account──▶ its SSE-S3 cipher
//!                                ──and a named key──▶ an SSE-KMS cipher
//! a client's key ──and an account's salt──▶ an SSE-C cipher
//! ```
//!
//! The catalog holds the wrapped data keys and the named keys. A cipher is a dedup domain of its own.

mod encryption;
mod fault;
mod hashes;
mod import;
mod master;
mod named;
mod order;
mod records;
mod sending;
mod vault;

#[cfg(test)]
pub(crate) use encryption::Origin;
pub use encryption::{DefaultEncryption, Encryption, KeyChoice, KeyName, Method};
pub use fault::KeyFault;
pub use master::{Backup, Rotation};
pub use named::NamedKeyInfo;
pub use order::{KeyAnswer, KeyOrder, KeyReport};
pub use records::{AccountKey, KeyState, Keyring, NamedKey, StoredKeys};
pub use vault::{Canvass, MasterKeys, Vault};
