//! Finding one version of a key at its owner. Each look-up is a seek or two, however many versions there are.
//!
//! A null version is at [`Rank::UNVERSIONED`] if it was written before versioning. One written while versioning
//! was suspended has a rank like any other, and the key has an entry that says which.

use onefold_block::record::Record;
use onefold_meta::{Cursor, Snapshot, Value};
use serde::{Deserialize, Serialize};

use crate::bucket::Terms;
use crate::layout::{Family, Place, end_of};
use crate::ranges::Held;
use crate::{Object, Rank, Refusal, Result, Summary, VersionId, Versioning};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct NullRank(pub Rank);

impl Record for NullRank {
    const NAME: &'static str = "the rank of a null version";
    const VERSION: u8 = 1;
}

/// A version or a delete marker, and where it is.
pub struct Found {
    pub rank: Rank,
    pub object: Object,
}

impl Found {
    fn new(rank: Rank, value: Value) -> Result<Self> {
        Ok(Self { rank, object: Object::from_value(value)? })
    }

    /// The next of a scan that holds only versions.
    pub async fn next(versions: &mut Cursor) -> Result<Option<Self>> {
        let Some((entry, value)) = versions.next().await? else { return Ok(None) };
        Place::new(entry)?.rank().map(|rank| Self::new(rank, value)).transpose()
    }
}

/// A marker from before versioning only says that a key in a lost range is known to be absent. No client sees it.
pub fn is_tombstone(rank: Rank, summary: &Summary) -> bool {
    rank == Rank::UNVERSIONED && summary.delete_marker
}

#[derive(Clone, Copy)]
pub struct History<'a> {
    pub view: &'a Snapshot,
    pub held: &'a Held,
    pub bucket: &'a Terms,
    pub family: &'a Family,
}

impl History<'_> {
    /// The current version, unless `version` names one. A delete marker is refused.
    pub async fn object(self, version: Option<VersionId>) -> Result<Found> {
        let found = match version {
            None => self.newest().await?.ok_or(Refusal::NoSuchKey)?,
            Some(id) => match self.find(id).await? {
                Some(found) => found,
                None if self.may_have_lost() => return Err(Refusal::KeysLost.into()),
                None => return Err(Refusal::NoSuchVersion.into()),
            },
        };
        let Summary { id, delete_marker, modified, .. } = found.object.summary;
        match (delete_marker, version) {
            (false, _) => Ok(found),
            (true, _) if is_tombstone(found.rank, &found.object.summary) => Err(Refusal::NoSuchKey.into()),
            (true, None) => Err(Refusal::Deleted(id).into()),
            (true, Some(_)) => Err(Refusal::IsDeleteMarker(id, modified).into()),
        }
    }

    /// An older version never passes for one that may have been lost.
    pub async fn newest(self) -> Result<Option<Found>> {
        let found = match self.bucket.versioning {
            Versioning::Off => self.at(Rank::UNVERSIONED).await?,
            Versioning::Enabled | Versioning::Suspended => Found::next(&mut self.versions()).await?,
        };
        let is_in_doubt = match &found {
            None => self.may_have_lost(),
            Some(found) => self.bucket.versioning != Versioning::Off && self.may_have_lost_newer(found.rank),
        };
        if is_in_doubt { Err(Refusal::KeysLost.into()) } else { Ok(found) }
    }

    pub async fn find(self, id: VersionId) -> Result<Option<Found>> {
        let rank = self.rank_of(id).await?;
        Ok(self.at(rank).await?.filter(|found| found.object.summary.id == id))
    }

    /// Where the version is, if it exists.
    pub async fn rank_of(self, id: VersionId) -> Result<Rank> {
        match id {
            VersionId::Ranked(rank) => Ok(rank),
            VersionId::Null if self.bucket.versioning == Versioning::Off => Ok(Rank::UNVERSIONED),
            VersionId::Null => match self.view.get(&self.family.null_rank()).await? {
                Some(value) => Ok(NullRank::decode(&value.bytes)?.0),
                // The entry may have been lost without its version, in a range that has since been forgotten.
                None if self.held.control.state().losses.pruned > 0 => Box::pin(self.search_for_null()).await,
                None => Ok(Rank::UNVERSIONED),
            },
        }
    }

    /// Newest first.
    pub fn versions(self) -> Cursor {
        let from = self.family.versions();
        self.view.scan(&from, &end_of(&from))
    }

    pub fn may_have_lost(self) -> bool {
        let from = self.family.versions();
        self.held.may_have_lost(&from, &end_of(&from))
    }

    fn may_have_lost_newer(self, rank: Rank) -> bool {
        let losses = &self.held.control.state().losses;
        !losses.gaps.is_empty()
            && rank.generation <= losses.pruned
            && losses.reach(&self.family.versions(), &self.family.version(rank))
    }

    async fn at(self, rank: Rank) -> Result<Option<Found>> {
        self.view.get(&self.family.version(rank)).await?.map(|value| Found::new(rank, value)).transpose()
    }

    async fn search_for_null(self) -> Result<Rank> {
        if self.at(Rank::UNVERSIONED).await?.is_some() {
            return Ok(Rank::UNVERSIONED);
        }
        // What was written after the loss has its entry.
        let (mut versions, generation) = (self.versions(), self.held.control.state().losses.pruned);
        versions.seek(&self.family.version(Rank { generation, count: u64::MAX }));
        while let Some(Found { rank, object }) = Found::next(&mut versions).await? {
            if object.summary.id == VersionId::Null {
                return Ok(rank);
            }
        }
        Ok(Rank::UNVERSIONED)
    }
}
