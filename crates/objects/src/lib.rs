//! Accounts, buckets, objects and uploads, kept in one ordered map whose ranges the access nodes own.
//! It knows nothing of HTTP.
//!
//! [`Objects`] is the way in. It moves an object's data itself, and sends only a small update or query to
//! the owner of the object's key.

mod access;
mod account;
mod assemble;
mod batch;
mod bucket;
mod catalog;
mod checked;
mod checksum;
mod condition;
mod cors;
mod data;
mod deletion;
mod description;
mod directory;
mod error;
mod etag;
mod history;
mod holding;
mod instructions;
mod inventory;
mod keys;
mod layout;
mod lifecycle;
mod listing;
mod lock;
mod lost;
mod multipart;
mod objects;
mod pages;
mod permit;
mod query;
mod quota;
mod ranges;
mod rank;
mod revision;
mod salvage;
mod service;
mod settings;
mod sweep;
#[cfg(test)]
mod tests;
mod time;
mod timestamp;
mod update;
mod upload;
mod version;

pub use self::time::{Now, Reading};
pub use access::{Access, Acl, Grant, Grantee, Grants, Ownership, Permission, PublicAccessBlock};
use account::AccessKey;
pub use account::{Account, AccountId, KeyPair, Limit};
pub use assemble::{ChosenPart, Completion};
pub use bucket::{Bucket, BucketId, Versioning};
pub use checksum::{Algorithm, Checksum, Digest, Hasher, Scheme, Scope};
pub use condition::{Conditions, Removal, Tags};
pub use cors::CorsRule;
pub use data::{Data, DataWriter, Role};
pub use description::{Amendment, Attributes, Description, TagSet};
pub use error::{Error, Refusal, Result};
pub use etag::ETag;
pub use instructions::{AccountView, Declined, Instruction, KeyView};
pub use inventory::{BucketUsage, Inventory, Item};
pub use keys::{
    AccountKey, Backup, DefaultEncryption, Encryption, KeyAnswer, KeyChoice, KeyFault, KeyName, KeyOrder,
    KeyReport, KeyState, MasterKeys, Method, NamedKey, NamedKeyInfo, Rotation,
};
pub use lifecycle::{Expiration, Filter, FilterForm, Lifecycle, Noncurrent, Rule};
pub use listing::{Listing, Page};
pub use lock::{DefaultRetention, Governance, LockMode, Retention};
pub use lost::LostKeys;
pub use onefold_reduce::Secret;
pub use pages::Listed;
pub use permit::{Evidence, Found, Permit};
pub use query::Parts;
pub use quota::Space;
pub use ranges::Balance;
pub use rank::{Rank, VersionId};
pub use service::{Config, Objects, Stats, Usage};
pub use timestamp::Timestamp;
pub use upload::{Part, PartNumber, Upload, UploadId};
pub use version::{Details, Object, Segment, Summary};
