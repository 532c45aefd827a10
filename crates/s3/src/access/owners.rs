//! The owners that listings name.

use std::sync::Arc;

use onefold_objects::{Account, AccountId, Bucket, Objects, Upload};

use crate::xml::Xml;

pub struct Owners<'a> {
    objects: &'a Objects,
    bucket: Arc<Bucket>,
    /// The bucket's owner, who owns most of what is in it.
    host: Option<Arc<Account>>,
}

impl<'a> Owners<'a> {
    /// For after the listing, which has brought the cache up to date.
    pub fn new(objects: &'a Objects, bucket: Arc<Bucket>) -> Self {
        Self { objects, host: objects.cached_account(bucket.owner), bucket: objects.settings(bucket) }
    }

    pub fn add_owner(&self, xml: &mut Xml, stored: AccountId) {
        self.add(xml, "Owner", if self.bucket.access.has_acls() { stored } else { self.bucket.owner });
    }

    pub fn add_of_upload(&self, xml: &mut Xml, upload: &Upload) {
        let mut acl = upload.description.acl.clone();
        acl.settle(self.bucket.owner, self.bucket.access.ownership);
        self.add(xml, "Initiator", upload.initiator);
        self.add(xml, "Owner", acl.owner.unwrap_or(self.bucket.owner));
    }

    fn add(&self, xml: &mut Xml, name: &str, id: AccountId) {
        xml.element(name, |xml| match id == self.bucket.owner {
            true => xml.identity(id, self.host.as_deref()),
            false => xml.identity(id, self.objects.cached_account(id).as_deref()),
        });
    }
}
