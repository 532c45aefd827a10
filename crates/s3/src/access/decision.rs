//! Whether one action is allowed: by the key's policy, and then by ownership, the bucket's policy or a grant, with
//! no denial in either policy.

use onefold_objects::{AccountId, Bucket, Evidence, Found, Grantee, Grants, Limit, Permission};
use onefold_policy::{Action, Key, Policy, Request, Target, Truth, Verdict};

use super::Petition;

#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub action: Action,
    pub evidence: Evidence<'a>,
    /// Whether a header asks for it, beside the operation's own action.
    pub is_added: bool,
}

impl<'a> Need<'a> {
    pub fn own(action: Action, evidence: Evidence<'a>) -> Self {
        Self { action, evidence, is_added: false }
    }

    pub fn added(action: Action) -> Self {
        Self { action, evidence: Evidence::default(), is_added: true }
    }
}

impl Petition {
    pub(super) fn allows(&self, bucket: &Bucket, need: Need<'_>) -> Truth {
        use Action::{DeleteBucketPolicy, GetBucketPolicy, PutBucketPolicy};
        let (access, account) = (&bucket.access, self.account().map(|account| account.id));
        let is_owner = account == Some(bucket.owner);
        let by_key = self.key_allows(&bucket.name, bucket.owner, need);
        // A policy can neither lock its owner out nor hand itself to another account.
        if matches!(need.action, GetBucketPolicy | PutBucketPolicy | DeleteBucketPolicy) {
            return by_key.min(is_owner.into());
        }

        let policy = access.policy.as_ref();
        let verdict = policy.map_or(Verdict::SILENT, |it| self.consult(it, &bucket.name, bucket.owner, need));
        let restricted = access.blocks().restrict_buckets && policy.is_some_and(Policy::is_public);
        let by_bucket = Truth::from(is_owner).max(verdict.allows.min((!restricted).into()));

        let granted =
            |grants: &Grants, wanted| {
                let covers = |grantee| match grantee {
                    Grantee::Account(id) => account == Some(id),
                    _ if access.blocks().ignore_acls => false,
                    Grantee::AnyAccount => account.is_some(),
                    Grantee::Everyone => true,
                };
                let mut grants = grants.iter().flatten();
                Truth::from(grants.any(|it| {
                    [wanted, Permission::FullControl].contains(&it.permission) && covers(it.grantee)
                }))
            };
        let allowed = match (granted_by(need).filter(|_| access.has_acls()), need.evidence.found) {
            (None, _) => by_bucket,
            (Some((Target::Object, wanted)), Found::Version(acl, _)) => {
                // What another account owns, the bucket's owner cannot read, nor let others.
                let by_owner = acl.owner.map_or(by_bucket, |owner| (account == Some(owner)).into());
                by_owner.max(granted(&acl.grants, wanted))
            }
            (Some((Target::Object, _)), _) => Truth::Maybe,
            (Some((_, wanted)), _) => by_bucket.max(granted(&access.grants, wanted)),
        };
        by_key.min(allowed).min(!verdict.denies)
    }

    pub(super) fn key_allows(&self, bucket: &str, owner: AccountId, need: Need<'_>) -> Truth {
        match self.signer.as_ref().and_then(|signer| signer.limit.as_ref()) {
            None => Truth::Yes,
            Some(Limit::ReadOnly) => reads(need.action).into(),
            Some(Limit::WriteWithoutDelete) => (reads(need.action) || only_adds(need)).into(),
            Some(Limit::Document(policy)) => self.consult(policy, bucket, owner, need).outcome(),
        }
    }

    fn consult(&self, policy: &Policy, bucket: &str, owner: AccountId, need: Need<'_>) -> Verdict {
        let resource = match need.action.target() {
            Target::Service | Target::Bucket => Some(bucket.to_owned()),
            Target::Object => {
                self.key.as_ref().map(|key| format!("{bucket}/{}", String::from_utf8_lossy(key)))
            }
        };
        let facts = |key: &Key| self.fact(key, owner, need.evidence);
        let account = self.account().map(|account| account.id.0);
        let verdict = policy.judge(&Request {
            account,
            action: need.action,
            resource: resource.as_deref(),
            facts: &facts,
        });
        match self.action == Action::PutObject && self.facts.continues_upload {
            // What is not known of an upload was judged when it was created.
            true => Verdict {
                allows: (verdict.allows != Truth::No).into(),
                denies: (verdict.denies == Truth::Yes).into(),
            },
            false => verdict,
        }
    }
}

/// Whose ACL may allow it, and by which permission.
fn granted_by(need: Need<'_>) -> Option<(Target, Permission)> {
    use Action::*;
    Some(match need.action {
        ListBucket | ListBucketVersions | ListBucketMultipartUploads => (Target::Bucket, Permission::Read),
        PutObject | DeleteObject | AbortMultipartUpload | ListMultipartUploadParts => {
            (Target::Bucket, Permission::Write)
        }
        PutObjectAcl | PutObjectTagging if need.is_added => (Target::Bucket, Permission::Write),
        GetBucketAcl => (Target::Bucket, Permission::ReadAcl),
        PutBucketAcl => (Target::Bucket, Permission::WriteAcl),
        GetObject | GetObjectVersion | GetObjectAttributes | GetObjectVersionAttributes => {
            (Target::Object, Permission::Read)
        }
        GetObjectAcl | GetObjectVersionAcl => (Target::Object, Permission::ReadAcl),
        PutObjectAcl | PutObjectVersionAcl => (Target::Object, Permission::WriteAcl),
        _ => return None,
    })
}

fn reads(action: Action) -> bool {
    ["s3:Get", "s3:List"].iter().any(|verb| action.name().starts_with(verb))
}

/// Without the bypass, a retention can only grow. On what already exists, a tag could bring on a lifecycle rule,
/// and a hold or a bucket's setting could be lifted. A grant could let another key in, even to a new bucket.
fn only_adds(need: Need<'_>) -> bool {
    use Action::*;
    match need.action {
        PutObject | AbortMultipartUpload | PutObjectRetention | CreateBucket => true,
        PutObjectTagging | PutObjectLegalHold => need.is_added,
        PutBucketVersioning | PutBucketObjectLockConfiguration | PutBucketOwnershipControls => need.is_added,
        _ => false,
    }
}
