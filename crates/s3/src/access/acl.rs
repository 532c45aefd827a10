//! ACLs as requests and answers spell them: canned, as grant headers, and as documents.

use onefold_objects::{AccountId, Acl, Bucket, Grant, Grantee, Grants, Objects, Permission};
use s3s::dto;

use super::Petition;
use crate::error::{Error, Result, error};
use crate::head::Head;
use crate::response::Response;
use crate::xml::{self, Xml};

pub const CANNED: &str = "x-amz-acl";
/// In a list of understood headers, it stands for all of [`GRANTS`].
pub const GRANT_PREFIX: &str = "x-amz-grant-";
pub const HEADERS: &[&str] = &[CANNED, GRANT_PREFIX];

/// What follows the prefix, for each of [`PERMISSIONS`].
const GRANTS: [&str; 5] = ["read", "write", "read-acp", "write-acp", "full-control"];
/// In the order of the enum.
const PERMISSIONS: [(&str, Permission); 5] = [
    ("READ", Permission::Read),
    ("WRITE", Permission::Write),
    ("READ_ACP", Permission::ReadAcl),
    ("WRITE_ACP", Permission::WriteAcl),
    ("FULL_CONTROL", Permission::FullControl),
];
const EVERYONE: &str = "http://acs.amazonaws.com/groups/global/AllUsers";
const ANY_ACCOUNT: &str = "http://acs.amazonaws.com/groups/global/AuthenticatedUsers";
const MAX_GRANTS: usize = 100;

/// An ACL before it is known whose it will be.
pub enum Wish {
    /// The owner's full control, and these for a group.
    Canned(Grantee, &'static [Permission]),
    /// The owner's full control, and this for the bucket's owner.
    ForBucketOwner(Permission),
    Exactly(Vec<Grant>),
}

impl Wish {
    pub fn from_headers(head: &Head) -> Result<Option<Self>> {
        let mut grants = Vec::new();
        for header in head.headers.keys() {
            let Some(name) = header.as_str().strip_prefix(GRANT_PREFIX) else { continue };
            let place = GRANTS.iter().position(|known| *known == name);
            let (_, permission) =
                PERMISSIONS[place.ok_or_else(|| error!(InvalidArgument, "{header} names no permission."))?];
            for named in
                head.header(header)?.filter(|list| !list.is_empty()).iter().flat_map(|it| it.split(','))
            {
                let (kind, name) = named.split_once('=').unwrap_or_default();
                grants.push(Grant {
                    grantee: grantee(kind.trim(), name.trim().trim_matches('"'))?,
                    permission,
                });
            }
        }
        match (head.header(CANNED)?.filter(|name| !name.is_empty()), grants.is_empty()) {
            (None, true) => Ok(None),
            (None, false) => Self::exactly(grants).map(Some),
            (Some(name), true) => Self::canned(name).map(Some),
            (Some(_), false) => Err(error!(InvalidRequest, "Give a canned ACL or grant headers, not both.")),
        }
    }

    /// With the owner that the document names, if it does.
    pub fn from_document(document: &[u8]) -> Result<(Self, Option<String>)> {
        let malformed =
            || error!(MalformedACLError, "The ACL is not well formed, or does not fit the schema.");
        let dto::AccessControlPolicy { grants, owner } = xml::parse(document).map_err(|_| malformed())?;
        let grant = |dto::Grant { grantee: named, permission }| {
            let (named, permission) = named.zip(permission).ok_or_else(malformed)?;
            let known = PERMISSIONS.iter().find(|(name, _)| *name == permission.as_str());
            let (kind, name) = match named.type_.as_str() {
                "CanonicalUser" => ("id", named.id),
                "Group" => ("uri", named.uri),
                "AmazonCustomerByEmail" => ("emailAddress", named.email_address),
                _ => return Err(malformed()),
            };
            let permission = known.ok_or_else(malformed)?.1;
            Ok(Grant { grantee: grantee(kind, &name.ok_or_else(malformed)?)?, permission })
        };
        let grants = grants.into_iter().flatten().map(grant).collect::<Result<_>>()?;
        Ok((Self::exactly(grants)?, owner.and_then(|owner| owner.id)))
    }

    fn canned(name: &str) -> Result<Self> {
        Ok(match name {
            "private" => Self::Canned(Grantee::Everyone, &[]),
            "public-read" => Self::Canned(Grantee::Everyone, &[Permission::Read]),
            "public-read-write" => Self::Canned(Grantee::Everyone, &[Permission::Read, Permission::Write]),
            "authenticated-read" => Self::Canned(Grantee::AnyAccount, &[Permission::Read]),
            "bucket-owner-read" => Self::ForBucketOwner(Permission::Read),
            "bucket-owner-full-control" => Self::ForBucketOwner(Permission::FullControl),
            "aws-exec-read" | "log-delivery-write" => {
                return Err(error!(NotImplemented, "The service that {name} is for does not exist here."));
            }
            _ => return Err(error!(InvalidArgument, "{name:?} is not a canned ACL.")),
        })
    }

    fn exactly(grants: Vec<Grant>) -> Result<Self> {
        if grants.len() > MAX_GRANTS {
            return Err(error!(MalformedACLError, "An ACL has at most {MAX_GRANTS} grants."));
        }
        Ok(Self::Exactly(grants))
    }

    pub fn is_public(&self) -> bool {
        match self {
            Self::Canned(_, permissions) => !permissions.is_empty(),
            Self::ForBucketOwner(_) => false,
            Self::Exactly(grants) => grants.iter().any(Grant::is_public),
        }
    }

    pub fn shares_beyond(&self, bucket_owner: AccountId) -> bool {
        let is_other = |grant: &Grant| grant.grantee != Grantee::Account(bucket_owner);
        self.is_public() || matches!(self, Self::Exactly(grants) if grants.iter().any(is_other))
    }

    /// Whether all that it says is that the bucket's owner has full control.
    pub fn only_yields_to(&self, bucket_owner: AccountId) -> bool {
        match self {
            Self::Canned(..) => false,
            Self::ForBucketOwner(permission) => *permission == Permission::FullControl,
            Self::Exactly(grants) => *grants == [Grant::full_control(bucket_owner)],
        }
    }

    pub async fn grants(
        &self,
        objects: &Objects,
        owner: AccountId,
        bucket_owner: AccountId,
    ) -> Result<Grants> {
        let own = Grant::full_control(owner);
        let grants: Vec<_> = match *self {
            Self::Canned(grantee, permissions) => {
                permissions.iter().map(|&permission| Grant { grantee, permission }).chain([own]).collect()
            }
            Self::ForBucketOwner(_) if owner == bucket_owner => return Ok(None),
            Self::ForBucketOwner(permission) => {
                vec![own, Grant { grantee: Grantee::Account(bucket_owner), permission }]
            }
            Self::Exactly(ref grants) => {
                let accounts = grants.iter().filter_map(|grant| match grant.grantee {
                    Grantee::Account(id) => Some(id),
                    _ => None,
                });
                if let Some(id) = Box::pin(objects.first_unknown(accounts.collect())).await? {
                    return Err(no_account(&id.to_string()));
                }
                grants.clone()
            }
        };
        Ok((grants != [own]).then_some(grants))
    }
}

fn grantee(kind: &str, name: &str) -> Result<Grantee> {
    match (kind.to_ascii_lowercase().as_str(), name) {
        ("id", _) => AccountId::parse(name).map(Grantee::Account).ok_or_else(|| no_account(name)),
        ("uri", EVERYONE) => Ok(Grantee::Everyone),
        ("uri", ANY_ACCOUNT) => Ok(Grantee::AnyAccount),
        ("uri", _) => Err(error!(InvalidArgument, "The group {name:?} does not exist here.")),
        ("emailaddress", _) => {
            Err(error!(UnresolvableGrantByEmailAddress, "No account has an email address."))
        }
        _ => Err(error!(InvalidArgument, "A grantee is id=ID or uri=GROUP.")),
    }
}

fn no_account(id: &str) -> Error {
    error!(InvalidArgument, "No account has the id {id:?}.")
}

/// What an anonymous request writes is the bucket owner's.
pub async fn of_new_object(objects: &Objects, petition: &Petition, bucket: &Bucket) -> Result<Acl> {
    let writer = petition.account().map_or(bucket.owner, |account| account.id);
    let grants = match &petition.wish {
        Some(wish) => wish.grants(objects, writer, bucket.owner).await?,
        None => None,
    };
    Ok(Acl { owner: (writer != bucket.owner).then_some(writer), grants })
}

pub fn document(objects: &Objects, owner: AccountId, grants: &Grants) -> Response {
    let typed = |kind| format!(r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="{kind}""#);
    let identity = |xml: &mut Xml, id| xml.identity(id, objects.cached_account(id).as_deref());
    let group = |xml: &mut Xml, uri| xml.element_with("Grantee", &typed("Group"), |xml| xml.text("URI", uri));
    let mut grants = grants.clone().unwrap_or_else(|| vec![Grant::full_control(owner)]);
    // What is open to the public comes first.
    grants.sort_by_key(|grant| !grant.is_public());
    Xml::document("AccessControlPolicy", |xml| {
        xml.element("Owner", |xml| identity(xml, owner));
        xml.element("AccessControlList", |xml| {
            for grant in grants {
                xml.element("Grant", |xml| {
                    match grant.grantee {
                        Grantee::Account(id) => {
                            xml.element_with("Grantee", &typed("CanonicalUser"), |xml| identity(xml, id));
                        }
                        Grantee::AnyAccount => group(xml, ANY_ACCOUNT),
                        Grantee::Everyone => group(xml, EVERYONE),
                    }
                    xml.text("Permission", PERMISSIONS[grant.permission as usize].0);
                });
            }
        });
    })
}
