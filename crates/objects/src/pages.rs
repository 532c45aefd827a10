//! One owner's part of a listing of objects or of versions.

use std::ops::Range;

use bytes::Bytes;
use onefold_meta::Snapshot;
use serde::{Deserialize, Serialize};

use crate::bucket::Terms;
use crate::history::{History, is_tombstone};
use crate::layout::{Family, Offset, Place, Space, end_of};
use crate::listing::{Pager, Step};
use crate::query::Query;
use crate::ranges::Held;
use crate::{Listing, Page, Rank, Result, Summary, VersionId};

/// An owner answers once it has passed over this many deleted keys, so that no call outlasts its deadline.
const MOST_HIDDEN: usize = if cfg!(test) { 2 } else { 20_000 };

/// What follows one owner's part of a listing.
#[derive(Serialize, Deserialize)]
pub enum Rest {
    Nothing,
    /// A key that the page has no room for.
    NoRoom,
    From(Offset),
    /// A lost key range.
    Lost,
}

#[derive(Serialize, Deserialize)]
pub struct ListObjects {
    pub listing: Listing,
    /// Earlier owners have listed what precedes this.
    pub from: Offset,
}

#[derive(Serialize, Deserialize)]
pub struct ListVersions {
    pub keys: ListObjects,
    /// The listing resumes after this version of its marker's key.
    pub after: Option<VersionId>,
}

/// A version or a delete marker in a listing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub summary: Summary,
    pub is_latest: bool,
    rank: Rank,
}

impl Listed {
    /// Resumes a listing after it, even once it is deleted. For a null version that need not be its id.
    pub fn marker(&self) -> VersionId {
        if self.rank == Rank::UNVERSIONED { VersionId::Null } else { VersionId::Ranked(self.rank) }
    }
}

/// A page in the making, and how far it has come.
struct Walk<T> {
    pager: Pager<T>,
    /// It starts where no gap before can have held a key that the page should show.
    span: Range<Bytes>,
}

impl<T> Walk<T> {
    fn new(keys: &ListObjects, bucket: &Terms, within: impl FnOnce(Family) -> Option<Bytes>) -> Self {
        let space = Space::objects(bucket.id);
        let pager = Pager::new(space, keys.listing.clone());
        let Range { start, end } = pager.span(within);
        Self { pager, span: start.max(space.at(&keys.from))..end }
    }

    /// For a walk that has come to the end of its owner's part.
    fn end(self, held: &Held) -> (Page<T>, Rest) {
        let (Range { start, end }, resume) = (&self.span, (&held.end).max(&self.span.start));
        let rest = match resume < end {
            _ if held.may_have_lost(start, end.min(&held.end)) => Rest::Lost,
            true => Rest::From(Offset::of(resume)),
            false => Rest::Nothing,
        };
        (self.pager.page, rest)
    }
}

impl Query for ListObjects {
    type Answer = (Page<Summary>, Rest);
    const IN_FAMILY: bool = false;

    fn place(&self, bucket: &Terms) -> Bytes {
        Walk::<Summary>::new(self, bucket, |_| None).span.start
    }

    async fn answer(&self, view: &Snapshot, bucket: &Terms, held: &Held) -> Result<Self::Answer> {
        let (mut walk, state) = (Walk::new(self, bucket, |_| None), held.control.state());
        let mut entries = view.scan(&walk.span.start, (&held.end).min(&walk.span.end));
        let (mut previous, mut hidden) = (None::<Place>, 0);
        while let Some((entry, value)) = entries.next().await? {
            if state.losses.reach(&walk.span.start, &entry) {
                return Ok((walk.pager.page, Rest::Lost));
            }
            let place = Place::new(entry)?;
            // Most keys have one entry, so a seek is spent only on meeting a second.
            if !place.is_version() || previous.as_ref().is_some_and(|seen| seen.family() == place.family()) {
                entries.seek(&end_of(place.family()));
                continue;
            }
            let summary = Summary::of(&value)?;
            if summary.delete_marker {
                hidden += 1;
                if hidden > MOST_HIDDEN {
                    let resume = Bytes::copy_from_slice(place.family());
                    return Ok((walk.pager.page, Rest::From(Offset::of(&resume))));
                }
            } else {
                match walk.pager.offer(place.key(), summary) {
                    Step::Next => {}
                    Step::Seek(to) => {
                        entries.seek(&to);
                        walk.span.start = to;
                    }
                    Step::Done => return Ok((walk.pager.page, Rest::NoRoom)),
                }
            }
            previous = Some(place);
        }
        Ok(walk.end(held))
    }
}

impl ListVersions {
    /// A key is resumed from its start, since the first entry tells which version is the latest.
    fn begin(&self, bucket: &Terms) -> Walk<Listed> {
        Walk::new(&self.keys, bucket, |family| self.after.map(|_| family.into()))
    }
}

impl Query for ListVersions {
    type Answer = (Page<Listed>, Rest);
    const IN_FAMILY: bool = false;

    fn place(&self, bucket: &Terms) -> Bytes {
        self.begin(bucket).span.start
    }

    async fn answer(&self, view: &Snapshot, bucket: &Terms, held: &Held) -> Result<Self::Answer> {
        let (mut walk, state) = (self.begin(bucket), held.control.state());
        let mut entries = view.scan(&walk.span.start, (&held.end).min(&walk.span.end));
        let (mut previous, resumed) =
            (None::<Place>, Space::objects(bucket.id).family(&self.keys.listing.after));
        while let Some((entry, value)) = entries.next().await? {
            if state.losses.reach(&walk.span.start, &entry) {
                return Ok((walk.pager.page, Rest::Lost));
            }
            let place = Place::new(entry)?;
            let Some(rank) = place.rank() else {
                entries.seek(&end_of(place.family()));
                continue;
            };
            let is_latest = previous.as_ref().is_none_or(|seen| seen.family() != place.family());
            let place = previous.insert(place);
            if let Some(after) = self.after.filter(|_| is_latest && place.family() == resumed.prefix()) {
                let after = History { view, held, bucket, family: &resumed }.rank_of(after).await?;
                if rank >= after {
                    entries.seek(&end_of(&resumed.version(after)));
                    continue;
                }
            }
            let summary = Summary::of(&value)?;
            if is_tombstone(rank, &summary) {
                continue;
            }
            match walk.pager.offer(place.key(), Listed { summary, is_latest, rank }) {
                Step::Next => {}
                Step::Seek(to) => {
                    entries.seek(&to);
                    walk.span.start = to;
                }
                Step::Done => return Ok((walk.pager.page, Rest::NoRoom)),
            }
        }
        Ok(walk.end(held))
    }
}
