//! Changing the versions of one key, under its lock at its owner.
//!
//! [`Revision::discard`] is the only way in which a version that may be locked leaves the map, and it checks the
//! lock. Only a bucket that never had versioning, and so never had a lock, is written without a look.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use onefold_meta::{Transaction, Value};

use crate::bucket::Terms;
use crate::catalog::plain;
use crate::checked::Checked;
use crate::history::{Found, History, NullRank};
use crate::layout::{Family, end_of};
use crate::permit::Judged;
use crate::ranges::{Held, Miss};
use crate::version::{Draft, delete_marker, value};
use crate::{
    Amendment, Conditions, Description, Governance, Now, Rank, Refusal, Removal, Result, Retention, Summary,
    UploadId, VersionId, Versioning,
};

pub struct Revision<'a> {
    pub transaction: Transaction,
    pub held: &'a Held,
    pub bucket: &'a Terms,
    pub family: Family,
    pub now: Now,
}

impl<'a> Revision<'a> {
    pub async fn begin<R: Sync>(
        call: &'a Checked<R>,
        family: Family,
        held: &'a Held,
        named: Option<u64>,
    ) -> Result<Self, Miss> {
        let transaction = held.lock(family.prefix(), named).await?;
        held.admit(call.version)?;
        Ok(Self { transaction, held, bucket: &call.bucket, family, now: held.time.now() })
    }

    /// A refusal has written nothing, and its commit proves that what it read was current.
    pub async fn commit<T>(self, outcome: Result<T>) -> Result<T, Miss> {
        match (self.transaction.commit().await, outcome) {
            (Ok(()), outcome) => Ok(outcome?),
            (Err(error), Ok(_)) => Err(Miss::Failed(error.into())),
            (Err(error), Err(_)) => Err(error.into()),
        }
    }

    /// As it was before this revision.
    pub fn history(&self) -> History<'_> {
        History { view: self.transaction.view(), held: self.held, bucket: self.bucket, family: &self.family }
    }

    pub async fn put(&mut self, draft: &Draft, conditions: &Conditions) -> Result<Summary> {
        if !conditions.is_empty() {
            let newest = self.newest().await?;
            conditions.check(newest.filter(|newest| !newest.delete_marker).map(|current| current.etag))?;
        }
        if self.bucket.only_adds && self.bucket.versioning != Versioning::Enabled {
            let null = Box::pin(self.history().find(VersionId::Null)).await?;
            if null.is_some_and(|null| !null.object.summary.delete_marker) {
                return Err(Refusal::WouldReplace.into());
            }
        }
        let (id, rank) = self.make_way().await?;
        let mut details = Cow::Borrowed(&draft.details);
        if let (Some(default), None) = (self.bucket.default_retention, details.description.retention) {
            details.to_mut().description.retention = Some(default.starting(self.now.latest));
        }
        if details.description.acl.owner.is_some() {
            details.to_mut().description.acl.settle(self.bucket.owner, self.bucket.ownership);
        }
        let owner = details.description.acl.owner.unwrap_or(self.bucket.owner);
        let summary = draft.summary(id, owner, self.now.latest);
        let value = value(&summary, &details, draft.content.clone());
        self.transaction.put(self.family.version(rank), value);
        Ok(summary)
    }

    /// Gives the delete marker that it made, or the version that it removed by id.
    pub async fn delete(&mut self, removal: &Removal) -> Result<Option<Summary>> {
        if !removal.conditions.is_empty() {
            match self.newest().await? {
                Some(newest) if newest.delete_marker && self.bucket.versioning != Versioning::Off => {
                    return Err(Refusal::PreconditionFailed.into());
                }
                newest => {
                    removal.conditions.check(newest.filter(|it| !it.delete_marker).map(|it| it.etag))?
                }
            }
        }
        match (self.bucket.versioning, removal.version) {
            (Versioning::Off, None | Some(VersionId::Null)) => {
                let entry = self.family.version(Rank::UNVERSIONED);
                // Among lost keys, only a marker tells that this one is known to be absent.
                match self.history().may_have_lost() {
                    true => self.transaction.put(entry, self.marker(VersionId::Null).1),
                    false => self.transaction.delete(entry),
                }
                Ok(None)
            }
            (_, None) => {
                let (id, rank) = self.make_way().await?;
                let (summary, value) = self.marker(id);
                self.transaction.put(self.family.version(rank), value);
                Ok(Some(summary))
            }
            (_, Some(id)) => Box::pin(self.remove(id, removal.governance)).await,
        }
    }

    /// The entry keeps its content, which so stays reachable throughout and needs no hold.
    pub async fn amend(
        &mut self,
        version: Option<VersionId>,
        amendment: &Amendment,
        judged: Option<&Judged>,
    ) -> Result<Summary> {
        match *amendment {
            Amendment::Retention(retention, _) => self.admit_lock(retention)?,
            Amendment::LegalHold(_) => self.admit_lock(None)?,
            _ => {}
        }
        let Found { rank, mut object } = self.history().object(version).await?;
        judged.map_or(Ok(()), |judged| judged.check(&object.details.description))?;
        amendment.apply(&mut object.details.description, self.now.earliest)?;
        self.transaction
            .put(self.family.version(rank), value(&object.summary, &object.details, object.content));
        Ok(object.summary)
    }

    pub fn discard(&mut self, Found { rank, object }: &Found, governance: Governance) -> Result<()> {
        object.details.description.check_removal(self.now.earliest, governance)?;
        self.transaction.delete(self.family.version(*rank));
        if object.summary.id == VersionId::Null && *rank != Rank::UNVERSIONED {
            self.transaction.delete(self.family.null_rank());
        }
        Ok(())
    }

    pub fn drop_upload(&mut self, id: UploadId) {
        let from = self.family.upload(id);
        self.transaction.delete_range(from.clone(), end_of(&from));
    }

    /// Whether a new object or upload may be so described.
    pub fn admit(&self, description: &Description) -> Result<(), Refusal> {
        if description.has_lock() { self.admit_lock(description.retention) } else { Ok(()) }
    }

    fn admit_lock(&self, retention: Option<Retention>) -> Result<(), Refusal> {
        match retention {
            _ if !self.bucket.object_lock => Err(Refusal::NoObjectLock),
            Some(retention) if retention.until <= self.now.earliest => Err(Refusal::PastRetention),
            _ => Ok(()),
        }
    }

    async fn newest(&self) -> Result<Option<Summary>> {
        Ok(Box::pin(self.history().newest()).await?.map(|found| found.object.summary))
    }

    pub async fn remove(&mut self, id: VersionId, governance: Governance) -> Result<Option<Summary>> {
        let Some(found) = self.history().find(id).await? else { return Ok(None) };
        self.discard(&found, governance)?;
        Ok(Some(found.object.summary))
    }

    /// Names and places a new version. It reads nothing unless versioning is suspended.
    async fn make_way(&mut self) -> Result<(VersionId, Rank)> {
        match self.bucket.versioning {
            Versioning::Off => Ok((VersionId::Null, Rank::UNVERSIONED)),
            Versioning::Enabled => {
                let rank = self.next_rank();
                Ok((VersionId::Ranked(rank), rank))
            }
            Versioning::Suspended => {
                Box::pin(self.remove(VersionId::Null, Governance::Obey)).await?;
                let rank = self.next_rank();
                self.transaction.put(self.family.null_rank(), plain(&NullRank(rank)));
                Ok((VersionId::Null, rank))
            }
        }
    }

    fn next_rank(&self) -> Rank {
        let count = self.held.ranks.fetch_add(1, Ordering::Relaxed);
        Rank { generation: self.transaction.generation(), count }
    }

    fn marker(&self, id: VersionId) -> (Summary, Value) {
        delete_marker(id, self.bucket.owner, self.now.latest)
    }
}
